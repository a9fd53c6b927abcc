"""One encoder under any number of task heads."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from jnlu.errors import ConfigError, TrainingError
from jnlu.model.allocator import keep_freed_memory
from jnlu.model.attention import to_device
from jnlu.model.embeddings import ActiveRows
from jnlu.model.fast import ARCHITECTURES, fast_forward, has_fast_path
from jnlu.model.hardware import MAX_TOKENS, Hardware
from jnlu.model.head import Head
from jnlu.model.pretrained import Pretrained
from jnlu.ranks import ALONE, Ranks
from jnlu.text.tokens import Tokens


class Network(nn.Module):
    """Each task has a whole stock model, with its own head and pooler. They share all other modules."""

    def __init__(self, pretrained: Pretrained, hardware: Hardware, max_tokens: int | None = None) -> None:
        super().__init__()
        self.pretrained = pretrained
        self.hardware = hardware
        self.max_tokens = max_tokens or MAX_TOKENS[hardware.device.type]
        self.heads: dict[str, Head] = {}
        self.models = nn.ModuleList()
        config, forward = pretrained.config(), pretrained.settings.forward
        if forward == "fast" and not has_fast_path(config):
            raise ConfigError(f"model.forward=fast needs {', '.join(ARCHITECTURES)}, not {config.model_type}")
        # On a GPU the fast path is unmeasured, so it has to be asked for.
        self.fast = forward == "fast" or (forward == "auto" and has_fast_path(config) and hardware.device.type == "cpu")

        if hardware.device.type == "cpu":
            keep_freed_memory()

    def model(self, task: str) -> Any:
        return self.models[list(self.heads).index(task)]

    def add_head(self, task: str, head: Head, seed: int) -> None:
        """Gives the task a new head and the pretrained pooler. One that another task has trained would mislead it."""
        torch.manual_seed(seed)
        model = self.pretrained.load(head.auto_class, **head.config)
        if self.heads:
            shared = self.model(next(iter(self.heads))).base_model
            for name, part in [*shared.named_children(), *shared.named_parameters(recurse=False)]:
                if name != "pooler":
                    setattr(model.base_model, name, part)
            model.tie_weights()
        self.heads[task] = head
        self.models.append(model.to(self.hardware.device))

    def forward(self, task: str, tokens: Tokens) -> Any:
        """The stock model's output. The caller sets autocast."""
        model, device = self.model(task), self.hardware.device
        if self.fast:
            on_gpu = device.type == "cuda"
            compiled = on_gpu and self.pretrained.settings.compile
            return fast_forward(model, tokens, self.heads[task].first_token_only, fused=on_gpu, compiled=compiled)
        inputs = {"input_ids": tokens.padded(tokens.ids, self.padding_id), "attention_mask": tokens.mask().astype(int)}
        takes_segments = "token_type_ids" in inspect.signature(model.forward).parameters
        if takes_segments and getattr(model.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = tokens.padded(tokens.segments, 0)
        return model(**{name: to_device(array, device) for name, array in inputs.items()})

    @property
    def padding_id(self) -> int:
        return self.model(next(iter(self.heads))).config.pad_token_id or 0

    def passes(self, lengths: np.ndarray) -> list[np.ndarray]:
        """Row numbers, longest first, cut into forward passes that keep to the token budget."""
        order = np.argsort(-lengths, kind="stable")
        totals = np.concatenate([[0], np.cumsum(lengths[order])])
        passes, start = [], 0
        while start < len(order):
            if self.fast:
                end = int(np.searchsorted(totals, totals[start] + self.max_tokens, side="right")) - 1
            else:
                end = start + self.max_tokens // int(lengths[order[start]])
            end = max(end, start + 1)
            passes.append(order[start:end])
            start = end
        return passes

    @contextmanager
    def memory_advice(self) -> Iterator[None]:
        try:
            yield
        except (MemoryError, RuntimeError) as error:
            if not isinstance(error, MemoryError | torch.OutOfMemoryError) and "allocate memory" not in str(error):
                raise
            raise TrainingError(
                f"Out of memory at data.max_tokens={self.max_tokens}. Lower it: a batch is then split into more "
                "passes, with the same gradient. trainer.gradient_checkpointing=true helps too."
            ) from error

    @torch.no_grad()
    def infer(self, task: str, tokens: Tokens, ranks: Ranks = ALONE) -> np.ndarray:
        """The logits without dropout, in the rows' order. Ranks share out the passes, so each row is run once."""
        passes = self.passes(tokens.lengths)
        shares = [passes[rank :: ranks.count] for rank in range(ranks.count)]
        was_training = self.training
        self.eval()
        # Inside one autocast block, the weights are cast only once.
        with self.memory_advice(), self.hardware.autocast():
            logits = [self(task, tokens.take(rows)).logits for rows in shares[ranks.rank]]
        self.train(was_training)
        gathered = ranks.gather([part.float().cpu().numpy() for part in logits])
        return np.concatenate([*chain(*gathered)])[np.argsort(np.concatenate([*chain(*shares)]))]

    @contextmanager
    def only_rows(self, ids: np.ndarray) -> Iterator[ActiveRows | None]:
        """Trains only these embedding rows, unless a head is tied to the table and so reaches all of them."""
        models = [self.model(task) for task in self.heads]
        table = models[0].get_input_embeddings()
        if type(table) is not nn.Embedding or any(model.get_output_embeddings() is not None for model in models):
            yield None
            return
        active = ActiveRows(table, np.union1d(ids, [self.padding_id]))
        for model in models:
            model.set_input_embeddings(active)
        yield active
        merged = active.merged()
        for model in models:
            model.set_input_embeddings(merged)

    def weights(self) -> dict[str, Tensor]:
        """The state dict, with each shared tensor once."""
        unique = {id(tensor): (name, tensor) for name, tensor in self.state_dict(keep_vars=True).items()}
        return {name: tensor.detach() for name, tensor in unique.values()}

    def restore(self, weights: Mapping[str, Tensor]) -> None:
        for name, tensor in self.weights().items():
            tensor.copy_(weights[name])
