"""How the model knows word order: sinusoids added to the embeddings, or rotary positions (Su et al. 2021)."""

from functools import cache

import torch
from torch import Tensor


def _angles(positions: Tensor, width: int) -> Tensor:
    return positions[..., None] * 10_000 ** -(torch.arange(0, width, 2, device=positions.device) / width)


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """Marian's position vectors: all the sines, then all the cosines."""
    angles = _angles(positions, width)
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


@cache
def _turns(doublings: int, width: int, device: torch.device) -> Tensor:
    """The rotation at each of the first `2 ** doublings` positions, as complex numbers."""
    with torch.inference_mode(False):  # Training may use the same table later.
        angles = _angles(torch.arange(2**doublings, device=device), width)
        return torch.complex(angles.cos(), angles.sin())


def rotate(grid: Tensor, first: int, positions: Tensor | None = None) -> Tensor:
    """Turn each pair of features by an angle that grows with its position, so that scores depend on distance alone.

    `grid` is [batch, heads, length, head width], and begins at position `first` unless `positions` gives each cell's.
    """
    length, width = grid.shape[2:]
    turns = _turns(int(first + length).bit_length(), width, grid.device)
    turns = turns[first : first + length] if positions is None else turns[positions][:, None]
    exact = grid.to(torch.promote_types(grid.dtype, torch.float32))  # There is no complex bf16.
    return torch.view_as_real(torch.view_as_complex(exact.unflatten(3, (-1, 2))) * turns).flatten(3).to(grid.dtype)
