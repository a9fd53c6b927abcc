"""NFKC that remembers where each character came from."""

import unicodedata
from collections.abc import Iterator


def nfkc(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def origins(text: str) -> list[tuple[int, int]]:
    """For each character of `nfkc(text)`, the span of `text` that it came from."""
    if unicodedata.is_normalized("NFKC", text):
        return [(i, i + 1) for i in range(len(text))]
    return [(start, end) for start, end in _clusters(text) for _ in nfkc(text[start:end])]


def _clusters(text: str) -> Iterator[tuple[int, int]]:
    """The shortest spans that normalise on their own: ｶﾞ is one, and so is a letter with its accents."""
    start = 0
    for i, character in enumerate(text[1:], 1):
        if unicodedata.combining(unicodedata.normalize("NFKD", character)[0]):
            continue
        cluster = text[start:i]
        if nfkc(cluster + character) == nfkc(cluster) + nfkc(character):
            yield start, i
            start = i
    yield start, len(text)
