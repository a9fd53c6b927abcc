"""Tokens and finished stages, kept under a name for their content. Deleting any of it only costs time."""

import argparse
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from jnlu.errors import SetupError
from jnlu.files import PARTIAL, digest, link, sha256
from jnlu.settings import NonNegative, Settings
from jnlu.terminal import command, say, show_table

# No writer takes this long, so an older partial file was left by a killed process.
ABANDONED_SECONDS = 3600


class CacheSettings(Settings):
    stages: bool = True
    max_gb: NonNegative = 20


def cache_root() -> Path:
    return Path(os.environ.get("JNLU_CACHE") or platformdirs.user_cache_dir("jnlu")).expanduser()


@cache
def code_digest() -> str:
    """Changes with jnlu's source, so that nothing cached outlives the code that made it."""
    return digest([sha256(path) for path in sorted(Path(__file__).parent.rglob("*.py"))])


@contextmanager
def locked(path: Path, waiting_for: str) -> Iterator[None]:
    """Holds a lock that ends with its process, however that ends."""
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for {waiting_for}.")
        lock.acquire(poll_interval=0.2)
    except OSError as error:
        raise SetupError(f"Can't write in {path.parent}: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()


@dataclass(frozen=True)
class Shared:
    """A file that one run makes, and that others take in place of making it too."""

    name: str

    @property
    def path(self) -> Path:
        return cache_root() / "stages" / self.name

    def claim(self, work: str) -> AbstractContextManager[None]:
        """Of runs that need it at the same time, one makes it while the others wait."""
        return locked(cache_root() / "locks" / self.path.stem, f"another run that is {work}")

    def fetch(self, target: Path) -> bool:
        """As a link, so that an eviction can't take it away half-way."""
        try:
            link(self.path, target)
        except SetupError:
            return False
        mark_used(self.path)
        return True

    def add(self, source: Path) -> None:
        try:
            link(source, self.path)
        except SetupError as error:
            say(f"The result isn't cached. {error}")


@dataclass(frozen=True)
class Entry:
    path: Path
    size: int
    used: float


def entries() -> list[Entry]:
    """What the cache holds, the most recently used first."""
    found = []
    for part in ("tokens", "stages"):
        for path in (cache_root() / part).glob("*"):
            # Another run may evict it at any moment.
            with suppress(FileNotFoundError):
                status = path.stat()
                if path.suffix != PARTIAL or time.time() - status.st_mtime > ABANDONED_SECONDS:
                    found.append(Entry(path, status.st_size, status.st_mtime))
    return sorted(found, key=lambda entry: -entry.used)


def mark_used(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)


def trim(max_gb: float) -> None:
    """Evicts the least recently used entries."""
    total = 0
    for entry in entries():
        total += entry.size
        if total > max_gb * 1e9 or entry.path.suffix == PARTIAL:
            entry.path.unlink(missing_ok=True)


@command()
def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("jnlu cache", description="Cached stages and tokens. Downloads aren't touched.")
    parser.add_argument("action", choices=["list", "clear"])
    action = parser.parse_args(arguments).action
    found = entries()
    if action == "clear":
        trim(0)
    else:
        stages = [entry for entry in found if entry.path.suffix == ".safetensors"]
        show_table(["stage", "plan", "model", "seed", "MB", "last used"], filter(None, map(_describe, stages)))
    size = sum(entry.size for entry in found) / 1e9
    say(f"{'Removed ' * (action == 'clear')}{len(found):,} entries, {size:.2f} GB, in {cache_root()}")


def _describe(stage: Entry) -> list[object] | None:
    from safetensors import SafetensorError, safe_open

    with suppress(OSError, SafetensorError), safe_open(stage.path, "numpy") as file:
        about = file.metadata()
        used = time.strftime("%Y-%m-%d %H:%M", time.localtime(stage.used))
        return [stage.path.stem[:8], about["plan"], about["model"], about["seed"], stage.size // 10**6, used]
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
