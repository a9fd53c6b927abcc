"""Where a run keeps its stages until it ends, and where runs share finished ones."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from jnlu import cache
from jnlu.errors import ResumeError, SetupError
from jnlu.files import PARTIAL, atomic, link, read_json, write_json
from jnlu.folders import FORMAT, check_format
from jnlu.model.network import Network
from jnlu.ranks import Ranks
from jnlu.terminal import say
from jnlu.training.session import Event


@dataclass(frozen=True)
class StageRecord:
    #: Names all that led to these weights.
    key: str
    steps: int
    kept_epoch: int
    seconds: float
    events: list[Event]
    #: Dev scores by task, with the kept weights.
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    cached: bool = False


class Checkpoints:
    """`stage-N.json` is written last, so where it exists, the stage is whole."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.step_file = folder / "step.pt"

    def weights_file(self, number: int) -> Path:
        return self.folder / f"stage-{number}.safetensors"

    def finished(self) -> list[StageRecord]:
        records: list[StageRecord] = []
        while (path := self.folder / f"stage-{len(records) + 1}.json").is_file():
            records.append(StageRecord(**check_format(read_json(path), path)["stage"]))
        return records

    def load_weights(self, number: int, network: Network) -> None:
        try:
            network.restore(load_file(self.weights_file(number)))
        except (OSError, SafetensorError, KeyError) as error:
            raise ResumeError(f"{self.weights_file(number)} is missing or damaged") from error

    def save_weights(self, number: int, network: Network, record: StageRecord, about: dict[str, str]) -> None:
        """`about` is what `jnlu cache list` shows."""
        weights = {name: tensor.contiguous() for name, tensor in network.weights().items()}
        with atomic(self.weights_file(number)) as temporary:
            try:
                save_file(weights, temporary, about | {"stage": json.dumps(asdict(record))})
            except SafetensorError as error:
                raise OSError(str(error)) from error

    def commit(self, number: int, record: StageRecord) -> None:
        write_json(self.folder / f"stage-{number}.json", {"format": FORMAT, "stage": asdict(record)})
        for stale in (self.step_file, self.weights_file(number - 1), *self.folder.glob(f".*{PARTIAL}")):
            stale.unlink(missing_ok=True)

    def save_step(self, number: int, state: dict[str, Any]) -> None:
        with atomic(self.step_file) as temporary, temporary.open("wb") as file:
            try:
                torch.save({"format": FORMAT, "stage": number, **state}, file)
            except RuntimeError as error:
                # torch's zip writer hides a full disk behind an error of its own.
                raise error.__context__ or error from None

    def load_step(self, number: int) -> dict[str, Any] | None:
        if not self.step_file.is_file():
            return None
        try:
            state = torch.load(self.step_file, map_location="cpu", weights_only=True)
        except Exception as error:
            raise ResumeError(f"{self.step_file} is damaged. Delete it to repeat the stage from its start") from error
        return state if check_format(state, self.step_file)["stage"] == number else None


class StageCache:
    """An entry is one file: a stage's weights, with its record as their metadata."""

    def __init__(self, settings: cache.CacheSettings) -> None:
        self.settings = settings

    def _file(self, key: str) -> Path:
        return cache.cache_root() / "stages" / f"{key}.safetensors"

    @contextmanager
    def claim(self, key: str) -> Iterator[None]:
        """Of runs that reach the same stage together, one trains it while the others wait."""
        with cache.locked(cache.cache_root() / "locks" / key, "another run that is training the same stage"):
            yield

    def fetch(self, key: str, target: Path) -> StageRecord | None:
        try:
            # Linked first, so that an eviction can't take the weights away half-way.
            link(self._file(key), target)
            with safe_open(target, "pt") as file:
                record = json.loads(file.metadata()["stage"])
        except (SetupError, SafetensorError):
            return None
        cache.mark_used(self._file(key))
        return StageRecord(**record | {"cached": True})

    def add(self, key: str, weights: Path) -> None:
        try:
            link(weights, self._file(key))
        except SetupError as error:
            say(f"The stage isn't cached. {error}")
        cache.trim(self.settings.max_gb)


@dataclass(frozen=True)
class Readings:
    """What a model made of some rows, kept after the model is gone: for this run's resumes, and for other runs."""

    folder: Path
    ranks: Ranks
    shared: bool

    def get(self, key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """`key` names the model and the rows. All ranks take part in `compute`."""
        own, cached = self.folder / f"reading-{key}.npy", cache.cache_root() / "stages" / f"{key}.npy"
        with ExitStack() as stack:
            if self.shared:
                lock = cache.locked(cache.cache_root() / "locks" / key, "another run that is scoring the same rows")
                self.ranks.on_main(lambda: stack.enter_context(lock))
            found = self.ranks.on_main(lambda: self._read(own, cached))
            if found is None:
                found = compute()
                self.ranks.on_main(lambda: self._write(found, own, cached))
        return found

    def _read(self, own: Path, cached: Path) -> np.ndarray | None:
        with suppress(SetupError, OSError, ValueError, EOFError):
            if self.shared and not own.exists():
                link(cached, own)
                cache.mark_used(cached)
            return np.load(own)
        return None

    def _write(self, values: np.ndarray, own: Path, cached: Path) -> None:
        with atomic(own) as temporary, temporary.open("wb") as file:
            np.save(file, values)
        if self.shared:
            with suppress(SetupError):
                link(own, cached)
