"""The network of DPE, SSDPE and WDPE: it reads characters and scores the piece that starts at each of them."""

import math
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from .lattice import NO_PIECE, log_marginal
from .vocabulary import EOS, PAD, UNK

MASK = UNK  # Bytes leave no text unknown, so this id is free.
_PLACES_PER_CHUNK = 256  # Keeps a chunk's logits in the CPU's cache.


@dataclass(frozen=True)
class NetworkConfig:
    layers: Annotated[int, "layers of its encoder, and of its decoder"] = 1
    width: Annotated[int, "its width"] = 64
    ffn_dim: Annotated[int, "the width of its feed-forward blocks"] = 256
    heads: Annotated[int, "its attention heads"] = 2
    dropout: Annotated[float, "its dropout rate"] = 0.0
    reads_characters: Annotated[bool, "its encoder reads and masks characters, as in SelfSeg, not BPE pieces"] = False
    segments_masked: Annotated[
        bool | None, "mask its input when segmenting, so it cannot copy; by default for draws, candidates, characters"
    ] = None

    def __post_init__(self) -> None:
        if min(self.layers, self.heads, self.ffn_dim) < 1 or not 0 <= self.dropout < 1:
            raise ValueError("the segmenter needs at least 1 layer, head and feed-forward unit, and a dropout below 1")
        if self.width < 2 or self.width % 2 or self.width % self.heads:
            raise ValueError("segmenter_width must be even and a multiple of segmenter_heads")


class SegmenterNetwork(nn.Module):
    """A Transformer whose decoder reads symbols causally and predicts pieces (He et al. 2020)."""

    def __init__(self, vocab_size: int, settings: NetworkConfig) -> None:
        super().__init__()
        self.settings = settings
        self.embedding = nn.Embedding(vocab_size, settings.width)
        self.piece_bias = nn.Parameter(torch.zeros(vocab_size))
        nn.init.normal_(self.embedding.weight, std=settings.width**-0.5)
        shape = (settings.width, settings.heads, settings.ffn_dim, settings.dropout)
        self.encoder = nn.ModuleList(
            nn.TransformerEncoderLayer(*shape, batch_first=True, norm_first=True) for _ in range(settings.layers)
        )
        self.decoder = nn.ModuleList(
            nn.TransformerDecoderLayer(*shape, batch_first=True, norm_first=True) for _ in range(settings.layers)
        )
        self.encoder_norm, self.decoder_norm = nn.LayerNorm(settings.width), nn.LayerNorm(settings.width)

    def forward(self, context: Tensor, symbols: Tensor, edges: Tensor, word_offsets: Tensor) -> dict[str, Tensor]:
        """The loss: equation 1's exact log marginal, negated, for each symbol."""
        scores = self.score(context, symbols, edges)
        return {"loss": -log_marginal(scores, word_offsets.cpu().numpy()).sum() / len(scores)}

    # Not cuDNN's attention, which would make a plan for each batch's new shape.
    @sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])
    def score(self, context: Tensor, symbols: Tensor, edges: Tensor) -> Tensor:
        """The lattice's scores, from padded `context` and `symbols` [rows, length] and their `edges`."""
        padding = context == PAD
        memory = self._embed(context)
        for layer in self.encoder:
            memory = layer(memory, src_key_padding_mask=padding)
        memory = self.encoder_norm(memory)

        # The state at a place has seen only the symbols before it.
        states = self._embed(nn.functional.pad(symbols[:, :-1], (1, 0), value=EOS))
        causal = nn.Transformer.generate_square_subsequent_mask(symbols.shape[1], symbols.device)
        for layer in self.decoder:
            states = layer(states, memory, causal, memory_key_padding_mask=padding, tgt_is_causal=True)
        states = self.decoder_norm(states[symbols != PAD])  # [places, width]

        # One softmax over the whole vocabulary, not renormalised over the pieces that fit.
        pieces = self._known(edges.clamp(min=0))
        scores = [
            nn.functional.linear(chunk, self.embedding.weight, self.piece_bias).log_softmax(1).gather(1, wanted)
            for chunk, wanted in zip(states.split(_PLACES_PER_CHUNK), pieces.split(_PLACES_PER_CHUNK), strict=True)
        ]
        return torch.cat(scores).float().masked_fill(edges == NO_PIECE, -torch.inf)

    def _known(self, ids: Tensor) -> Tensor:
        """Tokens added to the tokenizer after training have no row here."""
        return ids.masked_fill(ids >= self.embedding.num_embeddings, UNK)

    def _embed(self, ids: Tensor) -> Tensor:
        width = self.settings.width
        rates = 10_000 ** -(torch.arange(0, width, 2, device=ids.device) / width)
        angles = torch.arange(ids.shape[1], device=ids.device)[:, None] * rates
        return self.embedding(self._known(ids)) * math.sqrt(width) + torch.cat([angles.sin(), angles.cos()], dim=1)
