# @package _global_
# Self-training with ten labels a class, a real dev split and no boilerplate: two of Otsuka's rules, and jnlu's.
defaults:
  - override /task: livedoor
  - override /curriculum: self_training

task:
  labels_per_class: 10
  unlabelled_limit: 2000
  max_length: 128

data:
  batch_size: 16

trainer:
  max_epochs: 2
  score_every: 2

hydra:
  sweeper:
    params:
      seed: 0,1,2
      self_training.rule: 3,2,mean
