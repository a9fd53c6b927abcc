# A SLURM job array. docs/sweeps.md lists its settings.
name: slurm
