"""A run's stages and rows, after the overlap guard. All that can be known without a model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jnlu.data.overlap import occurs_in
from jnlu.data.settings import SCORED_SPLITS
from jnlu.data.splits import sample
from jnlu.errors import ConfigError, DataError
from jnlu.files import digest
from jnlu.tasks.loading import load_task
from jnlu.tasks.task import Task
from jnlu.terminal import say, show_table
from jnlu.training.settings import RunSettings
from jnlu.training.stage import Stage, make_stages

# The trainer's settings that a stage has its own value for, and those that the hardware decides or that change nothing.
NOT_IN_RECIPE = {
    "max_epochs",
    "max_steps",
    "score_every",
    "accelerator",
    "devices",
    "nodes",
    "precision",
    "checkpoint_minutes",
}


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
        skipped = self.tasks[task].splits["train"].skipped
        return skipped.get("overlap", 0) + skipped.get("drop_others", 0)

    def in_training_data(self, task: str, split: str) -> np.ndarray:
        """For each row, whether a training file of the plan has it."""
        files = (self.unguarded[name].splits["train"].keys for name in self.tasks)
        return occurs_in(self.tasks[task].splits[split].keys, files)

    def scored(self, task: str, split: str, stage: Stage) -> np.ndarray:
        """For each row, whether it counts towards a score after this stage."""
        keys = self.tasks[task].splits[split].keys
        if self.settings.data.overlap != "drop":
            return np.ones(len(keys), dtype=bool)
        trained = {name for earlier in self.stages[: stage.number] for name in earlier.rows}
        return ~occurs_in(keys, (self.tasks[name].splits["train"].keys for name in trained))

    def recipe(self, stage: Stage) -> list[Any]:
        """The settings that affect a stage."""
        own = stage.as_json()
        if not self.settings.trainer.dev_chooses:
            del own["judges"]
        model = self.settings.model.model_dump(exclude={"name", "revision"})
        return [model, self.settings.trainer.model_dump(exclude=NOT_IN_RECIPE), own]

    def fine_tunings(self) -> list[str]:
        """A name for each model that it trains. Plans that share a stage have the same name for it."""
        names, previous = [], digest(self.settings.model.name, self.settings.model.revision)
        for stage in self.stages:
            tasks = [self.tasks[name] for name in stage.rows]
            rows = [digest(task.settings.model_dump(), task.splits["train"].keys) for task in tasks]
            previous = digest(previous, self.recipe(stage), rows)
            names += [previous, *(digest(previous, number) for number in range(stage.reviewers))]
        return names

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
    # Those that only lend a stage their length.
    counted = {name for own in settings.curriculum.stages for other in own.matched for name in other.task_names(target)}
    loaded = {name: load_task(all_settings[name]) for name in counted - set(trained)}
    guarded = {name: _guard(t, occurs_in(t.splits["train"].keys, protected), settings) for name, t in loaded.items()}
    stages = make_stages(settings, tasks | guarded)
    _check_order(stages, tasks)
    return Plan(settings, stages, tasks, unguarded, overlapping)


def _guard(task: Task, leaks: np.ndarray, settings: RunSettings) -> Task:
    train = task.splits["train"]
    if settings.data.overlap == "drop":
        train = train.select(np.flatnonzero(~leaks), "overlap")
    elif settings.data.overlap == "drop_others":
        others = np.flatnonzero(~leaks)
        if len(others) < leaks.sum():
            raise ConfigError(f"data.overlap=drop_others: most of {task.settings.name} overlaps, so too few rows don't")
        # By other bits of the key than `limit` goes by.
        dropped = others[sample(train.keys[others] >> 16, leaks.sum())]
        train = train.select(np.setdiff1d(np.arange(len(train)), dropped), "drop_others")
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


def _check_order(stages: list[Stage], tasks: dict[str, Task]) -> None:
    by_column = {task for stage in stages if stage.sampler.order.by == "column" for task in stage.rows}
    if by_column and not any(tasks[name].settings.columns.difficulty for name in by_column):
        raise ConfigError(f"sampler.order.by=column needs its column: tasks.{min(by_column)}.columns.difficulty=<name>")
    for stage in (stage for stage in stages if stage.reviewers):
        for name in stage.rows:
            if len(np.unique(tasks[name].splits["train"].keys)) < stage.sampler.order.shards:
                raise ConfigError(f"{name} has fewer different rows than sampler.order.shards")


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
        fate = "dropped" if settings.data.overlap == "drop" else f"KEPT (data.overlap={settings.data.overlap})"
        say(f"{leaks:,} training rows equal a dev or test row of {', '.join(settings.protected)}, and are {fate}.")
    say()
