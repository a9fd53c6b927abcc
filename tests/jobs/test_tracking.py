"""Real offline W&B runs, read back with W&B's own reader."""

import json
import signal

import pytest

import jnlu
from jnlu.errors import Interrupted, TrainingError
from tests.jobs.test_resume import before_step
from tests.support import finish, start_command


@pytest.fixture(autouse=True)
def own_service():
    yield
    import wandb

    # It keeps the environment that it first saw.
    wandb.teardown()


def read_back(folder, *words):
    (log,) = (folder / "wandb").glob("offline-run-*")
    return json.loads(finish(start_command("wandb", "leet", *words, log))[0])


def test_a_multirun_with_a_failing_a_resumed_and_a_cached_job(lab, monkeypatch):
    words = ["logger=wandb", "curriculum=jsts_first", "curriculum.stages.1.lr=1e-3,1e30,2e-3", "cache.stages=true"]
    before_step(monkeypatch, 2, 6, lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(Interrupted):
        lab.sweep(*words, "trainer.log_every=2", "hydra.sweep.dir=比較")
    resumed, failed, cached = sorted((lab.folder / "比較").glob("00*"))
    before = read_back(resumed, "summary")
    with pytest.raises(TrainingError):
        jnlu.sweep(["resume=比較"])
    runs = [read_back(folder, "summary") for folder in (resumed, failed, cached)]
    print(
        json.dumps(runs[0], ensure_ascii=False)[:3500],
        json.dumps(read_back(resumed, "history", "--keys", "stage,dev/jsts/loss"))[:900],
    )
    assert 0
