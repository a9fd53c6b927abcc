"""Encoders, task heads, the packed forward pass and export."""
