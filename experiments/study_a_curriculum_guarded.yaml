# @package _global_
# study_a_curriculum with no scored row in the training data, and with five seeds.
defaults:
  - study_a_curriculum
  - _self_

data:
  overlap: drop

hydra:
  sweeper:
    params:
      seed: range(5)
