"""Changes to a text, as slices of it."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from jnlu.text.words import word_starts


class Edit(NamedTuple):
    start: int
    end: int
    new: str


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """They come in order, and don't overlap."""
    parts, done = [], 0
    for start, end, new in edits:
        parts += [text[done:start], new]
        done = end
    return "".join([*parts, text[done:]])


def edits_between(text: str, changed: str) -> list[Edit]:
    """Each covers whole words of `text`, so it is the same whatever a model's tokens are. Those that touch are one."""
    from rapidfuzz.distance import Levenshtein

    if text == changed:
        return []
    bounds = sorted({0, *word_starts(text), len(text)})
    # Each is a span of the text, and the span of `changed` that takes its place.
    spans: list[list[int]] = []
    for block in (block for block in Levenshtein.opcodes(text, changed) if block.tag != "equal"):
        start, end = bounds[bisect_right(bounds, block.src_start) - 1], bounds[bisect_left(bounds, block.src_end)]
        if start == end and text:
            # An insertion between two words belongs to the one before it, where there is one.
            start, end = (bounds[bisect_left(bounds, start) - 1], end) if start else (0, bounds[1])
        if not spans or start > spans[-1][1]:
            spans.append([start, end, block.dest_start - (block.src_start - start), 0])
        spans[-1][1] = end = max(end, spans[-1][1])
        spans[-1][3] = block.dest_end + end - block.src_end
    return [Edit(start, end, changed[first:last]) for start, end, first, last in spans]
