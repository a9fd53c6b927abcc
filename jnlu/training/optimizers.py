"""A stage's optimiser and schedule."""

import math
from collections.abc import Iterable

from torch import nn, optim
from transformers import get_scheduler

from jnlu.training.settings import OptimSettings


def make_optimizer(parameters: Iterable[nn.Parameter], settings: OptimSettings) -> optim.Optimizer:
    parameters = list(parameters)
    groups = [
        {"params": [p for p in parameters if p.ndim > 1], "weight_decay": settings.decay},
        # Biases and norms don't decay, as in BERT's own recipe.
        {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if settings.name == "sgd":
        return optim.SGD(groups, settings.lr, settings.momentum, foreach=True)
    adam = optim.AdamW if settings.name == "adamw" else optim.Adam
    return adam(groups, settings.lr, settings.betas, settings.eps, fused=True)


def make_scheduler(optimizer: optim.Optimizer, settings: OptimSettings, steps: int) -> optim.lr_scheduler.LRScheduler:
    if settings.schedule == "onecycle":
        # OneCycleLR divides by zero where a phase has exactly one step.
        return optim.lr_scheduler.OneCycleLR(optimizer, settings.lr, steps, pct_start=settings.warmup_share + 1e-12)
    name = "constant_with_warmup" if settings.schedule == "constant" else settings.schedule
    # A warm-up starts at zero, so a stage of one step can't have one.
    return get_scheduler(name, optimizer, min(math.ceil(settings.warmup_share * steps), steps - 1), steps)


def unused_rows_only_decay(settings: OptimSettings) -> bool:
    """An L2 term reaches every embedding row through the optimiser's state, and has no closed form."""
    return settings.name == "adamw" or settings.decay == 0
