# Batches in proportion to size ** (1 / temperature).
name: temperature
temperature: 2
