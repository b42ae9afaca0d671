"""Dynamic Self-Attention over the Mixed Granularity Sequence (BPEATT, equations 1 and 2).

input_ids   ▁the  <word>  ▁sand  box  <alt>  ▁s  and  box  </word>  ▁is
member       .      .       x     x     .    x    x    x      .      .     attend to each other
kept         x      .       x     x     .    .    .    .      .      x     go on to the encoder
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .attention import Attention
from .configuration_bpeatt import BpeattConfig
from .packing import Packing


@dataclass(frozen=True, eq=False)
class Roles:
    """What each place of a Mixed Granularity Sequence is. All are [batch, length]."""

    kept: Tensor  # Common words, and the BPE pieces of rare words.
    member: Tensor  # The BPE and candidate pieces of rare words.
    word: Tensor  # Numbers the rare words, in order through the batch.

    @classmethod
    def of(cls, input_ids: Tensor, mask: Tensor, config: BpeattConfig) -> "Roles":
        if not config.marker_token_ids:
            return cls(mask, torch.zeros_like(mask), torch.zeros_like(input_ids))
        opens, separates, closes = ((input_ids == marker) & mask for marker in config.marker_token_ids)
        places = torch.arange(input_ids.shape[1], device=input_ids.device)

        def latest(event: Tensor) -> Tensor:
            return torch.where(event, places, -1).cummax(1).values

        # EOS ends a group too, in case a caller cut the ids short.
        opened, closed = latest(opens), latest(closes | (input_ids == config.eos_token_id))
        is_piece = mask & ~(opens | separates | closes)
        in_candidate = latest(separates) > torch.maximum(opened, closed)
        return cls(is_piece & ~in_candidate, is_piece & (opened > closed), opens.flatten().cumsum(0).view_as(opens))


class Fusion(nn.Module):
    """Adds to each rare word's BPE pieces what they learn from all of that word's pieces."""

    def __init__(self, config: BpeattConfig) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            Attention(config.d_model, config.encoder_attention_heads, config.attention_dropout)
            for _ in range(config.fusion_layers)
        )

    def silence(self) -> None:
        """Add nothing until trained, so that a model which gains fusion starts as it was."""
        for name, weights in self.named_parameters():
            if "out_proj" in name:
                nn.init.zeros_(weights)

    def forward(self, embeddings: Tensor, roles: Roles, need_weights: bool = False) -> tuple[Tensor, list[Tensor]]:
        """From [batch, length, width] to the vectors of the kept places, [kept, width], and DSA's weights."""
        vectors, all_weights = embeddings.flatten(0, 1), []
        if self.layers:
            # Equation 1: each rare word is one sequence. With no rare word the layers still run, on nothing,
            # because distributed training needs a gradient for every parameter.
            members = roles.member.flatten().nonzero().squeeze(1)
            words = Packing.of_lengths(roles.word.flatten()[members].unique_consecutive(return_counts=True)[1])
            pieces = words.pad(vectors.index_select(0, members))

            # Equation 2: h = e + DSA(e, e, e) for rare words, and h = e for common ones.
            for attention in self.layers:
                update, weights = attention(pieces, words, words.key_mask, need_weights=need_weights)
                pieces = pieces + update
                all_weights.append(weights)
            vectors = vectors.index_copy(0, members, words.real(pieces))
        return vectors.index_select(0, roles.kept.flatten().nonzero().squeeze(1)), all_weights
