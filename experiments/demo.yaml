# @package _global_
# JSTS, then JNLI, on a small model-written sample. Its scores say nothing about the real tasks.
defaults:
  - override /task: jnli
  - override /curriculum: jsts_first
  - override /model: minilm

tasks:
  jnli:
    files:
      train: ${jnlu.samples:}/jnli-train.jsonl
      dev: ${jnlu.samples:}/jnli-valid.jsonl
      test: null
  jsts:
    files:
      train: ${jnlu.samples:}/jsts-train.jsonl
      dev: ${jnlu.samples:}/jsts-valid.jsonl
      test: null

data:
  batch_size: 8
