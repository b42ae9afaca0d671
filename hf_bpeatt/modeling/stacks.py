"""The encoder and the decoder. Each has a packed core and turns its results into grids only when asked."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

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


class Wanted(NamedTuple):
    """What to give besides the last states."""

    attentions: bool = False
    hidden_states: bool = False


@dataclass
class States:
    """A stack's packed output, and what each layer gave if that was asked for."""

    rows: Tensor
    packing: Packing
    grids: list[Tensor] = field(default_factory=list)
    attentions: list[Tensor] = field(default_factory=list)
    cross_attentions: list[Tensor] = field(default_factory=list)  # The decoder's, over the source.

    def keep_grid(self) -> None:
        """The rows go on from the grid, so that it takes a gradient, as attribution tools need."""
        self.grids.append(self.packing.to_grid(self.rows))
        self.rows = self.packing.to_rows(self.grids[-1])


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
            cells = (positions - first).expand(packing.batch, -1) if packing.positions is None else packing.positions
            rows = rows + table.index_select(0, packing.to_rows(cells))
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
        **kwargs: object,
    ) -> BpeattEncoderOutput:
        wanted = Wanted(bool(output_attentions), bool(output_hidden_states))
        rows, kept, fusion_weights = self.embed(input_ids, attention_mask, wanted.attentions)
        # Positions count only what is left after the candidates are dropped. Closing the gaps is faster, but the
        # layers' own outputs must line up with the input.
        states = self.transform(
            rows, Packing.in_place(kept) if any(wanted) else Packing.of_lengths(kept.sum(1)), wanted
        )
        last = Packing.of(kept).to_grid(states.rows)
        return BpeattEncoderOutput(
            last_hidden_state=last,
            hidden_states=(*states.grids, last) if wanted.hidden_states else None,
            attentions=tuple(states.attentions) if wanted.attentions else None,
            attention_mask=kept.long(),
            fusion_attentions=tuple(fusion_weights) if wanted.attentions else None,
        )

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

    def transform(self, rows: Tensor, packing: Packing, wanted: Wanted) -> States:
        """Run embedded rows through the layers."""
        states = States(self.add_positions(packing.pad(rows), packing), packing)
        for layer in self.layers:
            if wanted.hidden_states:
                states.keep_grid()
            states.rows, weights = layer(states.rows, packing, wanted.attentions)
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
        wanted: Wanted,
    ) -> States:
        seen = 0 if caches is None else int(caches.get_seq_length())
        # A static cache gives all its room as keys, filled or not.
        is_static = caches is not None and caches.is_compileable
        keys = caches.self_attention_cache.layers[0].max_cache_len if caches and is_static else seen + packing.length
        mask = None
        if is_static or packing.length > 1:
            mask = input_ids.new_ones((packing.length, keys), dtype=torch.bool).tril(seen)
        if attention_mask is not None:
            if attention_mask.ndim == 2:
                attention_mask = nn.functional.pad(attention_mask, (0, keys - attention_mask.shape[1]))[:, None, None]
            given = attention_mask == 0 if attention_mask.is_floating_point() and is_static else attention_mask.bool()
            mask = given if mask is None else mask & given

        rows = self.embed_tokens(packing.to_rows(input_ids)) * self.embed_scale
        states = States(self.add_positions(rows, packing, seen), packing)
        for layer in self.layers:
            if wanted.hidden_states:
                states.keep_grid()
            states.rows, own_weights, memory_weights = layer(
                states.rows, memory.rows, packing, memory.packing, mask, caches, wanted.attentions
            )
            states.attentions.append(own_weights)
            states.cross_attentions.append(memory_weights)
        states.rows = self.layer_norm(states.rows)
        return states
