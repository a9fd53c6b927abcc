"""jnlu's method: find the wrong words, choose among the words that are read alike, and read the result again.

One pass gives each token a score for being wrong, and each homophone a score from the logits of its tokens, however
many it has. A second pass over each proposed sentence tells whether the place looks right now.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from jnlu.errors import SetupError
from jnlu.tasks.asking import Ask
from jnlu.tasks.correction.method import ALTERNATIVES, Method, Suggestion, suggestion
from jnlu.tasks.kind import Answer, Rows
from jnlu.tasks.tensors import beside, cross_entropy, grouped
from jnlu.text.edits import Edit, apply_edits, edits_between
from jnlu.text.examples import Examples
from jnlu.text.homophones import KANJI
from jnlu.text.words import placed

if TYPE_CHECKING:
    from torch import Tensor

# A wrong conversion often isn't a word, and MeCab cuts it into several.
LONGEST_SITE = 3
# A token with a lower score counts as right.
SURELY_RIGHT = -5
# Second passes for one sentence.
MOST_PROPOSALS = 12


class Site(NamedTuple):
    start: int
    end: int
    #: What may stand there in its place, the commonest first.
    words: list[str]


class Proposal(NamedTuple):
    edit: Edit
    #: Against leaving the text as it is.
    odds: float


class ByReading(Method):
    wrong_weight = 3
    false_alarms: ClassVar[float | None] = 0.01

    @cached_property
    def _ids(self) -> dict[str, np.ndarray]:
        """The tokens of each word that the model can spell."""
        stock, lists = self.tokenizer.stock, (*self.state["homophones"].values(), *self.state["seen"].values())
        words = sorted({word for own in lists for word in own})
        found = self.tokenizer.bare_ids(words)
        return {w: np.array(ids) for w, ids in zip(words, found, strict=True) if ids and stock.unk_token_id not in ids}

    @cached_property
    def _columns(self) -> dict[str, np.ndarray]:
        ends = np.cumsum([len(ids) for ids in self._ids.values()])
        columns = self.columns(np.concatenate([np.empty(0, int), *self._ids.values()]))
        return dict(zip(self._ids, np.split(columns, ends), strict=False))

    @cached_property
    def _signs(self) -> list[int]:
        """The stock head has no output for "wrong". The gap between two tokens that are never an answer serves."""
        stock = self.tokenizer.stock
        if stock.mask_token_id is None or stock.pad_token_id is None:
            raise SetupError(f"{self.task.name} is correction, but this model's tokeniser has no mask token")
        return [stock.mask_token_id, stock.pad_token_id]

    @cached_property
    def _sign_columns(self) -> list[int]:
        return self.columns(np.array(self._signs)).tolist()

    @cached_property
    def _readings(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for reading, surfaces in self.state["homophones"].items():
            for surface in surfaces:
                found[surface].append(reading)
        return dict(found)

    def vocabulary(self, rows: Rows) -> list[int]:
        return np.unique(np.concatenate([self._signs, *self._ids.values()])).tolist()

    def sites(self, text: str) -> Iterator[Site]:
        words = placed(text)
        for first, (start, _) in enumerate(words):
            for last in range(first, min(first + LONGEST_SITE, len(words))):
                own = [word for _, word in words[first : last + 1]]
                old = text[start : words[last][0] + len(own[-1].surface)]
                # MeCab reads a wrong word by a context that doesn't fit it, so its other readings count too.
                readings = ["".join(word.reading or "?" for word in own), *self._readings.get(old, ())]
                alike = [w for r in readings for w in self.state["homophones"].get(r, ()) if KANJI.search(old)]
                known = dict.fromkeys([*self.state["seen"].get(old, ()), *alike])
                others = [word for word in known if word != old and word in self._ids]
                if others and old == "".join(word.surface for word in own):
                    yield Site(start, start + len(old), others)

    def _terms(self, tokens: np.ndarray, words: list[str]) -> tuple[np.ndarray, ...]:
        """A word's score is a weighted sum of logits. For each term: its word, token, column and weight."""
        terms = []
        for number, columns in enumerate(map(self._columns.__getitem__, words)):
            # The shorter of the old and the new word is stretched over the longer.
            count = max(len(tokens), len(columns))
            for n in range(count):
                place, column = tokens[n * len(tokens) // count], columns[n * len(columns) // count]
                terms.append((number, place, column, len(tokens) / count))
        return tuple(map(np.array, zip(*terms, strict=True)))

    def add_targets(self, examples: Examples, texts: list[str], corrected: list[str]) -> Examples:
        wrong, choices = np.zeros(len(examples.tokens.ids), dtype=bool), np.empty(len(examples), dtype=object)
        beyond = np.zeros(len(examples), dtype=bool)
        each = zip(
            texts, corrected, examples.each_row(wrong), examples.each_row(examples.by_token["offsets"]), strict=True
        )
        for row, (text, right, marks, offsets) in enumerate(each):
            edits, choices[row] = edits_between(text, right), []
            sites = {site[:2]: site.words for site in self.sites(text)} if edits else {}
            for start, end, new in edits:
                tokens, words = _tokens_in(offsets, start, end), sites.get((start, end), [])
                marks[tokens] = True
                if new in words and len(tokens):
                    choices[row].append((tokens.tolist(), words, words.index(new)))
                else:
                    beyond[row] = True
        return examples.adding({"choices": choices, "unalignable": beyond}, {"wrong": wrong})

    def losses(self, logits: Tensor, examples: Examples) -> Tensor:
        from torch.nn import functional

        wrong, is_text = examples.by_token["wrong"], examples.by_token["offsets"][:, 0] >= 0
        signs = logits[:, self._sign_columns]
        weights = beside(logits, is_text * np.where(wrong, self.weight, 1.0))
        found = functional.binary_cross_entropy_with_logits(
            signs[:, 0] - signs[:, 1], beside(logits, wrong.astype(float)), weights, reduction="none"
        )
        losses = grouped(found, examples.sizes).sum(1)
        choices: list[Any] = [(row, *choice) for row, own in enumerate(examples.by_row["choices"]) for choice in own]
        if not choices:
            return losses
        rows, _, lists, right = zip(*choices, strict=True)
        counts = np.array([len(words) for words in lists])
        each = [self._terms(examples.tokens.starts[row] + np.array(own), words) for row, own, words, _ in choices]
        words = np.concatenate(
            [terms[0] + first for terms, first in zip(each, np.cumsum(counts) - counts, strict=True)]
        )
        tokens, columns, shares = (beside(logits, np.concatenate([terms[n] for terms in each])) for n in (1, 2, 3))
        scores = logits.new_zeros(counts.sum()).index_add(0, beside(logits, words), logits[tokens, columns] * shares)
        chosen = cross_entropy(grouped(scores, counts, -np.inf), np.array(right))
        return losses.index_add(0, beside(logits, np.array(rows)), chosen * self.weight)

    def read(self, logits: np.ndarray, ids: np.ndarray, offsets: np.ndarray, text: str) -> Answer:
        # Less what the weight on wrong tokens has added.
        wrongness = np.subtract(*logits[:, self._sign_columns].T.astype(float)) - np.log(self.weight)
        wrongness[offsets[:, 0] < 0] = -np.inf
        proposals = []
        # Most sentences end here, without a look at their words.
        for start, end, words in self.sites(text) if wrongness.max() > -2 else ():
            tokens = _tokens_in(offsets, start, end)
            if len(tokens) and (score := wrongness[tokens].mean()) > -2:
                word, token, column, weight = self._terms(tokens, words)
                odds = softmax(np.bincount(word, logits[token, column] * weight)) * np.exp(min(score, 30))
                best = np.argsort(-odds, kind="stable")[: 1 + ALTERNATIVES]
                proposals += [Proposal(Edit(start, end, words[n]), float(odds[n])) for n in best]
        doubted = wrongness > SURELY_RIGHT
        return {"proposals": _best_first(proposals), "doubts": (offsets[doubted], wrongness[doubted])}

    def suggest(self, texts: list[str], readings: list[Answer], ask: Ask) -> list[list[Suggestion]]:
        proposals: list[list[Proposal]] = [own["proposals"] for own in readings]
        if self.task.correction.verify:
            proposals = [own[:MOST_PROPOSALS] for own in proposals]
            tried = [apply_edits(text, [one.edit]) for text, own in zip(texts, proposals, strict=True) for one in own]
            again = iter(ask([{"text": text} for text in tried]))
            proposals = [[_verified(one, *next(again)["doubts"]) for one in own] for own in proposals]
        return [sorted(_winners(*own), key=lambda one: one["start"]) for own in zip(texts, proposals, strict=True)]


class Commonest(ByReading):
    """A baseline that ignores the model: each word becomes the commonest one of its reading."""

    false_alarms = None

    def suggest(self, texts: list[str], readings: list[Answer], ask: Ask) -> list[list[Suggestion]]:
        return [list(self._swaps(text)) for text in texts]

    def _swaps(self, text: str) -> Iterator[Suggestion]:
        for start, word in placed(text):
            alike = self.state["homophones"].get(word.reading, ())
            if word.surface in alike[1:]:
                yield suggestion(text, start, start + len(word.surface), [(alike[0], 1.0)])


def _tokens_in(offsets: np.ndarray, start: int, end: int) -> np.ndarray:
    return np.flatnonzero((offsets[:, 0] < end) & (offsets[:, 1] > start))


def _best_first(proposals: list[Proposal]) -> list[Proposal]:
    return sorted(proposals, key=lambda proposal: -proposal.odds)


def _verified(proposal: Proposal, offsets: np.ndarray, wrongness: np.ndarray) -> Proposal:
    """The neighbours count, since a proposal may have mended only half of a word."""
    start, _, new = proposal.edit
    left = wrongness[_tokens_in(offsets, start - 1, start + len(new) + 1)].max(initial=SURELY_RIGHT)
    return proposal._replace(odds=proposal.odds * float(expit(-left)))


def _winners(text: str, proposals: list[Proposal]) -> Iterator[Suggestion]:
    """Proposals that overlap are rivals, of each other and of the text as it is."""
    proposals = _best_first(proposals)
    while proposals:
        start, end, _ = proposals[0].edit
        rivals = [one for one in proposals if one.edit.start < end and one.edit.end > start]
        proposals = [one for one in proposals if one not in rivals]
        # A word and a longer site can propose the same sentence.
        odds: dict[str, float] = defaultdict(float)
        for one in rivals:
            changed = apply_edits(text, [one.edit])
            if changed.startswith(text[:start]) and changed[start:].endswith(text[end:]):
                odds[changed[start : len(changed) - len(text[end:])]] += one.odds
        total = 1 + sum(one.odds for one in rivals)
        yield suggestion(
            text, start, end, sorted(((new, own / total) for new, own in odds.items()), key=lambda x: -x[1])
        )
