"""A plan made ready to train: its tokens, its network and its processes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from jnlu.errors import ConfigError
from jnlu.model.hardware import Hardware, set_deterministic
from jnlu.model.network import Network
from jnlu.model.pretrained import Pretrained
from jnlu.ranks import Ranks
from jnlu.text.examples import Examples
from jnlu.training.plan import Plan

#: One line of a run's history.
Event = dict[str, Any]
Observer = Callable[[Event], None]


@dataclass
class Session:
    plan: Plan
    network: Network
    #: By task and split.
    examples: dict[str, dict[str, Examples]]
    ranks: Ranks = field(default_factory=Ranks)
    observers: Sequence[Observer] = ()
    #: The steps of the stages that are finished.
    steps_before: int = 0

    @staticmethod
    def start(plan: Plan, pretrained: Pretrained, ranks: Ranks, observers: Sequence[Observer] = ()) -> Session:
        trainer = plan.settings.trainer
        set_deterministic(trainer.deterministic)
        hardware = Hardware.choose(trainer.accelerator, trainer.precision, ranks.local)
        network = Network(pretrained, hardware, plan.settings.data.max_tokens)
        examples = {
            name: {split: task.kind.encode(rows.rows, pretrained.tokenizer) for split, rows in task.splits.items()}
            for name, task in plan.tasks.items()
        }
        limit = pretrained.max_length
        for name, splits in examples.items():
            longest = max(split.tokens.lengths.max() for split in splits.values())
            if limit and longest > limit:
                raise ConfigError(
                    f"{name} has rows of {longest} tokens, too long for this model. Set tasks.{name}.max_length={limit}"
                )
        return Session(plan, network, examples, ranks, observers)

    def publish(self, *events: Event) -> None:
        """An observer that raises, as a search's pruner does, stops every rank."""
        self.ranks.on_main(lambda: [observe(event) for event in events for observe in self.observers])

    def replay(self, *events: Event) -> None:
        """Publishes what a checkpoint or the cache recorded earlier."""
        self.publish(*(event | {"replayed": True} for event in events))

    def environment(self) -> dict[str, Any]:
        return self.network.hardware.describe() | {
            "processes": self.ranks.count,
            "forward": "fast" if self.network.fast else "stock",
            "max_tokens": self.network.max_tokens,
        }
