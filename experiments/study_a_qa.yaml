# @package _global_
# Left open by Uematsu and Kawahara: JGLUE's question answering tasks, as targets and as helpers.
defaults:
  - study_a_combined
  - _self_

orderings:
  tasks: [jnli, jcommonsenseqa, jsquad]
