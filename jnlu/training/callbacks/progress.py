"""A bar with the time left in the stage."""

from typing import Any

import pytorch_lightning as pl
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from jnlu.terminal import console, say

# In a log file, a line takes the place of the bar this often.
LOG_SECONDS = 60


class ProgressBar(pl.Callback):
    def __init__(self, title: str) -> None:
        self.title = title
        self.live = console.is_terminal or console.is_jupyter
        columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn())
        self.progress = Progress(
            *columns,
            TimeRemainingColumn(),
            "left",
            console=console,
            transient=True,
            refresh_per_second=2,
            speed_estimate_period=600,
            disable=not self.live,
        )
        self.logged = 0.0

    def on_train_start(self, trainer: pl.Trainer, module: Any) -> None:
        self.bar = self.progress.add_task(self.title, total=module.stage.steps, completed=module.steps_done)
        self.progress.start()

    def on_train_batch_end(self, trainer: pl.Trainer, module: Any, *_: Any) -> None:
        self.progress.advance(self.bar)
        task = self.progress.tasks[0]
        if not self.live and (task.elapsed or 0) - self.logged > LOG_SECONDS:
            self.logged = task.elapsed or 0
            minutes = (task.time_remaining or 0) / 60
            say(f"{self.title}: step {module.steps_done:,} of {task.total:,}, {minutes:.1f} min left")

    def close(self) -> None:
        if self.live:
            self.progress.stop()
