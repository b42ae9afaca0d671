"""BPEATT as an adapter on the source embeddings of a pretrained model.

Its tokenizer stays the stock one, so the Mixed Granularity Sequence is made here, from tables about the pieces:

    input_ids   ▁the   ▁sand  box   ▁is
    candidate          ▁s and box           each piece is cut in two with some probability, and so are its halves
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from .configuration_bpeatt import BpeattConfig
from .fusion import Fusion, Roles

_HASH_FACTOR, _HASH_RANGE = 2_654_435_761, 10_007


def undo_merges(pieces: Tensor, halves: Tensor, is_cut: Callable[[Tensor, Tensor], Tensor]) -> tuple[Tensor, Tensor]:
    """BPE-dropout for any vocabulary: the finer pieces, and the place in `pieces` that each comes from.

    `halves` is [vocabulary, 2], with -1 for a piece that has none. `is_cut(pieces, places)` makes the choices.
    """
    places, is_open = torch.arange(len(pieces), device=pieces.device), torch.ones_like(pieces, dtype=torch.bool)
    while (cut := is_open & (halves[pieces, 0] >= 0) & is_cut(pieces, places)).any():
        parts = torch.where(cut[:, None], halves[pieces], nn.functional.pad(pieces[:, None], (0, 1), value=-1))
        pieces, places, is_open = parts[parts >= 0], places.repeat_interleave(1 + cut), cut.repeat_interleave(1 + cut)
    return pieces, places


def begins_word(pieces: Tensor, joins: Tensor) -> Tensor:
    """`joins` is [vocabulary, 2]: whether a piece may share a word with the one before it, and after it."""
    return nn.functional.pad(~(joins[pieces[..., :-1], 1] & joins[pieces[..., 1:], 0]), (1, 0), value=True)


class FusionAdapter(nn.Module):
    """Its last projections start at zero, so at first it changes nothing."""

    halves: Tensor
    joins: Tensor
    scale: Tensor  # The size of an embedding's entries. T5's are so large that they would saturate the attention.

    def __init__(self, shape: BpeattConfig, candidates: int, candidate_dropout: float) -> None:
        super().__init__()
        self.candidates, self.candidate_dropout, self.fusion = candidates, candidate_dropout, Fusion(shape)
        self.fusion.silence()
        self.register_buffer("halves", torch.full((shape.vocab_size, 2), -1))
        self.register_buffer("joins", torch.zeros((shape.vocab_size, 2), dtype=torch.bool))
        self.register_buffer("scale", torch.ones(()))

    def forward(self, input_ids: Tensor, embed: Callable[[Tensor], Tensor]) -> Tensor:
        """From [batch, length] to the fused embeddings, [batch, length, width]."""
        ids, embeddings = input_ids.flatten(), embed(input_ids)
        word = begins_word(input_ids, self.joins).flatten().cumsum(0)
        rare = (word.bincount()[word] > 1).nonzero().squeeze(1)
        pieces, words = [ids[rare]], [word[rare]]
        for number in range(self.candidates):
            candidate, places = undo_merges(ids[rare], self.halves, self._chooser(number))
            pieces.append(candidate)
            words.append(word[rare][places])

        # One long sequence, in which each rare word's own pieces are followed by its candidates'.
        numbers, order = torch.cat(words).sort(stable=True)
        roles = Roles((order < len(rare))[None], torch.ones_like(order, dtype=torch.bool)[None], numbers[None])
        members = embed(torch.cat(pieces)[order][None]) / self.scale
        update = (self.fusion(members, roles)[0] - members[roles.kept]) * self.scale
        return embeddings.flatten(0, 1).index_add(0, rare, update.to(embeddings.dtype)).view_as(embeddings)

    def _chooser(self, number: int) -> Callable[[Tensor, Tensor], Tensor]:
        """Outside training a choice depends on the piece alone, so a word is always read alike."""
        if self.training:
            return lambda pieces, _: torch.rand(len(pieces), device=pieces.device) < self.candidate_dropout
        return lambda pieces, _: pieces * (_HASH_FACTOR + number) % _HASH_RANGE < self.candidate_dropout * _HASH_RANGE
