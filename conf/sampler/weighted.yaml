# Batches in proportion to sampler.weights, such as {target:3,jsts:1}. A task that it leaves out has 1.
name: weighted
weights: {}
