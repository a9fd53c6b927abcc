# @package _global_
# JGLUE's XLM-R baseline on JCommonsenseQA, whose published dev score is .687.
defaults:
  - override /task: jcommonsenseqa
  - override /model: xlmr

optim:
  lr: 2e-5

data:
  batch_size: 64
  # As published.
  overlap: keep
