"""Which rows each step trains on. It is a function of the stage and the step alone, so a resume needs no state."""

import numpy as np

from jnlu.training.plan import Stage


class Batches:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.names = list(stage.rows)
        # Each batch holds one task. `turns` has that task for every batch, and `taken` its batches so far.
        self.turns = np.stack([self._epoch(epoch) for epoch in range(stage.epochs)])
        self.taken = np.zeros_like(self.turns)
        for task in range(len(self.names)):
            own = self.turns == task
            self.taken[own] = np.arange(own.sum())
        self._orders: dict[int, tuple[int, np.ndarray]] = {}

    def _epoch(self, epoch: int) -> np.ndarray:
        """Each task gets its share of the batches to within one, in random order."""
        sizes = np.array(self.stage.batches)
        weights = (sizes / sizes.max()) ** self.stage.sampler.exponent
        rng = np.random.default_rng([self.stage.seed, 0, epoch])
        # Evenly spaced points from a random start, so that the rounding favours no task.
        points = (np.arange(sizes.sum()) + rng.uniform(0.001, 0.999)) / sizes.sum()
        return rng.permutation(np.searchsorted(np.cumsum(weights) / weights.sum(), points))

    def _rows(self, task: int, taken: int) -> np.ndarray:
        """A task goes through all its rows before it repeats one, across epochs."""
        lap, batch = divmod(taken, self.stage.batches[task])
        if task not in self._orders or self._orders[task][0] != lap:
            rng = np.random.default_rng([self.stage.seed, 1, task, lap])
            self._orders[task] = lap, rng.permutation(self.stage.rows[self.names[task]])
        return self._orders[task][1][batch * self.stage.batch_size : (batch + 1) * self.stage.batch_size]

    def __getitem__(self, step: int) -> dict[str, list[np.ndarray]]:
        """By task, the row numbers of each batch that this step accumulates."""
        epoch, place = divmod(step, self.stage.epoch_steps)
        window = slice(place * self.stage.accumulate, (place + 1) * self.stage.accumulate)
        batches: dict[str, list[np.ndarray]] = {}
        for task, taken in zip(self.turns[epoch, window].tolist(), self.taken[epoch, window].tolist(), strict=True):
            batches.setdefault(self.names[task], []).append(self._rows(task, taken))
        return batches
