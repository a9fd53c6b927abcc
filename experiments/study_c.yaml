# @package _global_
# Otsuka's thesis: 150 labelled and 50 test articles a class, no dev split, the boilerplate kept, four rules.
# The thesis gives no rate or batch size, and these are untuned. docs/self-training.md shows how to choose them.
defaults:
  - override /task: livedoor
  - override /model: tohoku_v1
  - override /curriculum: self_training

task:
  boilerplate: keep
  held_out: {dev: 0, test: 50}
  labels_per_class: 150

optim:
  name: sgd
  lr: 1e-3
  schedule: constant

data:
  batch_size: 8
  overlap: keep

trainer:
  max_epochs: 8

hydra:
  sweeper:
    params:
      self_training.rule: 1,2,3,4
