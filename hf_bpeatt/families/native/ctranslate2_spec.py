"""Our model as CTranslate2 describes one, but for the source embeddings, which the engine supplies."""

import numpy as np
import torch
from ctranslate2.specs import Activation, LayerSpec, TransformerDecoderSpec, TransformerEncoderSpec, TransformerSpec
from ctranslate2.specs.common_spec import EmbeddingsMerge
from torch import nn
from transformers import PreTrainedModel

from ...modeling.configuration_bpeatt import BpeattConfig
from ...modeling.layers import DecoderLayer, EncoderLayer
from ...modeling.positions import sinusoids
from ...segmentation.words import MAX_WORD_LENGTH
from ..search import length_limits

_ACTIVATIONS = {"relu": Activation.RELU, "gelu": Activation.GELU, "silu": Activation.SWISH, "swish": Activation.SWISH}


def obstacle(config: BpeattConfig) -> str | None:
    if config.activation_function not in _ACTIVATIONS:
        return f"the activation {config.activation_function}"
    return None if config.encoder_attention_heads == config.decoder_attention_heads else "different numbers of heads"


def positions(config: BpeattConfig) -> int:
    """More than a translation can reach. A word is never cut, and may be a thousand bytes."""
    return int(length_limits(np.array(config.longest_source + 4 * MAX_WORD_LENGTH), config.length_ratio))


def model_spec(model: PreTrainedModel, source_tables: list[np.ndarray]) -> TransformerSpec:
    """`source_tables` are already scaled, and their rows add up."""
    config, encoder, decoder = model.config, model.model.encoder, model.model.decoder
    options = {
        "num_heads": config.encoder_attention_heads,
        "pre_norm": config.normalize_before,
        "activation": _ACTIVATIONS[config.activation_function],
        "ffn_glu": config.gated_ffn,
        "rotary_dim": 0 if config.rotary_positions else None,  # 0 rotates the whole head.
    }
    spec = TransformerSpec(
        TransformerEncoderSpec(
            config.encoder_layers,
            num_source_embeddings=len(source_tables),
            embeddings_merge=EmbeddingsMerge.ADD,
            **options,
        ),
        TransformerDecoderSpec(config.decoder_layers, **options),
    )
    for stack_spec, stack in [(spec.encoder, encoder), (spec.decoder, decoder)]:
        if not config.rotary_positions:
            stack_spec.position_encodings.encodings = _array(sinusoids(torch.arange(positions(config)), config.d_model))
        if config.normalize_before:
            _set_norm(stack_spec.layer_norm, stack.layer_norm)
        for layer_spec, layer in zip(stack_spec.layer, stack.layers, strict=True):
            _set_layer(layer_spec, layer)

    spec.encoder.scale_embeddings = False
    for embeddings, table in zip(spec.encoder.embeddings, source_tables, strict=True):
        embeddings.weight = table
    spec.decoder.scale_embeddings = config.scale_embedding
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = _array(model.lm_head.weight)
    spec.config.layer_norm_epsilon = decoder.layers[0].final_layer_norm.eps
    return spec


def _set_layer(spec: LayerSpec, layer: EncoderLayer | DecoderLayer) -> None:
    own = layer.self_attn
    _set_linears(spec.self_attention.linear, [own.q_proj, own.k_proj, own.v_proj], [own.out_proj])
    _set_norm(spec.self_attention.layer_norm, layer.self_attn_layer_norm)
    if cross := getattr(layer, "encoder_attn", None):
        _set_linears(spec.attention.linear, [cross.q_proj], [cross.k_proj, cross.v_proj], [cross.out_proj])
        _set_norm(spec.attention.layer_norm, layer.encoder_attn_layer_norm)
    _set_linears([spec.ffn.linear_0, spec.ffn.linear_1], [layer.fc1], [layer.fc2])
    if layer.is_gated:
        gate, linear = spec.ffn.linear_0, spec.ffn.linear_0_noact
        (gate.weight, linear.weight), (gate.bias, linear.bias) = np.split(gate.weight, 2), np.split(gate.bias, 2)
    _set_norm(spec.ffn.layer_norm, layer.final_layer_norm)


def _set_linears(specs: list[LayerSpec], *groups: list[nn.Linear]) -> None:
    for spec, linears in zip(specs, groups, strict=True):
        spec.weight = _array(torch.cat([linear.weight for linear in linears]))
        spec.bias = _array(torch.cat([linear.bias for linear in linears]))


def _set_norm(spec: LayerSpec, norm: nn.LayerNorm) -> None:
    spec.gamma, spec.beta = _array(norm.weight), _array(norm.bias)


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().float().cpu().numpy()
