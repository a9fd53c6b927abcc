# The tasks take turns.
name: round_robin
