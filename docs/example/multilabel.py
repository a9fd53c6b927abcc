"""A task kind from nothing: any number of labels for a text, written in one cell as 価格,配送."""

import re

import numpy as np
from torch.nn.functional import binary_cross_entropy_with_logits

from jnlu.errors import ConfigError
from jnlu.model.head import sequence_head
from jnlu.tasks.kind import HIGHER, LOWER, Kind
from jnlu.tasks.tensors import beside


class MultiLabel(Kind):
    metrics = {"hamming_loss": LOWER, "accuracy": HIGHER}

    def __init__(self, task, threshold=0.5):
        super().__init__(task)
        if not task.labels:
            raise ConfigError(f"tasks.{task.name}.labels must list the labels")
        self.threshold = threshold

    def read_label(self, record):
        names = set(re.findall(r"[^,、\s]+", record.get(self.task.columns.label) or ""))
        if unknown := names - set(self.task.labels):
            raise record.error(f"unknown labels: {', '.join(unknown)}")
        return [label for label in self.task.labels if label in names]

    def marks(self, lists):
        return np.array([[label in own for label in self.task.labels] for own in lists], dtype=float)

    def add_targets(self, examples, rows):
        return examples.adding({"marks": self.marks(rows["label"][:])})

    def head(self):
        return sequence_head(self.task.labels, "multi_label_classification")

    def losses(self, logits, examples):
        gold = beside(logits, examples.by_row["marks"])
        return binary_cross_entropy_with_logits(logits, gold, reduction="none").mean(1)

    def answers(self, logits, examples, rows):
        each = (dict(zip(self.task.labels, own, strict=True)) for own in logits.sigmoid().tolist())
        return [{"prediction": [n for n in own if own[n] > self.threshold], "probabilities": own} for own in each]

    def wrong(self, answers, labels):
        return self.marks([answer["prediction"] for answer in answers]) != self.marks(labels)

    def scores(self, answers, labels):
        wrong = self.wrong(answers, labels)
        return {"hamming_loss": float(wrong.mean()), "accuracy": float(1 - wrong.any(1).mean())}

    def row_scores(self, answers, labels):
        wrong = self.wrong(answers, labels)
        return (wrong.mean(1) if self.metric == "hamming_loss" else 1.0 - wrong.any(1)).tolist()
