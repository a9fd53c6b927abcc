# Each task's loss as it is, or times its entry in balance.weights.
name: none
