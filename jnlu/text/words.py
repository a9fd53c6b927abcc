"""Words and spans of raw text."""

from functools import cache
from typing import Any, NamedTuple


class Word(NamedTuple):
    #: What stands between it and the word before.
    space: str
    surface: str
    #: UniDic's part of speech, in two levels.
    part: tuple[str, str]
    lemma: str


@cache
def _tagger() -> Any:
    import fugashi
    import unidic_lite

    # By its path, since an empty `unidic` package would hide it.
    return fugashi.GenericTagger(f'-d "{unidic_lite.DICDIR}" -r "{unidic_lite.DICDIR}/mecabrc" -Owakati')


def words(text: str) -> list[str]:
    """MeCab's, without the spaces between them."""
    return _tagger().parse(text.replace("\0", " ")).split()


def analyse(text: str) -> list[Word]:
    # A word that the dictionary lacks has no lemma.
    return [
        Word(node.white_space, node.surface, node.feature[:2], (*node.feature[7:8], node.surface)[0])
        for node in _tagger()(text.replace("\0", " "))
    ]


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
