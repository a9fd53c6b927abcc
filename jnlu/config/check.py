"""From a composed tree to typed settings, or to one line that says what is wrong."""

import re
from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import ValidationError

from jnlu.errors import ConfigError, nearest, suggest
from jnlu.settings import Settings
from jnlu.training.settings import RunSettings

S = TypeVar("S", bound=Settings)
GROUPS = (
    "model",
    "task",
    "trainer",
    "curriculum",
    "sampler",
    "balance",
    "logger",
    "search",
    "experiments",
    "hydra/launcher",
)


def check(schema: type[S], tree: Any, prefix: str = "") -> S:
    try:
        return schema.model_validate(tree)
    except ValidationError as error:
        problems: list[Any] = error.errors()
        # A misspelt key is also a missing one, and the more useful to hear of.
        problems.sort(key=lambda problem: problem["type"] != "unknown_key")
        raise ConfigError(_describe(problems, tree, prefix)) from None


def _describe(problems: list[Any], tree: Any, prefix: str) -> str:
    problem = problems[0]
    key = ".".join(filter(None, [prefix, *_path(problem, tree)]))
    if problem["type"] == "unknown_key":
        return _unknown_key(key, str(problem["ctx"]["key"]), problem["ctx"]["known"])
    if problem["type"] == "missing":
        return f"{key}.{problem['loc'][-1]} must be set".lstrip(".")
    # A value that may have one of several types has a problem for each.
    alike = [other for other in problems if list(_path(other, tree)) == list(_path(problem, tree))]
    reasons = (re.sub(r"^(Value error, |Input |String )", "", other["msg"]) for other in alike)
    reason, value = ", or ".join(dict.fromkeys(reasons)), problem["input"]
    if problem["type"] == "literal_error" and (match := nearest(str(value), re.findall("'(.*?)'", reason))):
        reason += f". Did you mean '{match}'?"
    if isinstance(value, dict):
        return f"{key}: {reason}" if key else reason
    return f"{key}={'null' if value is None else value}: {reason}"


def _path(problem: Any, tree: Any) -> Iterator[str]:
    """The user's keys. pydantic adds the names of a union's members after them."""
    for part in problem["loc"]:
        if not (isinstance(tree, dict) and part in tree) and not (isinstance(tree, list) and isinstance(part, int)):
            return
        tree = tree[part]
        yield str(part)


def _unknown_key(section: str, name: str, known: list[str]) -> str:
    dotted = f"{section}.{name}".lstrip(".")
    if section == "hydra.launcher" and known == ["name"]:
        return f"{dotted} needs a launcher that has it: hydra/launcher=local or hydra/launcher=slurm"
    if not section:
        known = list(dict.fromkeys([*known, *GROUPS, "orderings", "resume", "dry_run", "skip_missing"]))
    match = nearest(name, known, cutoff=0.75) or next((key for key in known if key.endswith(f"_{name}")), None)
    if match:
        return f"Unknown setting '{dotted}'. Did you mean '{f'{section}.{match}'.lstrip('.')}'?"
    # The right name in the wrong section, as in `lr=` or `trainer.batch_size=`.
    usual = "lr" if name == "learning_rate" else name
    elsewhere = [key for key in all_keys(RunSettings) if key.endswith((f".{usual}", f".max_{usual}"))]
    return f"Unknown setting '{dotted}'. " + (f"Did you mean '{elsewhere[0]}'?" if elsewhere else suggest(name, known))


def all_keys(schema: type[Settings], prefix: str = "") -> Iterator[str]:
    for name, field in schema.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
            yield from all_keys(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name
