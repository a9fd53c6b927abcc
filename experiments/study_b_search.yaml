# @package _global_
# Kinoshita (2024): 20 TPE trials on dev loss. The thesis doesn't prune; search.prune=false follows it.
defaults:
  - study_b_untuned
  - _self_
  - override /search: tpe

trainer:
  patience: 3

search:
  trials: 20
  objective: loss
  space:
    - optim.lr=tag(log,interval(1e-5,1e-3))
    - trainer.max_epochs=range(1,11)
    - data.batch_size=8,16,32
