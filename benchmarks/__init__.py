"""jnlu beside transformers, in one run: `python -m benchmarks --help`."""
