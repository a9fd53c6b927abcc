from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Head:
    """Which stock model a task needs."""

    #: Such as "AutoModelForSequenceClassification".
    auto_class: str
    #: Changes to the pretrained config.
    config: dict[str, Any] = field(default_factory=dict)
    #: It reads only each row's first token, so the last layer can skip the others.
    first_token_only: bool = False


def sequence_head(labels: list[str], problem_type: str) -> Head:
    config = {
        "id2label": dict(enumerate(labels)),
        "label2id": {label: number for number, label in enumerate(labels)},
        "problem_type": problem_type,
    }
    return Head("AutoModelForSequenceClassification", config, first_token_only=True)
