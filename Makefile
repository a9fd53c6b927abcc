PYTHON ?= python3
# Installed first, so that pip keeps this build. docs/quickstart.md shows how to take a CPU-only one.
TORCH ?= torch==2.13.0
BIN := .venv/bin
INSTALLED := .venv/.installed
# The tests' models are too small for threads, so two files run at a time instead.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

.PHONY: install demo test test-slow lint format bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(TORCH)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: $(INSTALLED)
	@echo "The demo trains on a small model-written sample, not on JGLUE."
	$(BIN)/python -m jnlu.run experiments=demo

test: $(INSTALLED)
	$(PYTEST) -m "not slow and not hub"

test-slow: $(INSTALLED)
	$(PYTEST) -m "slow or hub"

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)
