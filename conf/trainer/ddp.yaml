# One process for each GPU, or two on a CPU.
devices: all
