"""MeCab + WordPiece with `BertJapaneseTokenizer`'s ids, several times faster, and with offsets."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

from jnlu.text.normalize import nfkc, origins

# Far above the vocabulary of any corpus of real words; it keeps memory flat on endless noise.
MAX_WORDS = 500_000


class _WordIds(dict[str, list[int]]):
    """Each word is cut once. After that it costs a look-up, which `map` runs without Python in the loop."""

    def __init__(self, cut: Callable[[str], list[int]]) -> None:
        self.cut = cut

    def __missing__(self, word: str) -> list[int]:
        if len(self) >= MAX_WORDS:
            self.clear()
        ids = self[word] = self.cut(word)
        return ids


class MecabSplitter:
    def __init__(self, stock: Any) -> None:
        from transformers.models.bert_japanese.tokenization_bert_japanese import MecabTokenizer

        self.stock = stock
        options = dict(stock.mecab_kwargs or {})
        # One string of words between spaces, in place of a Python object for each word.
        options["mecab_option"] = f"{options.get('mecab_option') or ''} -Owakati"
        self.parse = MecabTokenizer(**options).mecab.parse
        pieces = stock.subword_tokenizer.tokenize
        self.word_ids = _WordIds(lambda word: [stock.vocab[piece] for piece in pieces(word)])

    @staticmethod
    def suits(stock: Any) -> bool:
        return (
            getattr(stock, "word_tokenizer_type", None) == "mecab"
            and stock.subword_tokenizer_type == "wordpiece"
            and stock.word_tokenizer.normalize_text
            and not stock.do_lower_case
            and len(stock) == stock.vocab_size
        )

    def _words(self, normalised: str) -> list[str]:
        # MeCab would take a NUL for the end of the text.
        return self.parse(normalised.replace("\0", " ")).split()

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        look_up = self.word_ids.__getitem__
        return [list(chain.from_iterable(map(look_up, self._words(nfkc(text))))) for text in texts]

    def offsets(self, text: str) -> list[tuple[int, int]]:
        normalised, origin = nfkc(text), origins(text)
        result = []
        start = 0
        for word in self._words(normalised):
            # Only the spaces that MeCab dropped lie before the word, so this never searches far.
            start = normalised.index(word, start)
            ids = self.word_ids[word]
            # A later piece carries "##". The first has the rest of the word, or all of it if it is [UNK].
            later = [len(self.stock.ids_to_tokens[piece]) - 2 for piece in ids[1:]]
            for size in (len(word) - sum(later), *later):
                result.append((origin[start][0], origin[start + size - 1][1]))
                start += size
        return result
