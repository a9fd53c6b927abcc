"""A trained network as a folder that plain transformers loads."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from torch import Tensor

from jnlu.files import write_json
from jnlu.model.network import Network
from jnlu.model.pretrained import without_load_report

FORMAT = 1

Weights = dict[str, Tensor]


def export(
    network: Network,
    folder: Path,
    target: str,
    finish_head: Mapping[str, Callable[[Weights], Weights]],
    descriptions: Mapping[str, Any],
) -> None:
    """The target's model and its tokeniser, with each other task's head and pooler under `heads/`."""
    for task in network.heads:
        model = network.model(task)
        weights, prefix = model.state_dict(), f"{model.base_model_prefix}."
        head = finish_head[task]({name: w for name, w in weights.items() if not name.startswith(prefix)})
        if task == target:
            with without_load_report():
                model.save_pretrained(folder, state_dict=weights | head)
        else:
            pooler = {name: w for name, w in weights.items() if name.startswith(f"{prefix}pooler.")}
            (folder / "heads").mkdir(parents=True, exist_ok=True)
            save_file(pooler | head, folder / "heads" / f"{task}.safetensors")
    network.pretrained.tokenizer.stock.save_pretrained(folder)
    segmenter = network.pretrained.settings.segmenter
    write_json(
        folder / "jnlu.json", {"format": FORMAT, "target": target, "segmenter": segmenter, "tasks": descriptions}
    )
