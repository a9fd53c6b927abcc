# A few steps of each stage and a few scored rows, to see that a plan runs.
max_steps: 3
max_scored_rows: 64
log_every: 1
