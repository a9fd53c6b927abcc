"""Streaming records from files as people save them."""

import csv
import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from jnlu.data.encoding import read_lines
from jnlu.data.records import Record, fold, json_record
from jnlu.errors import DataError, MissingColumn, nearest, suggest

DELIMITERS = "\t,;|"
# How far down a header may stand.
HEADER_ROWS = 20
TABLES = (".csv", ".tsv")
JSON_START = re.compile(r"""\{\s*("|$)|\[\s*(\{|$)""")
QUOTED = re.compile(r'"((?:[^"]|"")*)"')


class Row(NamedTuple):
    """One way to read a line near the top of a table."""

    #: The delimiter, or the sheet.
    source: str
    number: int
    cells: list[str]


def read_table(
    path: Path, required: Sequence[str], names: Sequence[str] | None = None, sheet: str | None = None
) -> Iterator[Record]:
    """Records in the file's order. The header is the first row with the `required` columns, unless `names` is given."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return _parquet(path)
    if suffix in (".xlsx", ".xlsm", ".xls"):
        return _workbook(path, required, names, sheet)
    first = next((line.strip() for line in read_lines(path) if line.strip()), None)
    if first is None:
        raise DataError(f"{path} is empty")
    if suffix in TABLES or (suffix not in (".json", ".jsonl") and not JSON_START.match(first)):
        return _delimited(path, required, names)
    return _json_array(path) if first.startswith("[") else _json_lines(path)


def read_plain(path: Path, columns: Sequence[str], tabs: bool) -> Iterator[Record]:
    """A row on each line, and with `tabs`, those between its texts."""
    for number, line in enumerate(read_lines(path), 1):
        if line.strip():
            texts = line.rstrip("\n").strip("\t").split("\t") if tabs else [line.rstrip("\n")]
            record = Record(f"{path}, line {number}", dict(zip(map(fold, columns), texts, strict=False)))
            if len(texts) != len(columns):
                raise record.error(
                    f"has {len(texts)} cells, not {len(columns)}. A table needs a header with: {', '.join(columns)}"
                )
            yield record


def read_parallel(texts: Path, labels: Path, columns: Sequence[str]) -> Iterator[Record]:
    """Two files that match line for line."""
    for number, pair in enumerate(zip_longest(read_lines(texts), read_lines(labels), fillvalue=""), 1):
        own = [line.rstrip("\n") for line in pair]
        if any(map(str.strip, own)):
            if not all(map(str.strip, own)):
                raise DataError(f"{texts} and {labels} don't match: only one of them has a text on line {number}")
            yield Record(f"{texts}, line {number}", dict(zip(map(fold, columns), own, strict=True)))


def read_word_lines(path: Path) -> list[tuple[int, list[str]]]:
    """Each line's number and words, however they are separated. A line that begins with # is a comment."""
    lines = enumerate((re.findall(r'[^\s,;|"、，；]+', line) for line in read_lines(path)), 1)
    found = [(number, words) for number, words in lines if words and not words[0].startswith("#")]
    if not found:
        raise DataError(f"{path} is empty")
    return found


def _json_lines(path: Path) -> Iterator[Record]:
    for number, line in enumerate(read_lines(path), 1):
        if line.strip():
            yield json_record(f"{path}, line {number}", parse_json(path, line.rstrip("\n"), number))


def _json_array(path: Path) -> Iterator[Record]:
    for number, item in enumerate(parse_json(path, "".join(read_lines(path)), 1), 1):
        yield json_record(f"{path}, item {number}", item)


def parse_json(path: Path, text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise DataError(f"{path}, line {line}: not valid JSON ({error.msg}: column {error.colno})") from error


def _parquet(path: Path) -> Iterator[Record]:
    from pyarrow import ArrowException, parquet

    try:
        with parquet.ParquetFile(path) as file:
            items = chain.from_iterable(batch.to_pylist() for batch in file.iter_batches(4096))
            for number, item in enumerate(items, 1):
                yield json_record(f"{path}, row {number}", item)
    except (ArrowException, OSError) as error:
        raise DataError(f"{path} is damaged, or isn't Parquet") from error


def _workbook(path: Path, required: Sequence[str], names: Sequence[str] | None, wanted: str | None) -> Iterator[Record]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, openpyxl.utils.exceptions.InvalidFileException) as error:
        raise DataError(f"{path} is damaged, or isn't an .xlsx workbook. Save it as one, or as CSV.") from error

    def rows(sheet: str) -> Iterator[Row]:
        # Some writers give a sheet's size wrongly, and openpyxl would stop there.
        book[sheet].reset_dimensions()
        for number, cells in enumerate(book[sheet].values, 1):
            yield Row(sheet, number, ["" if cell is None else str(cell) for cell in cells])

    try:
        titles = [sheet.title for sheet in book.worksheets if not wanted or fold(sheet.title) == fold(wanted)]
        if wanted and not titles:
            raise DataError(f"{path} has no sheet '{wanted}'. {suggest(wanted, book.sheetnames)}")
        tops = [row for title in titles for row in islice(rows(title), HEADER_ROWS)]
        if len(fitting := dict.fromkeys(row.source for row in tops if _has(row, required))) > 1:
            raise DataError(
                f"{path} has the columns in several sheets: {', '.join(fitting)}. "
                "Name one in columns.sheet, or save it as a file of its own."
            )
        header = _find_header(path, tops, required, names)
        below = islice(rows(header.source), header.number, None)
        # A note beside the table is no fault.
        placed = ((f"{path}, {row.source}, row {row.number}", row.cells[: len(header.cells)]) for row in below)
        yield from _records(placed, header.cells)
    finally:
        book.close()


