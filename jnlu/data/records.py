"""One row of a file, which knows where it stands."""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from jnlu.errors import DataError, EmptyCell, suggest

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
    #: The columns' names as the file has them, where it has any.
    names: Sequence[str] = ()

    def error(self, problem: str) -> DataError:
        return DataError(f"{self.place}: {problem}")

    def get(self, column: str | None) -> str | None:
        """The cell as text, or None if it is absent or blank."""
        value = self.values.get(fold(column)) if column else None
        if isinstance(value, list | dict):
            raise self.error(f"'{column}' holds a {type(value).__name__}, not a single value")
        # NaN is how a data frame writes an empty cell.
        text = "" if value is None or value != value else str(value)
        if len(text) > MAX_CHARACTERS:
            raise self.error(f"'{column}' has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}")
        return text if text.strip() else None

    def has(self, column: str) -> bool:
        value = self.values.get(fold(column))
        return value is not None and value == value and bool(str(value).strip())

    def require(self, column: str) -> None:
        if fold(column) not in self.values:
            raise self.error(f"there is no '{column}'. {suggest(column, self.names or self.values)}")

    def text(self, column: str) -> str:
        text = self.get(column)
        if text is None:
            self.require(column)
            raise EmptyCell(f"{self.place}: '{column}' is empty")
        return self.checked(column, text)

    def checked(self, column: str, text: str) -> str:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise self.error(f"'{column}' holds half of a surrogate pair, which isn't a character") from error
        return text

    def number(self, column: str) -> float:
        text = self.text(column)
        with suppress(ValueError):
            if math.isfinite(number := float(fold(text))):
                return number
        raise self.error(f"'{column}' is {text[:100]!r}, which isn't a number such as 3.5")


def requiring(records: Iterable[Record], columns: Sequence[str | None]) -> Iterator[Record]:
    for record in records:
        for column in filter(None, columns):
            record.require(column)
        yield record


@dataclass
class EmptyCells:
    """Counts the rows that have one, so that one message tells of them all."""

    count: int = 0
    first: str = ""

    def add(self, error: EmptyCell) -> None:
        self.count, self.first = self.count + 1, self.first or str(error)

    def refuse(self, setting: str) -> None:
        if self.count:
            more = f", and {self.count - 1:,} more rows have an empty cell" * (self.count > 1)
            raise EmptyCell(f"{self.first}{more}. {setting}=true leaves such rows out.")


def json_record(place: str, item: Any) -> Record:
    if not isinstance(item, dict):
        raise DataError(f"{place}: should be a JSON object")
    return Record(place, {fold(key): value for key, value in item.items()}, list(item))
