"""A task: a kind, and its rows held in `datasets`."""

from __future__ import annotations

from collections import Counter, OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jnlu.data.livedoor import read_livedoor
from jnlu.data.settings import SPLITS, TaskSettings
from jnlu.data.sources import DataFile, locate
from jnlu.data.splits import assign_splits
from jnlu.data.tables import Record, fold, read_table
from jnlu.errors import DataError
from jnlu.files import digest
from jnlu.tasks.kind import Kind, Rows
from jnlu.tasks.registry import make_kind

# The jobs of a sweep read the same files again and again.
REMEMBERED_FILES = 16
_remembered: OrderedDict[str, dict[str, Split]] = OrderedDict()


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
    kind = make_kind(settings)
    parts = {split: part for split in splits if (part := settings.file_for(split))}
    files = {part: locate(settings, part) for part in dict.fromkeys(parts.values())}
    loaded = {}
    for split, part in parts.items():
        rows = _read_once(kind, part, files[part]).get(split)
        if rows and split != "test":
            rows = rows.select(np.arange(int(len(rows) * settings.first + 1e-9)), "first")
        if not rows:
            raise DataError(f"{files[part].path} gives no {split} rows for {settings.name}")
        loaded[split] = rows
    return Task(kind, loaded, files)


def _read_once(kind: Kind, part: str, file: DataFile) -> dict[str, Split]:
    name = digest(kind.task.model_dump(exclude={"limit", "first", "max_length"}), part, file.sha256)
    if name not in _remembered:
        _remembered[name] = _read_archive(kind, file) if part == "archive" else {part: _read_split(kind, part, file)}
        if len(_remembered) > REMEMBERED_FILES:
            _remembered.popitem(last=False)
    return _remembered[name]


def _read_split(kind: Kind, split: str, file: DataFile) -> Split:
    task = kind.task
    # A test file may come without its labels.
    required = [*kind.inputs.values(), *[task.columns.label] * (split != "test")]
    records: Iterable[Record] = read_table(file.path, required, task.columns.names)
    if task.columns.split:
        records = _of_split(list(records), task, split)
    return _split(*_rows(kind, records, labels_optional=split == "test"))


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


def _read_archive(kind: Kind, file: DataFile) -> dict[str, Split]:
    records = read_livedoor(file.path, drop_boilerplate=kind.task.boilerplate == "drop")
    with_text = [record for record in records if record.get(kind.task.columns.text)]
    rows, keys, skipped = _rows(kind, with_text, labels_optional=False)
    if len(with_text) < len(records):
        skipped["empty"] = len(records) - len(with_text)
    marks = np.array(assign_splits(keys, [kind.stratum(row) for row in rows], kind.task.held_out))
    numbers = {split: np.flatnonzero(marks == split) for split in SPLITS}
    return {
        split: _split([rows[n] for n in chosen], [keys[n] for n in chosen], skipped if split == "train" else {})
        for split, chosen in numbers.items()
    }


def _rows(
    kind: Kind, records: Iterable[Record], labels_optional: bool
) -> tuple[list[dict[str, Any]], list[int], dict[str, int]]:
    """The rows, their keys, and the counts of skipped records."""
    columns = kind.task.columns
    unwanted = {fold(label) for label in kind.task.skip_labels}
    rows: list[dict[str, Any]] = []
    skipped: Counter[str] = Counter()
    unlabelled = None
    for number, record in enumerate(records):
        label = record.get(columns.label)
        if label is not None and fold(label).removesuffix(".0") in unwanted:
            skipped["label"] += 1
            continue
        row = {"id": record.get(columns.id) or str(number), **kind.read(record), "label": None}
        if label is None and labels_optional:
            unlabelled = unlabelled or record
        else:
            row["label"] = kind.read_label(record)
        rows.append(row)
    if unlabelled and any(row["label"] is not None for row in rows):
        raise unlabelled.error(f"'{columns.label}' is missing, though other rows have it")
    return rows, [kind.key(row) for row in rows], dict(skipped)


def _split(rows: list[dict[str, Any]], keys: list[int], skipped: dict[str, int]) -> Split:
    import pyarrow

    return Split(_dataset(pyarrow.Table.from_pylist(rows)), np.array(keys, dtype=np.int64), skipped)


def _dataset(table: Any) -> Rows:
    from datasets import Dataset
    from datasets.fingerprint import generate_random_fingerprint

    # Without a fingerprint, `datasets` would pickle and hash the whole table.
    return Dataset(table, fingerprint=generate_random_fingerprint())
