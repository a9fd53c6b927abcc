"""A task's kind and labels, from its training file, where its settings leave them open."""

import re
from collections import defaultdict
from collections.abc import Iterable

from jnlu.data.records import Record, fold
from jnlu.data.settings import TaskSettings
from jnlu.errors import ConfigError, DataError
from jnlu.terminal import say

MAX_LABELS = 1000
# "007" is a name.
NUMBER = re.compile(r"[-+]?(0|[1-9]\d*)?(\.\d+|(?<=\d)\.?)(e[-+]?\d+)?")
SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|VALUE)!)")


def is_open(task: TaskSettings) -> bool:
    return task.kind == "auto" or (task.kind == "classification" and not task.labels)


def infer(task: TaskSettings, records: Iterable[Record]) -> TaskSettings:
    if task.kind == "auto" and task.columns.choices:
        return task.model_copy(update={"kind": "multiple_choice"})
    if task.labels:
        return task.model_copy(update={"kind": "classification"})
    column, unwanted = task.columns.label, set(map(fold, task.skip_labels))
    aliases = {fold(alias): label for alias, label in task.aliases.items()}
    # Each value, and the first row that has it.
    values: dict[str, Record] = {}
    for record in records:
        record.require(column)
        # Empty cells are told of when the rows are read, all at once.
        if not (value := (record.get(column) or "").strip()):
            continue
        name = aliases.get(fold(value), value)
        if len(values) <= MAX_LABELS and unwanted.isdisjoint((fold(value), fold(name))):
            values.setdefault(name, record)
    numbers = {value: float(fold(value)) for value in values if NUMBER.fullmatch(fold(value))}
    if broken := next((value for value in values if SPREADSHEET_ERROR.fullmatch(value)), None):
        raise values[broken].error(f"'{column}' is {broken}, a spreadsheet's error")
    if task.kind == "auto" and len(set(numbers.values())) > 2:
        if text := next((value for value in values if value not in numbers), None):
            raise values[text].error(
                f"'{column}' is {text[:100]!r}, but other rows have scores. "
                "If all are classes, add task.kind=classification."
            )
        if all(number.is_integer() for number in numbers.values()):
            raise ConfigError(
                f"'{column}' holds whole numbers from {min(numbers.values()):g} to {max(numbers.values()):g}, "
                "which may be classes or scores. Add task.kind=classification to predict one of them, "
                "or task.kind=regression if a near miss should count, as with stars."
            )
        say(f"{task.name}: '{column}' holds scores, so this is regression.")
        return task.model_copy(update={"kind": "regression"})
    labels = _labels(task, values, numbers)
    shown = ", ".join(map(repr, labels[:12])) + ", …" * (len(labels) > 12)
    say(f"{task.name}: classification into {len(labels):,} labels: {shown}")
    return task.model_copy(update={"kind": "classification", "labels": labels})


def _labels(task: TaskSettings, values: dict[str, Record], numbers: dict[str, float]) -> list[str]:
    column = task.columns.label
    if len(values) > MAX_LABELS:
        raise list(values.values())[-1].error(f"'{column}' has more than {MAX_LABELS:,} labels, which is the limit")
    # Spreadsheets and data frames write the class 1 as 1.0.
    names = {value.removesuffix(".0") if value in numbers else value: value for value in values}
    spellings = defaultdict(list)
    for name in names:
        spellings[fold(name)].append(name)
    for first, second, *_ in (alike for alike in spellings.values() if len(alike) > 1):
        raise values[names[second]].error(
            f"the labels {first!r} and {second!r} differ only in case or width. "
            "Make them one, or list the labels in task.labels, which then stand for both."
        )
    if len(names) < 2:
        raise DataError(f"'{column}' of {task.files.train} needs two or more labels, and has {list(names)}")
    return sorted(names, key=lambda name: (numbers.get(names[name], 0), name))
