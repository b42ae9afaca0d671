"""A granularity above the piece: two source pieces that belong together, such as `▁tank ▁top`, share a vector."""

import torch
from torch import Tensor, nn


class Phrases(nn.Module):
    """Row `i` of `pairs` holds the ids of phrase `i`'s two pieces. The rows are sorted."""

    pairs: Tensor

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.register_buffer("pairs", torch.zeros(count, 2, dtype=torch.int64))
        self.weight = nn.Parameter(torch.zeros(count, width))

    def find(self, ids: Tensor, sentences: Tensor) -> Tensor:
        """For each of `ids`, the phrase that it forms with the next in its sentence, or -1. All three are flat."""
        known, keys = self.pairs[:, 0] << 32 | self.pairs[:, 1], ids << 32 | ids.roll(-1)
        found = torch.searchsorted(known, keys).clamp(max=len(known) - 1)
        has_next = sentences == nn.functional.pad(sentences[1:], (0, 1), value=-1)
        return found.where((known[found] == keys) & has_next, -1)

    def vectors(self, found: Tensor) -> Tensor:
        return nn.functional.embedding(found.clamp(min=0), self.weight) * (found >= 0)[:, None]

    def forward(self, ids: Tensor, sentences: Tensor, dropout: float) -> Tensor:
        """For each of `ids`, the sum of the phrases that it begins and ends. Dropout drops a phrase whole."""
        found = self.find(ids, sentences)
        if self.training and dropout:
            found = found.masked_fill(torch.rand(found.shape, device=found.device) < dropout, -1)
        begun = self.vectors(found)
        return begun + begun.roll(1, 0)
