"""Words and spans of raw text."""

import csv
from functools import cache, lru_cache
from typing import Any, NamedTuple


class Word(NamedTuple):
    #: What stands between it and the word before.
    space: str
    surface: str
    #: UniDic's part of speech, in two levels.
    part: tuple[str, str]
    lemma: str
    #: In katakana.
    reading: str


@cache
def _tagger() -> Any:
    import fugashi
    import unidic_lite

    # By its path, since an empty `unidic` package would hide it.
    return fugashi.GenericTagger(f'-d "{unidic_lite.DICDIR}" -r "{unidic_lite.DICDIR}/mecabrc" -Owakati')


def words(text: str) -> list[str]:
    """MeCab's, without the spaces between them."""
    return _tagger().parse(text.replace("\0", " ")).split()


def placed(text: str) -> list[tuple[int, Word]]:
    """Each word with its place in the text."""
    found, at = [], 0
    for word in analyse(text):
        found.append((at + len(word.space), word))
        at += len(word.space) + len(word.surface)
    return found


def analyse(text: str) -> list[Word]:
    return [_word(node.white_space, node.surface, node.feature_raw) for node in _tagger()(text.replace("\0", " "))]


@lru_cache(maxsize=1 << 16)
def _word(space: str, surface: str, features: str) -> Word:
    fields = next(csv.reader([features]))
    # A word that the dictionary lacks has only its part of speech.
    lemma, reading = (fields[7], fields[17]) if len(fields) > 17 else (surface, "")
    return Word(space, surface, (fields[0], fields[1]), lemma, reading.strip("*"))


def word_starts(text: str) -> list[int]:
    """Where each of MeCab's words begins, and where the spaces before it do: SentencePiece's tokens begin there."""
    starts, end = [], 0
    for word in words(text):
        starts += [end, text.index(word, end)]
        end = starts[-1] + len(word)
    return starts


def stripped(text: str, start: int, end: int) -> tuple[int, int]:
    """The span without spaces at its ends."""
    start += len(text[start:end]) - len(text[start:end].lstrip())
    return start, start + len(text[start:end].rstrip())
