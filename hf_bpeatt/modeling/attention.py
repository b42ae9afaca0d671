"""Multi-head attention over packed rows, shared by fusion, encoder and decoder."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import Cache

from .packing import Packing
from .positions import rotate

# cuDNN, which recent GPUs prefer, makes a plan for each new shape, and nearly every batch has a new one.
_WITHOUT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float, layer_index: int = 0, rotary: bool = False) -> None:
        super().__init__()
        self.heads, self.head_width = heads, width // heads
        self.dropout, self.layer_index, self.rotary = dropout, layer_index, rotary
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (nn.Linear(width, width) for _ in range(4))

    def forward(
        self,
        rows: Tensor,
        packing: Packing,
        mask: Tensor | None,
        memory: tuple[Tensor, Packing] | None = None,
        cache: Cache | None = None,
        need_weights: bool = False,
        rotates_memory: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """Attend from `rows` to themselves, or to `memory`, wherever `mask` is true.

        With `rotates_memory`, it is another reading of the same sentences, whose positions count as their own do.
        """
        if memory is None:
            queries, keys, values = self._project(rows, packing, self.q_proj, self.k_proj, self.v_proj)
            if self.rotary:
                seen = 0 if cache is None else int(cache.get_seq_length(self.layer_index))
                queries, keys = (rotate(grid, seen, packing.positions) for grid in (queries, keys))
            if cache is not None:
                keys, values = cache.update(keys, values, self.layer_index)
        else:
            (queries,) = self._project(rows, packing, self.q_proj)
            if cache is not None and cache.get_seq_length(self.layer_index):
                keys, values = cache.layers[self.layer_index].keys, cache.layers[self.layer_index].values
            else:
                keys, values = self._project(*memory, self.k_proj, self.v_proj)
                if cache is not None:
                    cache.update(keys, values, self.layer_index)
            if self.rotary and rotates_memory:
                queries, keys = rotate(queries, 0), rotate(keys, 0)

        dropout = self.dropout if self.training else 0.0
        mixed, weights = _attend(queries, keys, values, mask, dropout, packing if need_weights else None)
        return self.out_proj(packing.to_rows(mixed.transpose(1, 2).flatten(2))), weights

    def _project(self, rows: Tensor, packing: Packing, *projections: nn.Module) -> tuple[Tensor, ...]:
        """Apply each projection, giving [batch, heads, length, head width] for each."""
        # In training one large product is faster. Wrapped layers, such as LoRA's, must be called instead.
        if self.training and len(projections) > 1 and all(type(projection) is nn.Linear for projection in projections):
            weight, bias = (torch.cat([getattr(p, name) for p in projections]) for name in ("weight", "bias"))
            grids = packing.to_grid(nn.functional.linear(rows, weight, bias)).chunk(len(projections), dim=2)
        else:
            grids = tuple(packing.to_grid(projection(rows)) for projection in projections)
        return tuple(grid.view(*grid.shape[:2], self.heads, self.head_width).transpose(1, 2) for grid in grids)


def _attend(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, dropout: float, shown: Packing | None
) -> tuple[Tensor, Tensor | None]:
    """With `shown`, the queries' packing, it gives the weights too. They are zero where there is no query."""
    if queries.device.type == "cpu" and torch.is_autocast_enabled("cpu"):
        # On sentence-sized inputs a CPU's bf16 attention is several times slower than its fp32.
        with torch.autocast("cpu", enabled=False):
            mixed, weights = _attend(queries.float(), keys.float(), values.float(), mask, dropout, shown)
        return mixed.to(queries.dtype), weights
    if shown is None:
        with sdpa_kernel(_WITHOUT_CUDNN) if queries.is_cuda else nullcontext():
            return nn.functional.scaled_dot_product_attention(queries, keys, values, mask, dropout), None
    scores = queries @ keys.mT * queries.shape[-1] ** -0.5
    if mask is not None:
        scores = scores.masked_fill(~mask, torch.finfo(scores.dtype).min)
    weights = scores.softmax(-1) if shown.mask is None else scores.softmax(-1) * shown.mask[:, None, :, None]
    return nn.functional.dropout(weights, dropout) @ values, weights
