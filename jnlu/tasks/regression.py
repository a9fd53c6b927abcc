"""A score for a text or a pair.

The head learns standardised scores. Raw ones, such as 0 to 5, give it large first gradients, which damage the encoder
for the stages that follow.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from jnlu.data.records import Record
from jnlu.model.head import Head, sequence_head
from jnlu.tasks.kind import HIGHER, LOWER, Answer, Kind, Row, Rows
from jnlu.tasks.tensors import beside, pooled
from jnlu.text.examples import Examples

if TYPE_CHECKING:
    from torch import Tensor


class Regression(Kind):
    metrics = {"pearson_spearman": HIGHER, "pearson": HIGHER, "spearman": HIGHER, "mse": LOWER}
    takes = ("long", "columns.text_pair")

    def read_label(self, record: Record) -> float:
        return record.number(self.task.columns.label)

    def fit(self, labels: Sequence[float]) -> None:
        self.state = {"mean": float(np.mean(labels)), "std": float(np.std(labels)) or 1.0}

    def as_array(self, labels: Sequence[float]) -> np.ndarray:
        return np.array(labels, dtype=float)

    def add_targets(self, examples: Examples, rows: Rows) -> Examples:
        return examples.adding({"score": (self.as_array(rows["label"][:]) - self.state["mean"]) / self.state["std"]})

    def head(self) -> Head:
        return sequence_head(["score"], "regression")

    def losses(self, logits: Tensor, examples: Examples) -> Tensor:
        return (pooled(logits, examples.counts)[:, 0] - beside(logits, examples.by_row["score"])).square()

    def answers(self, logits: Tensor, examples: Examples, rows: Sequence[Row]) -> list[Answer]:
        scores = pooled(logits, examples.counts)[:, 0].tolist()
        return [{"prediction": score * self.state["std"] + self.state["mean"]} for score in scores]

    def summarise(self, labels: Sequence[float]) -> str:
        return f"mean {np.mean(labels):.2f}, sd {np.std(labels):.2f}, from {min(labels):g} to {max(labels):g}"

    def export(self, head_weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Folds the scale into the output layer, so that plain transformers gives scores on the original scale."""
        weight, bias = sorted((name for name, tensor in head_weights.items() if len(tensor) == 1), reverse=True)
        return head_weights | {
            weight: head_weights[weight] * self.state["std"],
            bias: head_weights[bias] * self.state["std"] + self.state["mean"],
        }
