# @package _global_
# The whole JGLUE benchmark for one model, at one point of its published grid, and with the overlap kept as published.
skip_missing: true

optim:
  lr: 3e-5

data:
  overlap: keep

hydra:
  sweeper:
    params:
      task: marc_ja,jcola,jsts,jnli,jsquad,jcommonsenseqa
