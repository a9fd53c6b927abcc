# Your own plain text, as a first stage: 'curriculum.stages=[masked_lm,target]' tasks.masked_lm.files.train=文書.txt
kind: masked_lm
held_out: {dev: 0.05}
