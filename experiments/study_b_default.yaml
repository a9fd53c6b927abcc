# @package _global_
# The comparison that Kinoshita (2024) lacks: jnlu's defaults, with no search, on the same data.
defaults:
  - override /task: jrte
  - override /model: tohoku_wwm

task:
  max_length: 256

hydra:
  sweeper:
    params:
      task.first: 1.0,0.3
