"""Answers and scores of the network as it stands."""

from collections.abc import Sequence
from functools import partial
from itertools import compress
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from jnlu.errors import TrainingError
from jnlu.tasks.asking import ask
from jnlu.tasks.kind import Answer, Row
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
        self._tuned: dict[str, dict[str, Any]] = {}

    def tuned(self, task: str) -> dict[str, Any]:
        """What the task's kind chooses on dev for these weights."""
        own = self.session.plan.tasks[task]
        if not (own.kind.tunes and "dev" in own.splits):
            return own.kind.tune([], [])
        if task not in self._tuned:
            self.outcomes(task, "dev")
        return self._tuned[task]

    def outcomes(self, task: str, split: str) -> list[Outcome]:
        if (task, split) not in self._outcomes:
            kind, rows = self.session.plan.tasks[task].kind, self.session.plan.tasks[task].splits[split].rows.to_list()
            outcomes = self._run(task, split, rows)
            # Only now, when every rank knows.
            if not all(outcome.finite for outcome in outcomes):
                raise TrainingError(f"Stage {self.stage.number} diverged: its outputs aren't finite. Lower optim.lr.")
            answers = kind.respond(rows, partial(self._ask, task, rows, [outcome.answer for outcome in outcomes]))
            if split == "dev":
                self._tuned[task] = kind.tune(answers, rows)
            tuned = self.tuned(task)
            self._outcomes[task, split] = [
                outcome._replace(answer=kind.settle(answer, row, tuned))
                for outcome, answer, row in zip(outcomes, answers, rows, strict=True)
            ]
        return self._outcomes[task, split]

    def _ask(self, task: str, rows: Sequence[Row], answers: list[Answer], wanted: Sequence[Row]) -> list[Answer]:
        """The split's own rows were answered in the pass that gave their losses."""
        if wanted is rows:
            return answers
        session, kind = self.session, self.session.plan.tasks[task].kind
        texts = itemgetter(*kind.task.columns.inputs)
        known = dict(zip(map(texts, rows), answers, strict=True))
        new = [row for row in wanted if texts(row) not in known]
        found = ask(kind, session.network, session.network.pretrained.tokenizer, new, session.ranks)
        known.update(zip(map(texts, new), found, strict=True))
        return [known[texts(row)] for row in wanted]

    def _run(self, task: str, split: str, rows: Sequence[Row]) -> list[Outcome]:
        kind = self.session.plan.tasks[task].kind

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

    def dev_scores(self) -> dict[str, dict[str, float]]:
        """Of the stage's own tasks."""
        return {task: own for task in self.stage.rows if (own := self.scores(task, "dev"))}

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
