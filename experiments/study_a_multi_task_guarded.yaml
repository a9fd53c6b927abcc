# @package _global_
# study_a_multi_task with no scored row in the training data, and with five seeds.
defaults:
  - study_a_multi_task
  - _self_

data:
  overlap: drop

hydra:
  sweeper:
    params:
      seed: range(5)
