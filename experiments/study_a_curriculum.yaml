# @package _global_
# Uematsu and Kawahara's curriculum table as published: the best of their grid, the last epoch, the overlap kept.
# MARC-ja can't be downloaded, so give its files: tasks.marc_ja.files.train=<file> tasks.marc_ja.files.dev=<file>
defaults:
  - override /model: tohoku_v2
  - override /search: grid

data:
  overlap: keep
  protect: [jnli, jsts, marc_ja]

search:
  prune: false
  space:
    - optim.lr=5e-5,2e-5,1e-5
    - data.batch_size=8,16,32

hydra:
  sweeper:
    params:
      task: jnli,jsts,marc_ja
      curriculum: none,jnli_first,jsts_first,marc_first
