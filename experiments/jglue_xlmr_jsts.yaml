# @package _global_
# JGLUE's XLM-R baseline on JSTS, whose published dev score is .877 / .831.
defaults:
  - override /task: jsts
  - override /model: xlmr

optim:
  lr: 3e-5

# As published.
data:
  overlap: keep
