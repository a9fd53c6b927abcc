"""One label for a text or a pair."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jnlu.data.records import Record, fold
from jnlu.data.settings import TaskSettings
from jnlu.errors import ConfigError, suggest
from jnlu.model.head import Head, sequence_head
from jnlu.tasks.kind import Kind

if TYPE_CHECKING:
    from torch import Tensor


class Classification(Kind):
    metric_names = ("accuracy", "macro_f1", "mcc")

    def __init__(self, task: TaskSettings) -> None:
        super().__init__(task)
        self.labels = task.labels
        self.spellings = {fold(label): label for label in self.labels}
        if len(self.spellings) < max(2, len(self.labels)):
            raise ConfigError(f"The labels of {task.name} must be two or more different names, not {self.labels}")
        self.spellings |= {fold(alias): label for alias, label in task.aliases.items() if label in self.labels}
        for label in task.class_weights if isinstance(task.class_weights, dict) else ():
            if label not in self.labels:
                raise ConfigError(f"class_weights: {task.name} has no label '{label}'. {suggest(label, self.labels)}")

    def read_label(self, record: Record) -> str:
        value = record.text(self.task.columns.label)
        # Spreadsheets and data frames write the class 1 as 1.0.
        label = self.spellings.get(fold(value)) or self.spellings.get(fold(value).removesuffix(".0"))
        if label is None:
            raise record.error(f"unknown label {value[:100]!r}. {suggest(value, self.labels)}"[:500])
        return label

    def stratum(self, row: Mapping[str, Any]) -> object:
        return row["label"]

    def fit(self, labels: Sequence[str]) -> None:
        weights = self.task.class_weights or {}
        if weights == "balanced":
            counts = Counter(labels)
            weights = {label: len(labels) / (len(counts) * count) for label, count in counts.items()}
        self.state = {"class_weights": [weights.get(label, 1.0) for label in self.labels]}

    def targets(self, labels: Sequence[str]) -> np.ndarray:
        numbers = {label: number for number, label in enumerate(self.labels)}
        return np.array([numbers[label] for label in labels])

    def head(self) -> Head:
        return sequence_head(self.labels, "single_label_classification")

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        from torch.nn.functional import cross_entropy

        weights = logits.new_tensor(self.state["class_weights"]) if self.task.class_weights else None
        return cross_entropy(logits, targets, weights, reduction="sum")

    def loss_weight(self, targets: np.ndarray) -> float:
        return float(np.take(self.state["class_weights"], targets).sum())

    def predicted(self, logits: np.ndarray) -> np.ndarray:
        return logits.argmax(-1)

    def answers(self, logits: np.ndarray) -> list[dict[str, Any]]:
        from scipy.special import softmax

        probabilities = softmax(logits.astype(float), axis=-1).round(8).tolist()
        return [
            {"prediction": self.labels[choice], "probabilities": dict(zip(self.labels, row, strict=True))}
            for choice, row in zip(self.predicted(logits), probabilities, strict=True)
        ]

    def summarise(self, labels: Sequence[str]) -> str:
        counts = Counter(labels)
        return ", ".join(f"{label} {counts[label]:,}" for label in self.labels)
