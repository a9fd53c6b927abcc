# @package _global_
# Left open by Uematsu and Kawahara: a curriculum and multi-task learning in one plan, beside each alone.
defaults:
  - override /model: tohoku_v2

orderings:
  tasks: [jnli, jsts, marc_ja]

optim:
  lr: 2e-5

hydra:
  sweeper:
    params:
      seed: range(5)
