"""LoRA (Hu et al. 2022) on every linear layer but the output's. The model keeps its class."""

from functools import partial

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from torch import nn
from transformers import PreTrainedModel


def add_lora(model: PreTrainedModel, rank: int, new_ids: list[int]) -> None:
    """The fusion adapter and the rows of new pieces are trained whole, since there is nothing in them to adapt."""
    linear = [name for name, layer in model.named_modules() if type(layer) is nn.Linear and layer is not model.lm_head]
    adapted = [name for name in linear if "fusion_adapter" not in name]
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=adapted), model)
    if hasattr(model.config, "fusion"):
        model.get_encoder().fusion_adapter.requires_grad_(True)
    for table in {model.get_encoder().embed_tokens.weight, model.lm_head.weight} if new_ids else ():
        table.requires_grad_(True).register_hook(partial(_only_rows, new_ids[0], new_ids[-1] + 1))


def _only_rows(start: int, end: int, gradient: torch.Tensor) -> torch.Tensor:
    return nn.functional.pad(gradient[start:end], (0, 0, start, len(gradient) - end))


def merge_lora(model: PreTrainedModel) -> None:
    for name, layer in list(model.named_modules()):
        if isinstance(layer, LoraLayer):
            layer.merge()
            model.set_submodule(name, layer.get_base_layer())
    del model.peft_config
