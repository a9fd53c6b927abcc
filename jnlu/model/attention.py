"""Self-attention over packed tokens. Only here are rows padded, and only to the longest of their length group."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from jnlu.model.dropout import keep_mask
from jnlu.model.hardware import to_device

# Padded lengths are multiples of this, which keeps the groups few.
LENGTH_STEP = 16
# Attention scores of one group on a CPU: few enough to stay in its cache.
MAX_SCORES = 1 << 21


class _Move(torch.autograd.Function):
    """Picks rows, where each row that matters is picked once. Its gradient is then a pick too, not a slow scatter."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, there: Tensor, back: Tensor, unused: Tensor | None) -> Tensor:
        ctx.save_for_backward(back, unused)
        return rows.index_select(0, there)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        back, unused = ctx.saved_tensors
        gradient = gradient.index_select(0, back)
        return gradient if unused is None else gradient.index_fill_(0, unused, 0), None, None, None


@dataclass(frozen=True)
class Placement:
    """Where each head of each packed token stands among the padded groups."""

    #: For each group: rows, heads, padded length.
    shapes: list[tuple[int, int, int]]
    #: For each padded place, its (token, head). Padding repeats the row's first token.
    source: Tensor
    #: For each (token, head), its padded place.
    place: Tensor
    padding: Tensor

    @staticmethod
    def of(lengths: np.ndarray, groups: list[tuple[np.ndarray, int]], heads: int, device: torch.device) -> Placement:
        starts = np.cumsum(lengths) - lengths
        sources, masks = [], []
        for rows, length in groups:
            mask = np.arange(length) < lengths[rows, None, None]
            token = starts[rows, None, None] + np.arange(length) * mask
            sources.append((token * heads + np.arange(heads)[:, None]).ravel())
            masks.append(mask.repeat(heads, axis=1).ravel())
        source, real = np.concatenate(sources), np.concatenate(masks)
        place = np.empty(real.sum(), dtype=np.int64)
        place[source[real]] = np.flatnonzero(real)
        shapes = [(len(rows), heads, length) for rows, length in groups]
        return Placement(shapes, *(to_device(index, device) for index in (source, place, np.flatnonzero(~real))))

    def pad(self, packed: Tensor) -> list[Tensor]:
        """[tokens, hidden] to one [rows, heads, length, head size] for each group."""
        padded = _Move.apply(packed.view(len(self.place), -1), self.source, self.place, None)
        parts = padded.split([rows * heads * length for rows, heads, length in self.shapes])
        return [part.view(*shape, -1) for part, shape in zip(parts, self.shapes, strict=True)]

    def pack(self, groups: list[Tensor]) -> Tensor:
        _, heads, _, size = groups[0].shape
        padded = torch.cat([group.reshape(-1, size) for group in groups])
        return _Move.apply(padded, self.place, self.source, self.padding).view(-1, heads * size)


@dataclass(frozen=True)
class Layout:
    tokens: Placement
    #: As `tokens`, for a batch of each row's first token alone.
    firsts: Placement
    #: For each group that has padding, [rows, 1, 1, length] to add to its scores: -inf there.
    biases: list[Tensor | None]
    #: Of the matrix products.
    dtype: torch.dtype
    #: Use torch's fused kernels on one group, which suits a GPU: there, launches cost more than padding.
    fused: bool

    @staticmethod
    def of(lengths: np.ndarray, heads: int, device: torch.device, dtype: torch.dtype, fused: bool) -> Layout:
        padded = -(-lengths // LENGTH_STEP) * LENGTH_STEP
        groups = [(np.arange(len(lengths)), int(padded.max()))] if fused else _length_groups(padded, heads)
        biases = [np.where(np.arange(size) < lengths[rows, None, None, None], 0, -np.inf) for rows, size in groups]
        return Layout(
            Placement.of(lengths, groups, heads, device),
            Placement.of(np.ones_like(lengths), [(rows, 1) for rows, _ in groups], heads, device),
            [to_device(bias.astype(np.float32), device).to(dtype) if fused or bias.any() else None for bias in biases],
            dtype,
            fused,
        )


def _length_groups(padded: np.ndarray, heads: int) -> list[tuple[np.ndarray, int]]:
    groups = []
    for length in np.unique(padded).tolist():
        alike = np.flatnonzero(padded == length)
        size = max(1, MAX_SCORES // (heads * length * length))
        groups += [(alike[start : start + size], length) for start in range(0, len(alike), size)]
    return groups


def attend(query: Tensor, key: Tensor, value: Tensor, layout: Layout, queries: Placement, rate: float) -> Tensor:
    kernel = F.scaled_dot_product_attention if layout.fused else _cpu_attention
    groups = zip(queries.pad(query), layout.tokens.pad(key), layout.tokens.pad(value), layout.biases, strict=True)
    return queries.pack([kernel(q, k, v, bias, rate) for q, k, v, bias in groups])


def _cpu_attention(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, rate: float) -> Tensor:
    """Twice as fast as torch's CPU kernel in bf16, and many times with dropout."""
    scores = query * query.shape[-1] ** -0.5 @ key.mT
    weights = (scores if bias is None else scores.add_(bias)).softmax(-1)
    if rate == 0:
        return weights @ value
    mask, scale = keep_mask(weights, rate)
    return (weights * mask @ value).mul_(scale)
