"""Reading records from JSON lines, JSON, CSV and TSV, as people save them."""

import csv
import io
import json
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from jnlu.errors import DataError, nearest, suggest

ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp932", "euc_jp"]
DELIMITERS = "\t,;|"
# How far down a header may stand.
HEADER_ROWS = 20
MAX_CHARACTERS = 100_000


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """A column name or a label without what typing varies: width, case and outer spaces."""
    return unicodedata.normalize("NFKC", name).strip().casefold().replace("\u2212", "-")


@dataclass(frozen=True)
class Record:
    #: The file and line, for messages.
    place: str
    #: By folded column name.
    values: dict[str, Any]

    def error(self, problem: str) -> DataError:
        return DataError(f"{self.place}: {problem}")

    def get(self, column: str | None) -> str | None:
        """The cell as text, or None if it is absent or blank."""
        value = self.values.get(fold(column)) if column else None
        if isinstance(value, list | dict):
            raise self.error(f"'{column}' holds a {type(value).__name__}, not a single value")
        text = "" if value is None else str(value)
        if len(text) > MAX_CHARACTERS:
            raise self.error(f"'{column}' has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}")
        return text if text.strip() else None

    def text(self, column: str) -> str:
        text = self.get(column)
        if text is None and fold(column) in self.values:
            raise self.error(f"'{column}' is empty")
        if text is None:
            raise self.error(f"there is no '{column}'. {suggest(column, self.values)}")
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise self.error(f"'{column}' holds half of a surrogate pair, which isn't a character") from error
        return text


def decode(data: bytes, name: str) -> str:
    match = from_bytes(data, cp_isolation=ENCODINGS).best()
    if match is None:
        raise DataError(f"{name} is damaged, or isn't text in UTF-8, UTF-16, Shift_JIS or EUC-JP. Save it as UTF-8.")
    return str(match)


def read_table(path: Path, required: Sequence[str], names: Sequence[str] | None = None) -> Iterator[Record]:
    """Records in the file's order. The header is the first row with the `required` columns, unless `names` is given."""
    # Only \n, \r and \r\n end a line: U+2028 and U+0085 occur inside texts.
    lines = io.StringIO(decode(path.read_bytes(), str(path)), newline=None).readlines()
    start = next((line.lstrip()[0] for line in lines if line.strip()), None)
    if start is None:
        raise DataError(f"{path} is empty")
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv") or (suffix not in (".json", ".jsonl") and start not in "[{"):
        return _delimited(path, lines, required, names)
    return _json_array(path, "".join(lines)) if start == "[" else _json_lines(path, lines)


def _json_lines(path: Path, lines: list[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield _json_record(f"{path}, line {number}", _parse_json(path, line.rstrip("\n"), number))


def _json_array(path: Path, text: str) -> Iterator[Record]:
    for number, item in enumerate(_parse_json(path, text, 1), 1):
        yield _json_record(f"{path}, item {number}", item)


def _parse_json(path: Path, text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise DataError(f"{path}, line {line}: not valid JSON ({error.msg}: column {error.colno})") from error


def _json_record(place: str, item: Any) -> Record:
    if not isinstance(item, dict):
        raise DataError(f"{place}: should be a JSON object")
    return Record(place, {fold(key): value for key, value in item.items()})


def _delimited(path: Path, lines: list[str], required: Sequence[str], names: Sequence[str] | None) -> Iterator[Record]:
    delimiter, header, skipped = _find_header(path, lines, required, names)
    for column in required:
        if header.count(fold(column)) > 1:
            raise DataError(f"{path} has more than one column named '{column}'")
    reader = csv.reader(lines[skipped:], delimiter=delimiter, strict=True, skipinitialspace=True)
    while True:
        place = f"{path}, line {skipped + reader.line_num + 1}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise DataError(f"{place}: a cell is too long, or its quotes don't match ({error})") from error
        if cells is None:
            return
        if any(cell.strip() for cell in cells[len(header) :]):
            raise DataError(f"{place}: {len(cells)} cells for {len(header)} columns. Quote texts with {delimiter!r}")
        if any(cell.strip() for cell in cells):
            yield Record(place, dict(zip(header, cells + [""] * len(header), strict=False)))


def _find_header(
    path: Path, lines: list[str], required: Sequence[str], names: Sequence[str] | None
) -> tuple[str, list[str], int]:
    """The delimiter, the folded column names, and the number of lines above the first record."""
    rows = [
        (delimiter, [fold(cell) for cell in next(csv.reader([line[:10_000]], delimiter=delimiter), [])], number)
        for number, line in enumerate(islice(lines, HEADER_ROWS), 1)
        for delimiter in DELIMITERS
    ]
    for delimiter, cells, number in rows:
        if all(fold(column) in cells for column in required):
            return delimiter, cells, number
    for delimiter, cells, number in rows:
        if names and len(cells) >= len(names) and not any(cells[len(names) :]):
            # A line with more than a name and a value is a damaged record, not a title, and must be reported.
            titles = all(sum(map(bool, above)) <= 2 for own, above, n in rows if own == delimiter and n < number)
            return delimiter, [fold(name) for name in names], number - 1 if titles else 0
    widest = max((cells for _, cells, _ in rows), key=len)
    missing = next(column for column in required if fold(column) not in widest)
    hint = f"Did you mean '{match}'?" if (match := nearest(missing, widest)) else f"Found: {', '.join(widest)[:200]}"
    raise DataError(f"{path} has no column '{missing}'. {hint}")
