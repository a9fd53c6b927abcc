# As many batches for each task, so small tasks repeat.
name: uniform
