"""Running a network on rows that come without tokens."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from jnlu.ranks import ALONE, Ranks
from jnlu.tasks.kind import Answer, Kind, Row
from jnlu.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from jnlu.model.network import Network


def ask(kind: Kind, network: Network, tokenizer: Tokenizer, rows: Sequence[Row], ranks: Ranks = ALONE) -> list[Answer]:
    if not rows:
        return []
    examples = kind.draw(kind.tokenize({name: [row[name] for row in rows] for name in rows[0]}, tokenizer), seed=0)
    answers = network.infer(
        kind.task.name, examples, lambda logits, batch, own: kind.answers(logits, batch, [rows[n] for n in own]), ranks
    )
    for number in np.flatnonzero(examples.by_row["truncated"]):
        answers[number]["truncated"] = True
    return answers
