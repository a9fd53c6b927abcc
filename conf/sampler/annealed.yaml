# Proportional in the first epoch, and at this temperature in the last.
name: annealed
temperature: 5
