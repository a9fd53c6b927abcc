"""Comparing run folders. Nothing here imports torch."""
