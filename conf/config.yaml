# Each group is a folder of presets. `--cfg job` prints every setting with its value, and docs/config.md explains them.
defaults:
  - _self_
  - model: tohoku_v3
  - task: jnli
  - curriculum: none
  - sampler: proportional
  - balance: none
  - decoder: greedy
  - trainer: auto
  - logger: wandb
  - search: null
  - experiments: null
  - override hydra/launcher: serial

hydra:
  # Empty: a new folder under outputs/.
  run:
    dir: ""
  sweep:
    dir: ""
