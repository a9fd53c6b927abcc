# @package _global_
# Nakanishi's report as published: JWTD v1's conversion errors, the right token at every position, no correct sentences.
# It gives no patience. `jnlu data audit jwtd_v1 model=tohoku_wwm` shows the percentiles that it takes its length from.
defaults:
  - override /task: jwtd_v1
  - override /model: tohoku_wwm

task:
  correction:
    method: every_token
    unchanged: 0

optim:
  lr: 1e-5
  schedule: onecycle

trainer:
  monitor: loss
  patience: 3

hydra:
  sweeper:
    params:
      trainer.max_epochs: 0,1,5,10