def _delimited(path: Path, required: Sequence[str], names: Sequence[str] | None) -> Iterator[Record]:
    tops = [
        Row(delimiter, number, next(csv.reader([line[:10_000]], delimiter=delimiter), []))
        for number, line in enumerate(islice(read_lines(path), HEADER_ROWS), 1)
        for delimiter in DELIMITERS
    ]
    if path.suffix.lower() not in TABLES:
        # It may be plain text, where a line that happens to be "text", or to have a few commas, is no header.
        tops = [row for row in tops if row.number == 1 or len(row.cells) > 1]
        names = names if any(row.source == "\t" and len(row.cells) > 1 for row in tops) else None
    header = _find_header(path, tops, required, names)

    def lines() -> Iterator[str]:
        return islice(read_lines(path), header.number, None)

    # Many programs write TSV without quoting. If each line is a whole row, a quote in it can't join it to the next.
    if (
        header.source == "\t"
        and len(header.cells) > 1
        and all(line.count("\t") == len(header.cells) - 1 for line in lines() if line.strip())
    ):
        numbered = enumerate((line.rstrip("\n").split("\t") for line in lines()), header.number + 1)
        return _records(((f"{path}, line {n}", list(map(_unquoted, cells))) for n, cells in numbered), header.cells)
    reader = csv.reader(lines(), delimiter=header.source, strict=True, skipinitialspace=True)

    def rows() -> Iterator[tuple[str, list[str]]]:
        while True:
            place = f"{path}, line {header.number + reader.line_num + 1}"
            try:
                yield place, next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                raise DataError(f"{place}: a cell is too long, or its quotes don't match ({error})") from error

    return _records(rows(), header.cells)


def _unquoted(cell: str) -> str:
    return match[1].replace('""', '"') if (match := QUOTED.fullmatch(cell)) else cell


def _records(rows: Iterable[tuple[str, list[str]]], header: list[str]) -> Iterator[Record]:
    keys = list(map(fold, header))
    for place, cells in rows:
        if any(cell.strip() for cell in cells[len(header) :]):
            raise DataError(
                f"{place}: {len(cells)} cells for {len(header)} columns. Quote texts that hold a separator."
            )
        if any(cell.strip() for cell in cells):
            yield Record(place, dict(zip(keys, cells + [""] * len(header), strict=False)), header)


def _has(row: Row, columns: Sequence[str]) -> bool:
    return set(map(fold, columns)) <= set(map(fold, row.cells))


def _find_header(path: Path, rows: list[Row], required: Sequence[str], names: Sequence[str] | None) -> Row:
    """The records begin below its number."""
    rows = [row._replace(cells=[cell.strip() for cell in row.cells]) for row in rows]
    for row in (row for row in rows if _has(row, required)):
        for column in required:
            if list(map(fold, row.cells)).count(fold(column)) > 1:
                raise DataError(f"{path} has more than one column named '{column}'")
        return row
    for row in rows:
        if names and len(row.cells) >= len(names) and not any(row.cells[len(names) :]):
            above = [other.cells for other in rows if other.source == row.source and other.number < row.number]
            # A line with more than a name and a value is a damaged record, not a title, and must be reported.
            titles = all(sum(map(bool, cells)) <= 2 for cells in above)
            return Row(row.source, len(above) if titles else 0, list(names))

    def likelihood(row: Row) -> tuple[int, int]:
        """A header has some of the columns, or else the most cells."""
        return sum(_has(row, [column]) for column in required), sum(map(bool, row.cells))

    header = max(rows, key=likelihood, default=Row("", 0, []))
    missing, cells = next(column for column in required if not _has(header, [column])), header.cells
    match = nearest(missing, cells) or next((cell for cell in cells if fold(missing) in fold(cell)), None)
    hint = f"Did you mean '{match}'?" if match else f"It has: {', '.join(cells)[:200]}."
    raise MissingColumn(f"{path} has no column '{missing}'. {hint} Set its name, as in task.columns.text or .label.")
