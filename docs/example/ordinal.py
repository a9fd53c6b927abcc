"""A task kind of one's own: ratings whose classes have an order, so that a near miss costs less than a far one."""

import numpy as np
import torch

from jnlu.tasks.classification import Classification
from jnlu.tasks.kind import HIGHER


class Ordinal(Classification):
    metrics = {"closeness": HIGHER, "accuracy": HIGHER}

    def __init__(self, task, penalty=1.0):
        super().__init__(task)
        self.penalty = penalty

    def losses(self, logits, examples):
        gold = torch.as_tensor(examples.by_row["class"], device=logits.device)
        distances = (torch.arange(len(self.labels), device=logits.device) - gold[:, None]).abs()
        return super().losses(logits, examples) + self.penalty * (logits.softmax(-1) * distances).sum(-1)

    def scores(self, answers, labels):
        errors = np.abs(self.as_array([answer["prediction"] for answer in answers]) - self.as_array(labels))
        return {"closeness": 1 - float(errors.mean()) / (len(self.labels) - 1), "accuracy": float((errors == 0).mean())}
