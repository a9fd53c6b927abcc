"""Outputs and scores of the network as it stands."""

import numpy as np
import torch

from jnlu.errors import TrainingError
from jnlu.training.plan import Stage
from jnlu.training.session import Session


class Evaluation:
    """Runs each split once, so it holds for one set of weights only."""

    def __init__(self, session: Session, stage: Stage) -> None:
        self.session = session
        self.stage = stage
        self._logits: dict[tuple[str, str], np.ndarray] = {}

    def logits(self, task: str, split: str) -> np.ndarray:
        if (task, split) not in self._logits:
            session = self.session
            logits = session.network.infer(task, session.examples[task][split].tokens, session.ranks)
            if not np.isfinite(logits).all():
                raise TrainingError(f"Stage {self.stage.number} diverged: its outputs aren't finite. Lower optim.lr.")
            self._logits[task, split] = logits
        return self._logits[task, split]

    def scores(self, task: str, split: str) -> dict[str, float]:
        """Empty where there is nothing to score: no such split, no labels, or no row that wasn't trained on."""
        examples = self.session.examples[task].get(split)
        if examples is None or examples.targets is None:
            return {}
        scored = self.session.plan.scored(task, split, self.stage)
        if not scored.any():
            return {}
        kind = self.session.plan.tasks[task].kind
        logits, targets = self.logits(task, split)[scored], examples.targets[scored]
        loss = kind.loss(torch.from_numpy(logits), torch.from_numpy(targets)).item() / kind.loss_weight(targets)
        return kind.scores(logits, targets) | {"loss": loss}
