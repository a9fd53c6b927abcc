# @package _global_
# Uematsu and Kawahara's multi-task table as published. A task with itself is that task alone.
defaults:
  - study_a_curriculum
  - _self_
  - override /sampler: proportional

hydra:
  sweeper:
    params:
      curriculum: with_jnli,with_jsts,with_marc
