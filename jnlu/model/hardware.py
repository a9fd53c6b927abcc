"""The device and the precision that suit this machine."""

from __future__ import annotations

import os
import platform
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from jnlu.errors import SetupError

# Tokens in one forward pass: a batch of 32 pairs fits on a CPU, and one of 32 articles on a GPU.
MAX_TOKENS = {"cpu": 4096, "cuda": 16384}


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bf16: bool

    @staticmethod
    def choose(accelerator: str = "auto", precision: str = "auto", index: int = 0) -> Hardware:
        if accelerator == "gpu" and not torch.cuda.is_available():
            raise SetupError("trainer.accelerator=gpu, but torch finds no CUDA device. Use trainer=cpu.")
        if accelerator == "cpu" or not torch.cuda.is_available():
            device, native = torch.device("cpu"), _cpu_has_bf16()
        else:
            # SLURM may show each task only its own GPU.
            device = torch.device("cuda", index % torch.cuda.device_count())
            torch.cuda.set_device(device)
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        if precision == "bf16" and not native:
            raise SetupError(f"trainer.precision=bf16 would be very slow: this {device.type} lacks it. Use fp32.")
        return Hardware(device, native and precision != "fp32")

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def describe(self) -> dict[str, Any]:
        """All that changes the bits of a result."""
        if self.device.type == "cuda":
            details: dict[str, Any] = {"name": torch.cuda.get_device_name(self.device), "cuda": torch.version.cuda}
        else:
            details = {
                "name": _cpu_features().get("cpu_name") or platform.machine(),
                "instructions": torch.backends.cpu.get_cpu_capability(),
                "threads": torch.get_num_threads(),
            }
        return {"device": self.device.type, "precision": "bf16" if self.bf16 else "fp32", **details}


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Without waiting for a GPU to finish its queue."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def _cpu_features() -> dict[str, Any]:
    return dict(torch.cpu.get_capabilities())


def _cpu_has_bf16() -> bool:
    """Emulated, bf16 is over a hundred times slower than fp32."""
    return any(_cpu_features().get(feature) for feature in ("avx512_bf16", "amx_bf16"))


def set_deterministic(enabled: bool) -> None:
    if enabled:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    # The call imports torch's compiler, which is slow.
    if enabled != torch.are_deterministic_algorithms_enabled():
        torch.use_deterministic_algorithms(enabled)
