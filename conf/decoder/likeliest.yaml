# The likeliest of several samples.
sample: true
top_p: 0.9
rerank: likelihood
