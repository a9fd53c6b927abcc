"""Token sequences stored end to end, without padding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np


def positions(lengths: np.ndarray) -> np.ndarray:
    """Each item's place in its own sequence: lengths [2, 3] give [0, 1, 0, 1, 2]."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The indices of several slices, one after another."""
    return np.repeat(starts, lengths) + positions(lengths)


@dataclass(frozen=True)
class Tokens:
    ids: np.ndarray
    lengths: np.ndarray
    #: 0 or 1 for each token: which text of a pair it belongs to.
    segments: np.ndarray

    @staticmethod
    def of(sequences: Sequence[Any]) -> Tokens:
        ids = np.concatenate(sequences).astype(np.int32)
        return Tokens(ids, np.array(list(map(len, sequences))), np.zeros(len(ids), np.int8))

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def mask(self) -> np.ndarray:
        """[rows, longest]: where a padded batch has real tokens."""
        return np.arange(self.lengths.max()) < self.lengths[:, None]

    def padded(self, values: np.ndarray, fill: int) -> np.ndarray:
        """One value for each token, laid out as [rows, longest]."""
        mask = self.mask()
        table = np.full(mask.shape, fill, dtype=np.int64)
        table[mask] = values
        return table
