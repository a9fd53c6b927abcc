"""A task kind owns all that depends on what is being predicted. Nothing outside it asks which kind it has."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from jnlu.data.overlap import row_key
from jnlu.data.records import Record, fold
from jnlu.data.settings import TaskSettings
from jnlu.errors import ConfigError, suggest
from jnlu.files import sha256
from jnlu.metrics import METRICS
from jnlu.model.head import Head
from jnlu.text.tokenizer import Tokenizer
from jnlu.text.tokens import Tokens

if TYPE_CHECKING:
    from torch import Tensor

#: Columns by name: a `datasets.Dataset`, or a plain mapping of lists.
Rows = Any


@dataclass(frozen=True)
class Examples:
    tokens: Tokens
    #: What the loss needs for each row; None for a split without labels.
    targets: np.ndarray | None
    truncated: int = 0


class Kind(ABC):
    """The defaults here serve any kind that gives one answer for a text or a pair."""

    #: The first is the default for `task.metric`.
    metric_names: ClassVar[tuple[str, ...]]

    def __init__(self, task: TaskSettings) -> None:
        self.task = task
        self.metric = task.metric or self.metric_names[0]
        if self.metric not in self.metric_names:
            raise ConfigError(f"{task.name} has no metric '{self.metric}'. {suggest(self.metric, self.metric_names)}")
        #: Each input's name in a row, and its column in the file.
        self.inputs = {"text": task.columns.text}
        if task.columns.text_pair:
            self.inputs["text_pair"] = task.columns.text_pair
        #: What `fit` learned. It is saved with the model, so JSON must be able to hold it.
        self.state: dict[str, Any] = {}

    def row(self, record: Record, number: int, label_optional: bool) -> dict[str, Any]:
        columns = self.task.columns
        row_id = record.get(columns.id or "id") or str(number)
        label = None if label_optional and record.get(columns.label) is None else self.read_label(record)
        return {"id": row_id, **self.read(record), "label": label}

    def skips(self, record: Record) -> bool:
        label = record.get(self.task.columns.label) if self.task.skip_labels else None
        return label is not None and fold(label).removesuffix(".0") in map(fold, self.task.skip_labels)

    def read(self, record: Record) -> dict[str, Any]:
        """A row's inputs."""
        return {name: record.text(column) for name, column in self.inputs.items()}

    @abstractmethod
    def read_label(self, record: Record) -> Any:
        """A row's label, as the user would name it."""

    def key(self, row: Mapping[str, Any]) -> int:
        """Rows with one key count as the same, for the overlap guard and for splits."""
        return row_key(*(row[name] for name in self.inputs))

    def stratum(self, row: Mapping[str, Any]) -> object:
        """The group whose share a split keeps."""
        return None

    @abstractmethod
    def fit(self, labels: Sequence[Any]) -> None:
        """Learns `state` from the training rows' labels."""

    def tokenize(self, rows: Rows, tokenizer: Tokenizer) -> tuple[Tokens, np.ndarray]:
        """The tokens, and which rows were truncated."""
        return tokenizer.encode([rows[name] for name in self.inputs], self.task.max_length)

    def encode(self, rows: Rows, tokenizer: Tokenizer) -> Examples:
        tokens, truncated = self.tokenize(rows, tokenizer)
        labels = rows["label"][:]
        return Examples(tokens, None if labels[0] is None else self.targets(labels), int(truncated.sum()))

    @abstractmethod
    def targets(self, labels: Sequence[Any]) -> np.ndarray:
        """The labels as numbers."""

    @abstractmethod
    def head(self) -> Head: ...

    @abstractmethod
    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Summed over the rows, so that the parts of a split batch add up."""

    def loss_weight(self, targets: np.ndarray) -> float:
        """What the summed loss of these rows is divided by."""
        return len(targets)

    @abstractmethod
    def predicted(self, logits: np.ndarray) -> np.ndarray:
        """The model's choice for each row, in the form of `targets`."""

    def scores(self, logits: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        predicted = self.predicted(logits)
        return {name: METRICS[name](targets, predicted) for name in self.metric_names}

    @abstractmethod
    def answers(self, logits: np.ndarray) -> list[dict[str, Any]]:
        """For each row its `prediction`, and whatever else the user should see."""

    def identity(self) -> list[Any]:
        """All about the kind that affects training, for the stage cache. A user's own kind brings its own code."""
        files = [getattr(sys.modules[kind.__module__], "__file__", None) for kind in type(self).__mro__]
        code = [sha256(Path(file)) for file in files if file and Path(file).is_file()]
        return [self.task.name, self.task.kind, self.metric, self.state, code]

    def summarise(self, labels: Sequence[Any]) -> str:
        """The labels of a split, in a few words."""
        return ""

    def export(self, head_weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """The head's weights as plain transformers should have them."""
        return head_weights
