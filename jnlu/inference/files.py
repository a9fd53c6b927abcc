"""Predicting for a file of any length, in constant memory."""

import csv
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from rich.console import Console
from rich.progress import Progress

from jnlu.data.encoding import read_lines
from jnlu.data.records import Record, fold
from jnlu.data.tables import read_table
from jnlu.errors import MissingColumn
from jnlu.files import atomic
from jnlu.inference.trained import TrainedModel
from jnlu.reports.tables import no_formula
from jnlu.tasks.kind import Kind

Writer = Callable[[dict[str, Any]], object]


def read_input(path: Path, kind: Kind) -> Iterator[Record]:
    """A table with the task's columns, or plain text: a row on each line, with a tab between the texts of a pair."""
    columns = list(kind.inputs.values())
    try:
        return read_table(path, columns, kind.task.columns.names)
    except MissingColumn:
        if path.suffix.lower() not in ("", ".txt"):
            raise
    return _plain_lines(path, columns)


def _plain_lines(path: Path, columns: list[str]) -> Iterator[Record]:
    for number, line in enumerate(read_lines(path), 1):
        if line.strip():
            texts = line.rstrip("\n").split("\t") if len(columns) > 1 else [line.rstrip("\n")]
            record = Record(f"{path}, line {number}", dict(zip(map(fold, columns), texts, strict=False)))
            if len(texts) != len(columns):
                raise record.error("should be two texts with a tab between them")
            yield record


@contextmanager
def output_file(path: Path) -> Iterator[Writer]:
    """It appears only when it is whole."""
    is_csv = path.suffix.lower() == ".csv"
    # With a byte order mark, Excel reads it as UTF-8.
    with (
        atomic(path) as temporary,
        temporary.open("w", encoding="utf-8-sig" if is_csv else "utf-8", newline="") as file,
    ):
        yield _csv_writer(file) if is_csv else json_writer(file)


def json_writer(file: IO[str]) -> Writer:
    return lambda row: file.write(json.dumps(row, ensure_ascii=False) + "\n")


def _csv_writer(file: IO[str]) -> Writer:
    table = csv.writer(file)
    header: list[str] = []

    def write(row: dict[str, Any]) -> None:
        cells = {name: value for name, value in row.items() if name not in ("probabilities", "truncated")}
        cells |= {f"p({label})": value for label, value in row.get("probabilities", {}).items()}
        if not header:
            header.extend([*cells, "truncated"])
            table.writerow(map(no_formula, header))
        table.writerow([*map(no_formula, cells.values()), row.get("truncated")])

    return write


def predict_file(model: TrainedModel, kind: Kind, path: Path, write: Writer) -> dict[str, Any]:
    """Returns the number of rows, of truncated and of labelled ones, and the scores on those."""

    def rows() -> Iterator[dict[str, Any]]:
        for number, record in enumerate(read_input(path, kind)):
            if kind.skips(record):
                # The model has no such class, so the row gets an answer and no score.
                record.values[fold(kind.task.columns.label)] = None
            yield kind.row(record, number, label_optional=True)

    # Read once beforehand: a fault in the last line mustn't come to light after an hour.
    has_label = np.fromiter((row["label"] is not None for row in rows()), bool)
    with_labels, truncated, scored = has_label.any(), 0, []
    console = Console(stderr=True)
    with Progress(console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal) as progress:
        bar = progress.add_task("Predicting", total=len(has_label))
        for chunk, logits in model.run(kind, rows()):
            labelled = [number for number, row in enumerate(chunk) if row["label"] is not None]
            if labelled:
                scored.append((logits[labelled], kind.targets([chunk[number]["label"] for number in labelled])))
            for row, answer in zip(chunk, kind.answers(logits), strict=True):
                truncated += "truncated" in row
                write({name: value for name, value in row.items() if with_labels or name != "label"} | answer)
            progress.advance(bar, len(chunk))
    scores = kind.scores(*map(np.concatenate, zip(*scored, strict=True))) if scored else {}
    return {"rows": len(has_label), "truncated": truncated, "labelled": int(has_label.sum()), "scores": scores}
