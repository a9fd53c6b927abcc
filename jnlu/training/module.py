"""The Lightning module: one step of any stage, for any tasks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor

from jnlu.files import derive_seed
from jnlu.model.embeddings import ActiveRows
from jnlu.model.network import Network
from jnlu.ranks import Ranks
from jnlu.tasks.kind import Kind
from jnlu.text.examples import Examples
from jnlu.training.batches import Batches
from jnlu.training.optimizers import make_optimizer, make_scheduler
from jnlu.training.plan import Stage


class MultiHeadModule(pl.LightningModule):
    """Its data loader yields step numbers. The rows and the dropout masks of a step follow from its number."""

    def __init__(
        self,
        network: Network,
        stage: Stage,
        training_sets: Mapping[str, tuple[Kind, Examples]],
        ranks: Ranks,
        active_rows: ActiveRows | None = None,
    ) -> None:
        super().__init__()
        # A step may take several passes, over several tasks.
        self.automatic_optimization = False
        self.network = network
        self.stage = stage
        self.training_sets = training_sets
        self.ranks = ranks
        self.active_rows = active_rows
        self.batches = Batches(stage)
        self.optimizer = make_optimizer(network.parameters(), stage.optim)
        self.scheduler = make_scheduler(self.optimizer, stage.optim, stage.steps)
        self.steps_done = 0
        # `from_pretrained` returns a model without dropout, and Lightning would leave it so.
        self.train()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.optimizer

    def train_dataloader(self) -> range:
        return range(self.steps_done, self.stage.steps)

    def training_step(self, step: int) -> dict[str, Any]:
        torch.manual_seed(derive_seed(self.stage.seed, step, self.ranks.rank))
        batches = self.batches[step]
        count = sum(map(len, batches.values()))
        rate = self.optimizer.param_groups[0]["lr"]
        with self.network.memory_advice():
            losses = {
                task: self._backward(task, np.concatenate(own), len(own) / count) for task, own in batches.items()
            }
            self._update(rate)
        self.steps_done = step + 1
        return {"losses": losses, "lr": rate}

    def _backward(self, task: str, rows: np.ndarray, share: float) -> Tensor:
        """Adds the gradient of `share` times the rows' mean loss. Returns this rank's part of that mean."""
        kind, examples = self.training_sets[task]
        # The whole batch, and a seed that all ranks share, so that they draw what one process would.
        batch = kind.draw(examples.take(rows), derive_seed(self.stage.seed, self.steps_done, task))
        scale = 1 / (kind.loss_weights(batch).sum() or 1)
        own = np.arange(len(batch))[self.ranks.rank :: self.ranks.count]
        if len(own) == 0:
            # It must still have a gradient for each weight that the other ranks have one for.
            own, scale = np.arange(1), 0
        batch = batch.take(own)
        total = torch.zeros((), device=self.device)
        for part in map(batch.take, self.network.passes(batch)):
            with self.network.hardware.autocast():
                logits = self.network(task, part)
            loss = kind.losses(logits, part).sum() * float(scale)
            self.manual_backward(loss * share)
            total += loss.detach()
        return total

    def _update(self, rate: float) -> None:
        parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        self.ranks.sum_gradients(parameters)
        if self.stage.optim.clip:
            torch.nn.utils.clip_grad_norm_(parameters, self.stage.optim.clip)
        self.optimizers().step()  # type: ignore[union-attr]
        self.optimizer.zero_grad()
        self.scheduler.step()
        if self.active_rows is not None:
            self.active_rows.decay *= 1 - rate * self.stage.optim.decay

    @property
    def epoch(self) -> int:
        """The epoch of the step just done, from 1."""
        return (self.steps_done - 1) // self.stage.epoch_steps + 1

    @property
    def epoch_ended(self) -> bool:
        return self.steps_done % self.stage.epoch_steps == 0 or self.steps_done == self.stage.steps

    def release(self) -> None:
        """Lightning's objects refer to each other, and would hold the optimiser's state until a collection."""
        self.optimizer.state.clear()

    def snapshot(self) -> dict[str, Any]:
        return {
            "steps_done": self.steps_done,
            "weights": self.network.weights(),
            "optimizer": self.optimizer.state_dict(),
            "scheduler": self.scheduler.state_dict(),
        }

    def continue_from(self, snapshot: Mapping[str, Any]) -> None:
        self.steps_done = snapshot["steps_done"]
        self.network.restore(snapshot["weights"])
        self.optimizer.load_state_dict(snapshot["optimizer"])
        self.scheduler.load_state_dict(snapshot["scheduler"])
