"""Defaults that follow from the machine."""

from collections.abc import Mapping
from typing import Any

import torch


def fast_precision(on_cpu: bool) -> bool:
    """Whether bf16 is native here. Where it is emulated, it is many times slower than fp32."""
    if not on_cpu:
        return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def device_defaults(settings: Mapping[str, Any]) -> dict[str, Any]:
    on_cpu = settings.get("use_cpu") or not torch.accelerator.is_available()
    return {
        "use_cpu": on_cpu,
        "bf16": not settings.get("fp16") and fast_precision(on_cpu),
        "dataloader_pin_memory": not on_cpu,
        # An accelerator needs its batches made ahead; a CPU has no core to spare.
        "dataloader_num_workers": 0 if on_cpu else 2,
        "dataloader_persistent_workers": True,  # Where workers are spawned, starting them takes longer than an epoch.
    }
