"""Task kinds, and tasks: a kind with its rows."""
