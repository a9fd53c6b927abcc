from collections import Counter

import numpy as np
import pytest

from jnlu.training.batches import Batches
from jnlu.training.stage import Stage
from jnlu.training.stage_settings import SamplerSettings


def draw(sampler, epochs=1, rows=None, seed=0):
    stage = Stage(rows or {"large": 900, "small": 100}, epochs, 10, sampler=sampler, seed=seed)
    batches = Batches(stage)
    return [(task, own[0]) for step in range(stage.steps) for task, own in batches[step].items()]


@pytest.mark.parametrize(
    ("sampler", "small"),
    [({"name": "proportional"}, 10), ({"name": "uniform"}, 50), ({"name": "temperature", "temperature": 2}, 25)],
)
def test_an_epoch_has_all_batches_in_the_samplers_shares(sampler, small):
    assert Counter(task for task, _ in draw(SamplerSettings(**sampler))) == {"large": 100 - small, "small": small}


@pytest.mark.parametrize("seed", range(10))
def test_proportional_gives_each_row_once_an_epoch(seed):
    sizes = {"a": 73, "b": 5, "c": 1201}
    drawn = draw(SamplerSettings(), epochs=2, rows=sizes, seed=seed)
    epochs = drawn[: len(drawn) // 2], drawn[len(drawn) // 2 :]
    for task, size in sizes.items():
        first, second = (np.concatenate([rows for name, rows in epoch if name == task]).tolist() for epoch in epochs)
        assert sorted(first) == sorted(second) == list(range(size))
    assert first != second


def test_no_row_repeats_before_all_are_seen():
    drawn = draw(SamplerSettings(name="uniform"), epochs=3)
    counts = Counter(row for task, rows in drawn if task == "large" for row in rows)
    assert (len(counts), set(counts.values())) == (900, {1, 2})
