"""A score for a text or a pair.

The head learns standardised scores. Raw ones, such as 0 to 5, give it large first gradients, which damage the encoder
for the stages that follow.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jnlu.data.records import Record, fold
from jnlu.data.settings import TaskSettings
from jnlu.errors import ConfigError
from jnlu.model.head import Head, sequence_head
from jnlu.tasks.kind import Kind

if TYPE_CHECKING:
    from torch import Tensor


class Regression(Kind):
    metric_names = ("pearson_spearman", "pearson", "spearman", "mse")

    def __init__(self, task: TaskSettings) -> None:
        super().__init__(task)
        if task.class_weights:
            raise ConfigError(f"class_weights is set, but {task.name} is a regression task")

    def read_label(self, record: Record) -> float:
        value = record.text(self.task.columns.label)
        try:
            score = float(fold(value))
        except ValueError:
            score = math.nan
        if not math.isfinite(score):
            raise record.error(f"the label {value[:100]!r} isn't a number such as 3.5")
        return score

    def fit(self, labels: Sequence[float]) -> None:
        self.state = {"mean": float(np.mean(labels)), "std": float(np.std(labels)) or 1.0}

    def targets(self, labels: Sequence[float]) -> np.ndarray:
        return np.array(labels, dtype=float)

    def head(self) -> Head:
        return sequence_head(["score"], "regression")

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        standardised = ((targets - self.state["mean"]) / self.state["std"]).to(logits.dtype)
        return (logits[:, 0] - standardised).square().sum()

    def predicted(self, logits: np.ndarray) -> np.ndarray:
        return logits[:, 0].astype(float) * self.state["std"] + self.state["mean"]

    def answers(self, logits: np.ndarray) -> list[dict[str, Any]]:
        return [{"prediction": score} for score in self.predicted(logits).tolist()]

    def summarise(self, labels: Sequence[float]) -> str:
        return f"mean {np.mean(labels):.2f}, sd {np.std(labels):.2f}, from {min(labels):g} to {max(labels):g}"

    def export(self, head_weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Folds the scale into the output layer, so that plain transformers gives scores on the original scale."""
        weight, bias = sorted((name for name, tensor in head_weights.items() if len(tensor) == 1), reverse=True)
        return head_weights | {
            weight: head_weights[weight] * self.state["std"],
            bias: head_weights[bias] * self.state["std"] + self.state["mean"],
        }
