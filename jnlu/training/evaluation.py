"""Answers and scores of the network as it stands."""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from jnlu.errors import TrainingError
from jnlu.text.examples import Examples
from jnlu.training.session import Session
from jnlu.training.stage import Stage


class Outcome(NamedTuple):
    answer: dict[str, Any]
    finite: bool
    loss: float
    weight: float


class Evaluation:
    """Runs each split once, so it holds for one set of weights only."""

    def __init__(self, session: Session, stage: Stage) -> None:
        self.session = session
        self.stage = stage
        self._outcomes: dict[tuple[str, str], list[Outcome]] = {}

    def outcomes(self, task: str, split: str) -> list[Outcome]:
        if (task, split) not in self._outcomes:
            outcomes = self._outcomes[task, split] = self._run(task, split)
            # Only now, when every rank knows.
            if not all(outcome.finite for outcome in outcomes):
                raise TrainingError(f"Stage {self.stage.number} diverged: its outputs aren't finite. Lower optim.lr.")
        return self._outcomes[task, split]

    def _run(self, task: str, split: str) -> list[Outcome]:
        kind, rows = self.session.plan.tasks[task].kind, self.session.plan.tasks[task].splits[split].rows.to_list()

        def read_out(logits: Tensor, batch: Examples, numbers: np.ndarray) -> list[Outcome]:
            finite, logits = bool(logits.isfinite().all()), logits.nan_to_num()
            answers = kind.answers(logits, batch, [rows[number] for number in numbers])
            if rows[0]["label"] is None:
                return [Outcome(answer, finite, 0, 0) for answer in answers]
            each = zip(answers, kind.losses(logits, batch).tolist(), kind.loss_weights(batch).tolist(), strict=True)
            return [Outcome(answer, finite, loss, weight) for answer, loss, weight in each]

        # Every run is scored on the same draw.
        examples = kind.draw(self.session.examples[task][split], seed=0)
        return self.session.network.infer(task, examples, read_out, self.session.ranks)

    def scores(self, task: str, split: str) -> dict[str, float]:
        """Empty where there is nothing to score: no such split, no labels, or no row that wasn't trained on."""
        own = self.session.plan.tasks[task]
        if split not in own.splits or (labels := own.splits[split].labels)[0] is None:
            return {}
        scored = self.session.plan.scored(task, split, self.stage)
        if not scored.any():
            return {}
        answers, _, losses, weights = zip(*compress(self.outcomes(task, split), scored), strict=True)
        return own.kind.scores(answers, list(compress(labels, scored))) | {"loss": sum(losses) / (sum(weights) or 1)}
