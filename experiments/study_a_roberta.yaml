# @package _global_
# Left open by Uematsu and Kawahara: their tasks on RoBERTa. It needs Juman++.
defaults:
  - study_a_combined
  - _self_
  - override /model: waseda_roberta
