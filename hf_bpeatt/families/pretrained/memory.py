"""Refusing a model that is too large to train here, from its configuration alone."""

import os

import psutil
import torch
from transformers import AutoModelForSeq2SeqLM, PreTrainedConfig

from ...config.plan import Plan
from .prompts import is_t5

_TRAINED_BYTES = 12  # for each trained weight: its gradient and Adam's two moments
_LORA_SHARE = 0.03  # of the weights


def training_bytes(config: PreTrainedConfig, tokens: int, lora: bool, checkpointing: bool) -> int:
    """An estimate for one process, from above for a batch's activations and from below for all else."""
    with torch.device("meta"):
        weights = AutoModelForSeq2SeqLM.from_config(config, trust_remote_code=False).num_parameters()
    if is_t5(config):
        layers, ffn_dim = config.num_layers + config.num_decoder_layers, config.d_ff
    else:
        layers, ffn_dim = config.encoder_layers + config.decoder_layers, config.encoder_ffn_dim
    per_layer = 16 * config.d_model + 2 * ffn_dim
    activations = tokens * (layers * config.d_model + per_layer if checkpointing else layers * per_layer)
    return round(4 * (weights + activations) + _TRAINED_BYTES * weights * (_LORA_SHARE if lora else 1))


def free_bytes(on_cpu: bool) -> int:
    if on_cpu or not torch.cuda.is_available():
        return psutil.virtual_memory().available // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return torch.cuda.mem_get_info()[0]


def check_memory(config: PreTrainedConfig, plan: Plan) -> None:
    get, lora = plan.training.get, plan.adaptation.lora
    tokens, free = get("batch_tokens", 0), free_bytes(get("use_cpu", False))
    checkpointing = bool(get("gradient_checkpointing") or get("activation_checkpointing"))
    if (needed := training_bytes(config, tokens, lora, checkpointing)) <= free:
        return
    remedies = ["--lora"] * (not lora) + ["--gradient-checkpointing"] * (not checkpointing) + ["fewer --batch-tokens"]
    could_fit = training_bytes(config, 1, True, True) <= free
    raise MemoryError(
        f"training {plan.inputs.init_from} needs about {needed / 2**30:.1f} GiB, and {free / 2**30:.1f} GiB are free; "
        f"try {', '.join(remedies) if could_fit else 'a smaller model, or a device with more memory'}"
    )
