# The sample that agrees most with the others.
sample: true
top_p: 0.9
rerank: consensus
