"""A task: a kind, and its rows held in `datasets`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from jnlu.data.class_folders import read_class_folders
from jnlu.data.livedoor import read_livedoor
from jnlu.data.records import Record, fold
from jnlu.data.settings import SCORED_SPLITS, SPLITS, TaskSettings
from jnlu.data.sources import DataFile, locate
from jnlu.data.splits import assign_splits
from jnlu.errors import ConfigError, DataError
from jnlu.tasks.infer import infer, is_open
from jnlu.tasks.kind import Kind, Rows
from jnlu.tasks.registry import make_kind


@dataclass(frozen=True)
class Split:
    #: With the columns `id`, the kind's inputs, and `label`.
    rows: Rows
    keys: np.ndarray
    #: Rows of the file that were left out, by reason.
    skipped: dict[str, int]

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def labels(self) -> list[Any]:
        return self.rows.data["label"].to_pylist()

    def select(self, numbers: np.ndarray, reason: str) -> Split:
        if len(numbers) == len(self):
            return self
        skipped = self.skipped | {reason: len(self) - len(numbers)}
        return Split(_dataset(self.rows.data.table.take(numbers)), self.keys[numbers], skipped)


@dataclass(frozen=True)
class Task:
    kind: Kind
    splits: dict[str, Split]
    #: By the key of `task.files`.
    files: dict[str, DataFile]

    @property
    def settings(self) -> TaskSettings:
        return self.kind.task


def load_task(settings: TaskSettings, splits: Sequence[str] = SPLITS) -> Task:
    if settings.file_for("train") is None:
        raise ConfigError(f"{settings.name} needs its rows: tasks.{settings.name}.files.train=<file>")
    if is_open(settings):
        settings = _inferred(settings.model_dump_json(), locate(settings, "train"))
    kind = make_kind(settings)
    parts = {split: part for split in splits if (part := settings.file_for(split))}
    files = {part: locate(settings, part) for part in dict.fromkeys(parts.values())}
    loaded = {}
    for split, part in parts.items():
        rows = _read(settings.model_dump_json(exclude={"limit", "first"}), part, files[part]).get(split)
        if rows and split != "test":
            rows = rows.select(np.arange(int(len(rows) * settings.first + 1e-9)), "first")
        if not rows:
            raise DataError(f"{files[part].path} gives no {split} rows for {settings.name}")
        loaded[split] = rows
    return Task(kind, loaded, files)


# The jobs of a sweep read the same files again and again. The settings come as JSON, which can be hashed.
@lru_cache(maxsize=16)
def _inferred(settings: str, file: DataFile) -> TaskSettings:
    task = TaskSettings.model_validate_json(settings)
    return infer(task, _records(Kind.records, task, "train", file))


@lru_cache(maxsize=16)
def _read(settings: str, part: str, file: DataFile) -> dict[str, Split]:
    """The splits that a file holds, or is cut into."""
    task = TaskSettings.model_validate_json(settings)
    kind = make_kind(task)
    skipped: Counter[str] = Counter()
    if part == "archive":
        articles = read_livedoor(file.path, drop_boilerplate=task.boilerplate == "drop")
        records: Iterable[Record] = [record for record in articles if record.get(task.columns.text)]
        skipped["empty"] = sum(not record.get(task.columns.text) for record in articles)
    else:
        records = _records(kind.records, task, part, file)
    rows = _rows(kind, records, skipped, labels_optional=part == "test")
    keys = np.array([kind.key(row) for row in rows], dtype=np.int64)
    whole = Split(_dataset(rows), keys, dict(+skipped))
    shares = {split: getattr(task.held_out, split) * (task.file_for(split) == part) for split in SCORED_SPLITS}
    if part in SCORED_SPLITS or (part == "train" and not any(shares.values())):
        return {part: whole}
    # An archive's training rows stay the same even where one of its other splits is replaced.
    held_out = task.held_out if part == "archive" else task.held_out.model_copy(update=shares)
    marks = np.array(assign_splits(keys.tolist(), [kind.stratum(row) for row in rows], held_out))
    cut = {split: whole.select(np.flatnonzero(marks == split), "") for split in SPLITS}
    return {split: replace(own, skipped=whole.skipped if split == "train" else {}) for split, own in cut.items()}


def _records(read: Callable[..., Iterable[Record]], task: TaskSettings, split: str, file: DataFile) -> Iterable[Record]:
    if file.path.is_dir():
        return read_class_folders(file.path, task.columns)
    # A test file may come without its labels.
    records = read(file.path, task.columns, label_optional=split == "test")
    return _of_split(list(records), task, split) if task.columns.split else records


def _of_split(records: list[Record], task: TaskSettings, split: str) -> list[Record]:
    """The split's records, from a file that holds several splits. A file that holds just one is taken whole."""
    marks = [fold(record.get(task.columns.split) or "") for record in records]
    if len(set(marks)) == 1:
        return records
    marks = [task.aliases.get(mark, mark) for mark in marks]
    for record, mark in zip(records, marks, strict=True):
        if mark not in SPLITS:
            raise record.error(f"'{task.columns.split}' should be train, dev or test, not '{mark}'")
    return [record for record, mark in zip(records, marks, strict=True) if mark == split]


def _rows(kind: Kind, records: Iterable[Record], skipped: Counter[str], labels_optional: bool) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    unlabelled = None
    for number, record in enumerate(records):
        if kind.skips(record):
            skipped["label"] += 1
            continue
        rows.append(kind.row(record, number, labels_optional))
        if rows[-1]["label"] is None:
            unlabelled = unlabelled or record
    if unlabelled and any(row["label"] is not None for row in rows):
        raise unlabelled.error(f"'{kind.task.columns.label}' is missing, though other rows have it")
    return rows


def _dataset(rows: Any) -> Rows:
    """From an Arrow table, or a list of rows."""
    import pyarrow
    from datasets import Dataset
    from datasets.fingerprint import generate_random_fingerprint

    table = pyarrow.Table.from_pylist(rows) if isinstance(rows, list) else rows
    # Without a fingerprint, `datasets` would pickle and hash the whole table.
    return Dataset(table, fingerprint=generate_random_fingerprint())
