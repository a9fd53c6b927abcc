"""Bytes to text."""

from collections.abc import Iterator
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from jnlu.errors import DataError

ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp932", "euc_jp"]
# A long file is streamed, in the encoding of its first lines.
SAMPLE_BYTES = 1 << 22


def _detect(data: bytes, name: object) -> CharsetMatch:
    # Emoticons and rows of stars look like noise to its usual threshold. And what is valid UTF-8 is meant as that.
    matches = from_bytes(data, cp_isolation=ENCODINGS, threshold=100)
    match = next((match for match in matches if match.encoding == "utf_8"), matches.best())
    if match is None:
        raise DataError(f"{name} is damaged, or isn't text in UTF-8, UTF-16, Shift_JIS or EUC-JP. Save it as UTF-8.")
    return match


def decode(data: bytes, name: object) -> str:
    return str(_detect(data, name))


def read_lines(path: Path, keep_ends: bool = False) -> Iterator[str]:
    """Only \\n, \\r and \\r\\n end a line: U+2028 and U+0085 occur inside texts."""
    with path.open("rb") as file:
        sample = file.read(SAMPLE_BYTES) + file.readline()[:-1]
    encoding = _detect(sample, path).encoding
    try:
        with path.open(encoding=encoding, newline="" if keep_ends else None) as text:
            yield text.readline().removeprefix("\ufeff")
            yield from text
    except UnicodeDecodeError as error:
        raise DataError(f"{path} begins as {encoding}, but doesn't go on so. Save it as UTF-8.") from error
