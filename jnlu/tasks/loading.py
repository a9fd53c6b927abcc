"""From a task's files to its splits."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from jnlu.data.class_folders import read_class_folders
from jnlu.data.livedoor import read_livedoor
from jnlu.data.records import EmptyCells, Record, fold, requiring
from jnlu.data.settings import SCORED_SPLITS, SPLITS, HeldOut, TaskSettings
from jnlu.data.sources import DataFile, locate
from jnlu.data.splits import assign_splits
from jnlu.data.tables import read_parallel
from jnlu.errors import ConfigError, DataError, EmptyCell, MissingColumn
from jnlu.tasks.infer import infer, is_open
from jnlu.tasks.kind import Kind
from jnlu.tasks.registry import make_kind
from jnlu.tasks.task import Split, Task
from jnlu.terminal import track

SPLIT_ALIASES = {"valid": "dev", "validation": "dev", "val": "dev"}


def load_task(settings: TaskSettings, splits: Sequence[str] = SPLITS) -> Task:
    if settings.file_for("train") is None:
        raise ConfigError(f"{settings.name} needs its rows: tasks.{settings.name}.files.train=<file>")
    if is_open(settings):
        settings = _inferred(settings.model_dump_json(), locate(settings, "train"))
    kind = make_kind(settings)
    parts = {split: part for split in splits if (part := settings.file_for(split))}
    files = {part: locate(settings, part) for part in dict.fromkeys(parts.values())}
    if "train" in files and settings.has_label_file:
        files["labels"] = locate(settings, "labels")
    loaded, as_read = {}, settings.model_dump_json(exclude={"limit", "first", "labels_per_class", "unlabelled_limit"})
    for split, part in parts.items():
        try:
            rows = _read(as_read, part, files[part], files.get("labels")).get(split)
        except MissingColumn as error:
            advice = f" These are the columns of task={settings.name}; for data of your own, add task=custom."
            raise MissingColumn(f"{error}{advice * bool(settings.source.files)}") from None
        if rows and split != "test":
            rows = rows.select(np.arange(int(len(rows) * settings.first + 1e-9)), "first")
        if rows:
            loaded[split] = rows
        elif part == split or not settings.columns.split:
            advice = f" Its share is too small for so few rows: raise task.held_out.{split}." * (
                part != split != "train"
            )
            raise DataError(f"{files[part].path} gives no {split} rows for {settings.name}.{advice}")
    if not (settings.files.unlabelled and "train" in splits):
        return Task(kind, loaded, files)
    files["unlabelled"] = locate(settings, "unlabelled")
    return Task(kind, loaded, files, _read(as_read, "unlabelled", files["unlabelled"])["unlabelled"])


# The jobs of a sweep read the same files again and again. The settings come as JSON, which can be hashed.
@lru_cache(maxsize=16)
def _inferred(settings: str, file: DataFile) -> TaskSettings:
    task = TaskSettings.model_validate_json(settings)
    return infer(task, _by_split(Kind.records, task, "train", file).get("train", []))


@lru_cache(maxsize=16)
def _read(settings: str, part: str, file: DataFile, labels: DataFile | None = None) -> dict[str, Split]:
    """The splits that a file holds, or is cut into."""
    task = TaskSettings.model_validate_json(settings)
    kind = make_kind(task)
    if part == "unlabelled":
        records = (
            read_class_folders(file.path, task.columns, classes=False) if file.path.is_dir() else kind.inputs(file.path)
        )
        return {part: _split(kind, part, records)}
    if part == "archive":
        articles = read_livedoor(file.path, drop_boilerplate=task.boilerplate == "drop")
        with_text = [record for record in articles if record.get(task.columns.text)]
        # Its training rows stay the same even where one of its other splits is replaced.
        return _cut(kind, _split(kind, "train", with_text, empty=len(articles) - len(with_text)), task.held_out)
    found: Mapping[str, Iterable[Record]]
    if labels and part == "train":
        found = {part: read_parallel(file.path, labels.path, [task.columns.text, task.columns.label])}
    else:
        found = _by_split(kind.records, task, part, file)
    splits = {name: _split(kind, name, own) for name, own in found.items() if task.file_for(name) == part}
    shares = {name: getattr(task.held_out, name) * (task.file_for(name) == part) for name in SCORED_SPLITS}
    if part != "train" or task.columns.split or not any(shares.values()):
        return splits
    return _cut(kind, splits["train"], task.held_out.model_copy(update=shares))


def _by_split(
    read: Callable[..., Iterable[Record]], task: TaskSettings, part: str, file: DataFile
) -> Mapping[str, Iterable[Record]]:
    """By the file's split column. A file that holds just one split is taken whole."""
    columns = task.columns
    if file.path.is_dir():
        return {part: read_class_folders(file.path, columns)}
    # A test file may come without its labels.
    records = read(file.path, columns, label_optional=part == "test")
    if not task.source.files:
        # A preset's official columns may be absent from a user's file, but those that the user named may not.
        records = requiring(records, [columns.id, columns.split])
    if not columns.split:
        return {part: records}
    marked = defaultdict(list)
    for record in records:
        marked[fold(record.get(columns.split) or "")].append(record)
    if len(marked) == 1:
        return {part: marked.popitem()[1]}
    splits: dict[str, list[Record]] = defaultdict(list)
    for mark, own in marked.items():
        name = (SPLIT_ALIASES | task.aliases).get(mark, mark)
        if name not in SPLITS:
            raise own[0].error(f"'{columns.split}' should be train, dev or test, not '{mark}'")
        splits[name] += own
    return splits


def _cut(kind: Kind, whole: Split, held_out: HeldOut) -> dict[str, Split]:
    strata = [kind.stratum(label) for label in whole.labels] if whole else []
    marks = np.array(assign_splits(whole.keys.tolist(), strata, held_out))
    cut = {name: whole.select(np.flatnonzero(marks == name), "") for name in SPLITS}
    return {name: replace(own, skipped=whole.skipped if name == "train" else {}) for name, own in cut.items()}


def _split(kind: Kind, name: str, records: Iterable[Record], **skipped: int) -> Split:
    rows: list[dict[str, Any]] = []
    counts, unlabelled, empty = Counter(skipped), None, EmptyCells()
    for number, record in enumerate(track(records, f"Reading the {name} rows of {kind.task.name}")):
        if kind.skips(record):
            counts["label"] += 1
            continue
        try:
            own = list(kind.rows(record, number, label_optional=name in ("test", "unlabelled")))
        except EmptyCell as error:
            empty.add(error)
            continue
        for row in own:
            rows.append(row)
            if name == "train" and (column := kind.task.columns.difficulty):
                row["difficulty"] = record.number(column)
            if row["label"] is None:
                unlabelled = unlabelled or record
    task = kind.task
    if not task.skip_empty:
        empty.refuse(f"tasks.{task.name}.skip_empty")
    counts["empty"] += empty.count
    if name == "test" and unlabelled and any(row["label"] is not None for row in rows):
        raise unlabelled.error(f"'{task.columns.label}' is missing, though other rows have it")
    known = {*task.labels, *task.aliases.values()}
    if name == "train" and not counts["label"] and not known.issuperset(task.skip_labels):
        raise ConfigError(f"tasks.{task.name}.skip_labels={task.skip_labels} matches no training row")
    return Split.of(kind, rows, dict(+counts))
