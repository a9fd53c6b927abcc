"""A run's stages and rows, after the overlap guard. All that can be known without a model."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from jnlu.data.overlap import occurs_in
from jnlu.data.settings import SCORED_SPLITS
from jnlu.data.splits import sample
from jnlu.errors import ConfigError, DataError
from jnlu.files import derive_seed
from jnlu.tasks.task import Task, load_task
from jnlu.terminal import say, show_table
from jnlu.training.settings import OptimSettings, RunSettings, SamplerSettings


@dataclass(frozen=True)
class Stage:
    """Nothing here depends on a later stage, so plans that begin alike have equal first stages."""

    number: int
    #: Training rows by task.
    rows: dict[str, int]
    #: The tasks whose dev scores choose its epoch.
    judges: list[str]
    max_epochs: int
    max_steps: int | None
    batch_size: int
    accumulate: int
    optim: OptimSettings
    sampler: SamplerSettings
    seed: int

    @property
    def name(self) -> str:
        return "+".join(self.rows)

    @property
    def batches(self) -> list[int]:
        """For each task, the batches of one pass over its rows."""
        return [math.ceil(rows / self.batch_size) for rows in self.rows.values()]

    @property
    def epoch_steps(self) -> int:
        return math.ceil(sum(self.batches) / self.accumulate)

    @property
    def steps(self) -> int:
        steps = self.max_epochs * self.epoch_steps
        return min(steps, self.max_steps or steps)

    @property
    def epochs(self) -> int:
        return math.ceil(self.steps / self.epoch_steps)


@dataclass(frozen=True)
class Plan:
    settings: RunSettings
    stages: list[Stage]
    #: The tasks that some stage trains, with the rows that it trains on.
    tasks: dict[str, Task]
    #: Those and the protected tasks, as they were read.
    unguarded: dict[str, Task]
    #: For each trained task, its training rows that equal a protected row.
    overlapping: dict[str, int]

    @property
    def target(self) -> str:
        return self.settings.task.name

    def dropped(self, task: str) -> int:
        return self.tasks[task].splits["train"].skipped.get("overlap", 0)

    def in_training_data(self, task: str, split: str) -> np.ndarray:
        """For each row, whether a training file of the plan has it."""
        files = (self.unguarded[name].splits["train"].keys for name in self.tasks)
        return occurs_in(self.tasks[task].splits[split].keys, files)

    def scored(self, task: str, split: str, stage: Stage) -> np.ndarray:
        """For each row, whether it counts towards a score after this stage."""
        keys = self.tasks[task].splits[split].keys
        if self.settings.data.overlap == "keep":
            return np.ones(len(keys), dtype=bool)
        trained = {name for earlier in self.stages[: stage.number] for name in earlier.rows}
        return ~occurs_in(keys, (self.tasks[name].splits["train"].keys for name in trained))

    def checksums(self) -> dict[str, dict[str, str]]:
        return {name: {part: f.sha256 for part, f in task.files.items()} for name, task in self.unguarded.items()}


def make_plan(settings: RunSettings) -> Plan:
    target = settings.task.name
    all_settings = {target: settings.task, **settings.tasks}
    trained = list(dict.fromkeys(name for stage in settings.curriculum.stages for name in stage.task_names(target)))
    unguarded = {name: load_task(all_settings[name]) for name in trained}
    unguarded |= {n: load_task(all_settings[n], SCORED_SPLITS) for n in settings.protected if n not in trained}
    # With the kinds and labels that were inferred.
    others = {name: unguarded[name].settings for name in settings.tasks}
    settings = settings.model_copy(update={"task": unguarded[target].settings, "tasks": others})
    protected = [
        rows.keys for name in settings.protected for split, rows in unguarded[name].splits.items() if split != "train"
    ]
    leaks = {name: occurs_in(unguarded[name].splits["train"].keys, protected) for name in trained}
    tasks = {name: _guard(unguarded[name], leaks[name], settings) for name in trained}
    overlapping = {name: int(leak.sum()) for name, leak in leaks.items()}
    return Plan(settings, _stages(settings, tasks), tasks, unguarded, overlapping)


def _guard(task: Task, leaks: np.ndarray, settings: RunSettings) -> Task:
    train = task.splits["train"]
    if settings.data.overlap == "drop":
        train = train.select(np.flatnonzero(~leaks), "overlap")
    if not train:
        raise DataError(
            f"Every training row of {task.settings.name} is also a dev or test row of {', '.join(settings.protected)}. "
            "If one file stands for two splits, remove one of them, as in task.files.test=null."
        )
    train = train.select(sample(train.keys, task.settings.limit or len(train)), "limit")
    task.kind.fit(train.labels)
    cap = settings.trainer.max_scored_rows
    scored = {
        split: rows.select(np.arange(len(rows))[:cap], "max_scored_rows")
        for split, rows in task.splits.items()
        if split != "train"
    }
    return replace(task, splits={"train": train, **scored})


def _stages(settings: RunSettings, tasks: dict[str, Task]) -> list[Stage]:
    target, trainer = settings.task.name, settings.trainer
    stages: list[Stage] = []
    for number, own in enumerate(settings.curriculum.stages, 1):
        names = own.task_names(target)
        judges = [name for name in ([target] if target in names else names) if "dev" in tasks[name].splits]
        if trainer.dev_chooses and not judges:
            raise ConfigError(f"trainer.keep=best and trainer.patience need a dev split, and stage {number} has none")
        # Not the stage's number: with one seed, the target then gets the same batches in every plan.
        repeat = sum(list(earlier.rows) == names for earlier in stages)
        stages.append(
            Stage(
                number=number,
                rows={name: len(tasks[name].splits["train"]) for name in names},
                judges=judges,
                max_epochs=own.epochs or trainer.max_epochs,
                max_steps=own.max_steps or trainer.max_steps,
                batch_size=own.batch_size or settings.data.batch_size,
                accumulate=trainer.accumulate,
                optim=settings.optim.model_copy(update={"lr": own.lr or settings.optim.lr}),
                sampler=own.sampler or settings.sampler,
                seed=derive_seed(settings.seed, names, repeat),
            )
        )
    return stages


def show_plan(plan: Plan) -> None:
    settings = plan.settings
    rows: list[list[object]] = []
    for stage in plan.stages:
        first, *others = ([name, count, plan.dropped(name)] for name, count in stage.rows.items())
        rows.append([stage.number, *first, stage.epochs, stage.batch_size, f"{stage.optim.lr:g}", stage.steps])
        rows += [["+", *other] for other in others]
    title = f"Plan: {settings.plan_name}, on {settings.model.name}, seed {settings.seed}"
    show_table(["stage", "task", "rows", "dropped", "epochs", "batch", "lr", "steps"], rows, title)
    if leaks := sum(plan.overlapping.values()):
        fate = "dropped" if settings.data.overlap == "drop" else "KEPT (data.overlap=keep)"
        say(f"{leaks:,} training rows equal a dev or test row of {', '.join(settings.protected)}, and are {fate}.")
    say()
