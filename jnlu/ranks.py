"""The processes that train one run together. With one process, everything here is a plain call."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from torch import Tensor, nn

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    count: int = 1
    #: The rank on this node, which picks the device.
    local: int = 0

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        if self.count == 1:
            return [value]
        import torch.distributed as dist

        values: list[Any] = [None] * self.count
        dist.all_gather_object(values, value)
        return values

    def on_main(self, action: Callable[[], T]) -> T:
        """Runs on the first rank alone. All ranks get its result or its exception, so none is left waiting."""
        if self.count == 1:
            return action()
        result, failure = None, None
        try:
            result = action() if self.is_main else None
        except Exception as error:
            failure = error
        result, shared = self.gather((result, failure))[0]
        if shared is not None:
            raise failure or shared
        return result  # type: ignore[return-value]

    def sum(self, tensor: Tensor) -> Tensor:
        if self.count > 1:
            import torch.distributed as dist

            dist.all_reduce(tensor)
        return tensor

    def sum_gradients(self, parameters: Iterable[nn.Parameter]) -> None:
        """All ranks train the same tasks in a step, so the same heads sit it out on each, and nothing hangs."""
        if self.count > 1:
            import torch

            gradients = [p.grad for p in parameters if p.grad is not None]
            total = self.sum(torch.cat([gradient.ravel() for gradient in gradients]))
            for gradient, part in zip(gradients, total.split([g.numel() for g in gradients]), strict=True):
                gradient.copy_(part.view_as(gradient))


ALONE = Ranks()
