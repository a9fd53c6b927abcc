"""Curriculum and multi-task fine-tuning for Japanese NLP."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jnlu.run import Result, sweep, train

__all__ = ["Result", "sweep", "train"]


def __getattr__(name: str) -> Any:
    # Late, so that each command imports only what it needs.
    if name in __all__:
        return getattr(import_module("jnlu.run"), name)
    raise AttributeError(f"module 'jnlu' has no attribute '{name}'")
