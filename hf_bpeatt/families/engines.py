"""Choosing what searches: CTranslate2 wherever it can run the model, and otherwise `generate`."""

import ctypes
import os

import torch
from transformers import PreTrainedModel

from ..feeding.tokenizer import Tokenizer
from ..progress import log
from .registry import family_of
from .search import Engine

ENGINES = ("torch", "ctranslate2")


def open_engine(
    model: PreTrainedModel,
    tokenizer: Tokenizer,
    name: str | None = None,
    int8: bool = False,
    shortlist: bool = False,
    any_device: bool = False,
) -> Engine:
    """With `any_device`, asking for CTranslate2 moves a model whose device it cannot use."""
    if name not in (None, *ENGINES):
        raise ValueError(f"the engine must be one of {', '.join(ENGINES)}, not {name!r}")
    if name == "torch" and (int8 or shortlist):
        raise ValueError("int8 and the shortlist need the ctranslate2 engine")
    family, is_asked_for = family_of(model.config), name == "ctranslate2" or int8 or shortlist
    if name == "torch" or not (is_asked_for or runs_on_ctranslate2(model)):
        return family.torch_engine(model, tokenizer)
    if obstacle := family.ctranslate2_obstacle(model):
        raise ValueError(f"CTranslate2 cannot run {obstacle}; use --engine torch")
    if not _suits_ctranslate2(model.device):
        reason = f"CTranslate2 cannot use {model.device}: it needs a CPU, or CUDA 12's cuBLAS on the library path"
        if not any_device:
            raise ValueError(f"{reason}; pass --device cpu or --engine torch")
        log.warning("%s. Translating on the CPU.", reason)
        model.cpu()
    return family.ctranslate2_engine(model, tokenizer, int8, shortlist)


def runs_on_ctranslate2(model: PreTrainedModel) -> bool:
    is_plain = model.dtype == torch.float32 and not any(
        getattr(model, name, None) for name in ("peft_config", "hf_quantizer")
    )
    return is_plain and not family_of(model.config).ctranslate2_obstacle(model) and _suits_ctranslate2(model.device)


def _suits_ctranslate2(device: torch.device) -> bool:
    """CTranslate2 is built for CUDA 12, whichever release PyTorch brought, and finds out only at its first product."""
    if device.type != "cuda":
        return device.type == "cpu"
    try:
        ctypes.CDLL("cublas64_12.dll" if os.name == "nt" else "libcublas.so.12")
    except OSError:
        return False
    import ctranslate2

    return ctranslate2.get_cuda_device_count() > 0
