# @package _global_
# Kinoshita (2024), sentiment with Optuna: the untuned setting, on all of JRTE and on its first 30%.
defaults:
  - override /task: jrte
  - override /model: tohoku_wwm

task:
  max_length: 256

optim:
  name: adam
  lr: 1e-6
  schedule: constant
  clip: null

trainer:
  max_epochs: 10
  keep: best
  monitor: loss

hydra:
  sweeper:
    params:
      task.first: 1.0,0.3
