"""The Transformer's layers (Vaswani et al. 2017), with Marian's parameter names."""

import torch
from torch import Tensor, nn
from transformers import EncoderDecoderCache, GradientCheckpointingLayer
from transformers.activations import ACT2FN

from .attention import Attention
from .configuration_bpeatt import BpeattConfig
from .packing import Packing


def dropout(rows: Tensor, rate: float, training: bool) -> Tensor:
    """Dropout. A CPU draws one random byte for each element, so there `rate` is rounded to 1/256."""
    if not training or rate == 0:
        return rows
    if rows.device.type != "cpu":
        return nn.functional.dropout(rows, rate)
    dropped = min(round(rate * 256), 255)
    # From torch's own generator, which gradient checkpointing and resuming restore.
    noise = torch.empty((rows.numel() + 7) // 8, dtype=torch.int64).random_(-(2**63), None).view(torch.uint8)
    keep = noise[: rows.numel()].view(rows.shape).ge_(dropped)
    return rows * keep.to(rows.dtype).mul_(256 / (256 - dropped))


class _Layer(GradientCheckpointingLayer):
    """What encoder and decoder layers share: self-attention, the feed-forward block, and residuals."""

    def __init__(self, config: BpeattConfig, heads: int, ffn_dim: int, index: int) -> None:
        super().__init__()
        self.config = config
        self.self_attn = Attention(config.d_model, heads, config.attention_dropout, index, config.rotary_positions)
        self.self_attn_layer_norm = nn.LayerNorm(config.d_model)
        self.fc1 = nn.Linear(config.d_model, 2 * ffn_dim if config.gated_ffn else ffn_dim)
        self.fc2 = nn.Linear(ffn_dim, config.d_model)
        self.activation = ACT2FN[config.activation_function]
        self.final_layer_norm = nn.LayerNorm(config.d_model)
        self.pre_norm, self.dropout_rate = config.normalize_before, config.dropout
        self.activation_dropout, self.is_gated = config.activation_dropout, config.gated_ffn

    def read(self, rows: Tensor, norm: nn.Module) -> Tensor:
        return norm(rows) if self.pre_norm else rows

    def add(self, rows: Tensor, update: Tensor, norm: nn.Module) -> Tensor:
        rows = rows + dropout(update, self.dropout_rate, self.training)
        return rows if self.pre_norm else norm(rows)

    def feed_forward(self, rows: Tensor) -> Tensor:
        hidden = self.fc1(self.read(rows, self.final_layer_norm))
        if self.is_gated:  # Shazeer 2020
            gate, linear = hidden.chunk(2, dim=1)
            hidden = self.activation(gate) * linear
        else:
            hidden = self.activation(hidden)
        return self.add(rows, self.fc2(dropout(hidden, self.activation_dropout, self.training)), self.final_layer_norm)


class EncoderLayer(_Layer):
    def __init__(self, config: BpeattConfig, index: int) -> None:
        super().__init__(config, config.encoder_attention_heads, config.encoder_ffn_dim, index)

    def forward(self, rows: Tensor, packing: Packing, need_weights: bool) -> tuple[Tensor, Tensor | None]:
        norm = self.self_attn_layer_norm
        update, weights = self.self_attn(self.read(rows, norm), packing, packing.key_mask, need_weights=need_weights)
        return self.feed_forward(self.add(rows, update, norm)), weights


class DecoderLayer(_Layer):
    def __init__(self, config: BpeattConfig, index: int) -> None:
        super().__init__(config, config.decoder_attention_heads, config.decoder_ffn_dim, index)
        self.encoder_attn = Attention(config.d_model, config.decoder_attention_heads, config.attention_dropout, index)
        self.encoder_attn_layer_norm = nn.LayerNorm(config.d_model)

    def forward(
        self,
        rows: Tensor,
        memory: Tensor,
        packing: Packing,
        memory_packing: Packing,
        causal_mask: Tensor | None,
        caches: EncoderDecoderCache | None,
        need_weights: bool,
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        own_cache = None if caches is None else caches.self_attention_cache
        memory_cache = None if caches is None else caches.cross_attention_cache

        norm = self.self_attn_layer_norm
        update, own_weights = self.self_attn(self.read(rows, norm), packing, causal_mask, None, own_cache, need_weights)
        rows = self.add(rows, update, norm)

        norm = self.encoder_attn_layer_norm
        update, memory_weights = self.encoder_attn(
            self.read(rows, norm),
            packing,
            memory_packing.key_mask,
            (memory, memory_packing),
            memory_cache,
            need_weights,
        )
        return self.feed_forward(self.add(rows, update, norm)), own_weights, memory_weights
