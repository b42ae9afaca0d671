"""Linear layers run on real tokens only, as rows. Attention needs sentences, as a padded grid."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

# A CPU compiles a bf16 kernel for each new matrix shape, so row counts are rounded up to keep shapes few.
_ROW_COUNTS_PER_DOUBLING = 8
_SMALLEST_ROUNDING = 32


@dataclass(frozen=True, eq=False)
class Packing:
    """Which cell of a [batch, length] grid each row fills. Rows after the last real one are filler."""

    batch: int
    length: int
    mask: Tensor | None = None  # The cells that hold a row; None if all do.
    cells: Tensor | None = None  # The flat cell of each real row.
    filler: int = 0
    positions: Tensor | None = None  # Each cell's position in its sentence; None if that is its column.

    @classmethod
    def of(cls, mask: Tensor) -> "Packing":
        cells = mask.flatten().nonzero().squeeze(1)
        filler = 0
        if mask.device.type == "cpu" and torch.is_autocast_enabled("cpu"):
            step = max(_SMALLEST_ROUNDING, (1 << len(cells).bit_length()) // (2 * _ROW_COUNTS_PER_DOUBLING))
            filler = -len(cells) % step
        return cls(mask.shape[0], mask.shape[1], mask, cells, filler)

    @classmethod
    def in_place(cls, mask: Tensor) -> "Packing":
        """Rows stay in their own cells, and the gaps between them count for no position."""
        return replace(cls.of(mask), positions=(mask.cumsum(1) - 1).clamp(min=0))

    @classmethod
    def of_lengths(cls, lengths: Tensor) -> "Packing":
        """Rows fill each line of the grid from the left."""
        longest = int(lengths.max()) if len(lengths) else 0
        return cls.of(torch.arange(longest, device=lengths.device) < lengths[:, None])

    @cached_property
    def _sources(self) -> Tensor:
        assert self.cells is not None
        return torch.nn.functional.pad(self.cells, (0, self.filler))

    def pad(self, rows: Tensor) -> Tensor:
        """Append the filler to the real rows."""
        return torch.cat([rows, rows.new_zeros(self.filler, *rows.shape[1:])]) if self.filler else rows

    def real(self, rows: Tensor) -> Tensor:
        return rows[: len(rows) - self.filler] if self.filler else rows

    def to_rows(self, grid: Tensor) -> Tensor:
        """[batch, length, ...] to [rows, ...]"""
        flat = grid.flatten(0, 1)
        return flat if self.cells is None else flat.index_select(0, self._sources)

    def to_grid(self, rows: Tensor) -> Tensor:
        """[rows, width] to [batch, length, width], with zeros in the empty cells."""
        if self.cells is not None:
            empty = rows.new_zeros(self.batch * self.length, rows.shape[1])
            rows = empty.index_copy_(0, self.cells, self.real(rows))
        return rows.view(self.batch, self.length, rows.shape[1])

    @cached_property
    def key_mask(self) -> Tensor | None:
        """The keys that may be attended to, shaped to broadcast over heads and queries."""
        return None if self.mask is None else self.mask[:, None, None, :]
