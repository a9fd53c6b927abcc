"""Texts and pairs to the ids that the model's own tokeniser would give."""

from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import numpy as np

from jnlu.cache import cache_root, code_digest, mark_used
from jnlu.errors import SetupError
from jnlu.files import atomic, digest, sha256
from jnlu.text.mecab import MecabSplitter
from jnlu.text.settings import TokenizerSettings
from jnlu.text.stock import StockSplitter, load_stock
from jnlu.text.tokens import Tokens, spans

# Rows tokenised at a time, which bounds the memory of Python's lists.
CHUNK = 4096
# Less text than this is tokenised sooner than it is read from the cache.
MIN_CACHED_CHARACTERS = 20_000


class Tokenizer:
    def __init__(self, folder: Path, settings: TokenizerSettings, cache: bool = True) -> None:
        self.cache = cache
        self.stock = load_stock(folder, settings)
        fast = MecabSplitter.suits(self.stock) and not settings.segmenter
        self.splitter = MecabSplitter(self.stock) if fast else StockSplitter(self.stock, settings)
        self._templates = {count: self._template(count) for count in (1, 2)}
        self._control_ids = [i for i in self.stock.all_special_ids if i != self.stock.unk_token_id]
        files = sorted(path for path in folder.iterdir() if path.suffix in (".json", ".txt", ".model"))
        self._identity = digest(
            [sha256(path) for path in files],
            [settings.dictionary, settings.segmenter, version("transformers"), version("tokenizers"), code_digest()],
        )

    def offsets(self, text: str) -> list[tuple[int, int]]:
        """For each token of the text, without special tokens, its span in the raw text."""
        return self.splitter.offsets(text)

    def encode(self, columns: Sequence[Sequence[str]], max_length: int) -> tuple[Tokens, np.ndarray]:
        """The tokens of one column of texts, or of two as pairs, and which rows were truncated."""
        chunks = [[column[start : start + CHUNK] for column in columns] for start in range(0, len(columns[0]), CHUNK)]
        parts = zip(*(self._cached(chunk, max_length) for chunk in chunks), strict=True)
        ids, lengths, segments, truncated = map(np.concatenate, parts)
        return Tokens(ids, lengths, segments), truncated

    def _cached(self, columns: list[Sequence[str]], max_length: int) -> list[np.ndarray]:
        if not self.cache or sum(map(len, chain(*columns))) < MIN_CACHED_CHARACTERS:
            return self._encode(columns, max_length)
        path = cache_root() / "tokens" / f"{digest(self._identity, columns, max_length)}.npz"
        # Absent or damaged, an entry is made again.
        with suppress(Exception), path.open("rb") as stored:
            arrays = list(np.load(stored).values())
            mark_used(path)
            return arrays
        arrays = self._encode(columns, max_length)
        with suppress(SetupError), atomic(path) as temporary, temporary.open("wb") as file:
            np.savez(file, *arrays)
        return arrays

    def _template(self, count: int) -> tuple[list[list[int]], list[int]]:
        """The special tokens before, between and after `count` texts, and the segment of each of those parts."""
        probe = self.stock(*["a"] * count, return_special_tokens_mask=True, return_token_type_ids=True)
        text = np.flatnonzero(np.array(probe["special_tokens_mask"]) == 0).reshape(count, -1)
        edges = [0, *np.stack([text[:, 0], text[:, -1] + 1], axis=1).ravel().tolist(), len(probe["input_ids"])]
        specials = [probe["input_ids"][start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
        return specials, [(*probe["token_type_ids"], 0)[start] for start in edges[:-1]]

    def _encode(self, columns: list[Sequence[str]], max_length: int) -> list[np.ndarray]:
        specials, segments = self._templates[len(columns)]
        # Sentences recur in pair tasks, so each is cut once.
        numbers = {text: number for number, text in enumerate(dict.fromkeys(chain(*columns)), len(specials))}
        pieces = specials + self.splitter.ids(list(numbers))
        sizes = np.array([len(piece) for piece in pieces])
        pool = np.fromiter(chain.from_iterable(pieces), np.int32, sizes.sum())
        special_count = sizes[: len(specials)].sum()
        # SentencePiece finds a literal "<s>" in its vocabulary, even when told that it is text.
        text_ids = pool[special_count:]
        text_ids[np.isin(text_ids, self._control_ids)] = self.stock.unk_token_id or 0

        # Each row is a few parts of the pool: special tokens, a text, special tokens, and so on.
        parts = np.empty((len(columns[0]), len(segments)), dtype=np.int64)
        parts[:, ::2] = np.arange(len(specials))
        parts[:, 1::2] = np.transpose([[numbers[text] for text in column] for column in columns])
        lengths = sizes[parts]
        truncated = lengths.sum(1) > max_length
        lengths[:, 1::2] = self._shorten(lengths[:, 1::2], max_length - special_count)
        ids = pool[spans((np.cumsum(sizes) - sizes)[parts].ravel(), lengths.ravel())]
        segment_ids = np.repeat(np.tile(segments, len(parts)), lengths.ravel()).astype(np.int8)
        return [ids, lengths.sum(1), segment_ids, truncated]

    def _shorten(self, lengths: np.ndarray, room: int) -> np.ndarray:
        """transformers' `longest_first`."""
        if lengths.shape[1] == 1:
            return np.minimum(lengths, room)
        first, second = lengths.T
        # Of an odd number, Python's tokenisers give the last token to the first text, and Rust's to the longer.
        odd_to_first = first > second if self.stock.is_fast else True
        kept = np.minimum(first, np.maximum(room - second, (room + odd_to_first) // 2))
        return np.stack([kept, np.minimum(second, room - kept)], axis=1)
