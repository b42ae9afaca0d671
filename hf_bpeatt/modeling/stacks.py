"""The encoder and the decoder. Each has a packed core and turns its results into grids only when asked."""

import math
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from transformers import EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from .configuration_bpeatt import BpeattConfig
from .fusion import Fusion, Roles
from .layers import DecoderLayer, EncoderLayer, dropout
from .packing import Packing
from .phrases import Phrases
from .positions import sinusoids


@dataclass
class BpeattEncoderOutput(BaseModelOutput):
    """States and attentions line up with `input_ids`, and are zero at markers, candidates and padding.

    `attention_mask` marks the places that hold a state. `fusion_attentions` has, for each DSA layer,
    [rare words, heads, pieces, pieces]: words in reading order, BPE pieces before candidates.
    """

    attention_mask: Tensor | None = None
    fusion_attentions: tuple[Tensor, ...] | None = None


@dataclass
class States:
    """A stack's packed output, and what each layer gave if that was asked for."""

    rows: Tensor
    packing: Packing
    layer_rows: list[Tensor] = field(default_factory=list)
    attentions: list[Tensor] = field(default_factory=list)
    other_attentions: list[Tensor] = field(default_factory=list)  # Fusion's, or the decoder's over the source.


class _Stack(nn.Module):
    def __init__(self, config: BpeattConfig, embedding: nn.Embedding, layers: list[nn.Module]) -> None:
        super().__init__()
        self.config, self.dropout_rate = config, config.dropout
        self.embed_tokens = embedding
        self.embed_scale = math.sqrt(config.d_model) if config.scale_embedding else 1.0
        self.layers = nn.ModuleList(layers)
        self.layer_norm = nn.LayerNorm(config.d_model) if config.normalize_before else nn.Identity()

    def add_positions(self, rows: Tensor, packing: Packing, first: int = 0) -> Tensor:
        if not self.config.rotary_positions:
            positions = torch.arange(first, first + packing.length, device=rows.device)
            table = sinusoids(positions, rows.shape[1]).to(rows.dtype)
            rows = rows + table.index_select(0, packing.to_rows((positions - first).expand(packing.batch, -1)))
        return dropout(rows, self.dropout_rate, self.training)


class BpeattEncoder(_Stack):
    main_input_name = "input_ids"

    def __init__(self, config: BpeattConfig, embedding: nn.Embedding) -> None:
        super().__init__(config, embedding, [EncoderLayer(config, index) for index in range(config.encoder_layers)])
        self.fusion = Fusion(config)
        self.phrases = Phrases(config.num_phrases, config.d_model) if config.num_phrases else None

    def add_phrases(self, pairs: Tensor) -> None:
        """Give each of these sorted pairs of ids a vector. It starts at zero, so the output stays as it was."""
        self.config.num_phrases = len(pairs)
        self.phrases = Phrases(len(pairs), self.config.d_model).to(self.embed_tokens.weight)
        self.phrases.pairs.copy_(pairs)

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        **kwargs: Any,
    ) -> BpeattEncoderOutput:
        states, kept = self.encode(input_ids, attention_mask, bool(output_attentions))
        return align_with_input(states, kept, bool(output_attentions), bool(output_hidden_states))

    def encode(self, input_ids: Tensor, attention_mask: Tensor | None, need_weights: bool) -> tuple[States, Tensor]:
        """The states of the places that fusion keeps, and which places those are."""
        rows, kept, fusion_weights = self.embed(input_ids, attention_mask, need_weights)
        # Positions count only what is left after the candidates are dropped.
        states = self.transform(rows, Packing.of_lengths(kept.sum(1)), need_weights)
        states.other_attentions = fusion_weights
        return states, kept

    def embed(
        self, input_ids: Tensor, attention_mask: Tensor | None, need_weights: bool
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The vectors of the places that fusion keeps, [kept, width]; which places those are; and DSA's weights."""
        mask = input_ids != self.config.pad_token_id if attention_mask is None else attention_mask.bool()
        roles = Roles.of(input_ids, mask, self.config)
        rows, fusion_weights = self.fusion(self.embed_tokens(input_ids) * self.embed_scale, roles, need_weights)
        if self.phrases is not None:
            sentences, places = roles.kept.nonzero(as_tuple=True)
            rows = rows + self.phrases(input_ids[sentences, places], sentences, self.dropout_rate) * self.embed_scale
        return rows, roles.kept, fusion_weights

    def transform(self, rows: Tensor, packing: Packing, need_weights: bool) -> States:
        """Run embedded rows through the layers."""
        states = States(self.add_positions(packing.pad(rows), packing), packing)
        for layer in self.layers:
            states.layer_rows.append(states.rows)
            states.rows, weights = layer(states.rows, packing, need_weights)
            states.attentions.append(weights)
        states.rows = self.layer_norm(states.rows)
        return states


class BpeattDecoder(_Stack):
    def __init__(self, config: BpeattConfig, embedding: nn.Embedding) -> None:
        super().__init__(config, embedding, [DecoderLayer(config, index) for index in range(config.decoder_layers)])

    def forward(
        self,
        input_ids: Tensor,
        packing: Packing,
        memory: States,
        attention_mask: Tensor | None,
        caches: EncoderDecoderCache | None,
        need_weights: bool,
    ) -> States:
        seen = 0 if caches is None else int(caches.get_seq_length())
        mask = None if attention_mask is None else attention_mask.bool()[:, None, None, :]
        if packing.length > 1:
            causal = input_ids.new_ones((packing.length, seen + packing.length), dtype=torch.bool).tril(seen)
            mask = causal if mask is None else causal & mask

        rows = self.embed_tokens(packing.to_rows(input_ids)) * self.embed_scale
        states = States(self.add_positions(rows, packing, seen), packing)
        for layer in self.layers:
            states.layer_rows.append(states.rows)
            states.rows, own_weights, memory_weights = layer(
                states.rows, memory.rows, packing, memory.packing, mask, caches, need_weights
            )
            states.attentions.append(own_weights)
            states.other_attentions.append(memory_weights)
        states.rows = self.layer_norm(states.rows)
        return states


def widen(weights: Tensor, kept: Tensor, dim: int) -> Tensor:
    """Stretch one axis of attention weights from the kept places to all the input's places."""
    shape = [len(kept), 1, 1, 1]
    shape[dim] = -1
    sources = (kept.cumsum(1) - 1).clamp(min=0).view(shape)
    return weights.take_along_dim(sources, dim) * kept.view(shape)


def align_with_input(states: States, kept: Tensor, attentions: bool, hidden_states: bool) -> BpeattEncoderOutput:
    places = Packing.of(kept)
    grids = [places.to_grid(rows) for rows in [*(states.layer_rows if hidden_states else []), states.rows]]
    return BpeattEncoderOutput(
        last_hidden_state=grids[-1],
        hidden_states=tuple(grids) if hidden_states else None,
        attentions=tuple(widen(widen(w, kept, 2), kept, 3) for w in states.attentions) if attentions else None,
        attention_mask=kept.long(),
        fusion_attentions=tuple(states.other_attentions) if attentions else None,
    )
