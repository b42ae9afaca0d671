"""A stock tokenizer's vocabulary, and the tables that the methods need about it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import regex
import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from ...segmentation.ragged import Ragged
from ...segmentation.scheme import Side
from ...segmentation.vocabulary import WORD_START

# How each kind of model writes a language: Marian, M2M100, mBART, NLLB, and T5 as in MADLAD-400.
_CODE = re.compile(r">>(.+)<<|__([a-z]{2,3})__|([a-z]{2,3})_[A-Z]{2}|([a-z]{2,3}_[A-Z][a-z]{3})|<2([a-z][\w-]+)>")
_OF_A_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]")


@dataclass(frozen=True, eq=False)
class Pieces:
    stock: PreTrainedTokenizerBase
    _is_known: dict[tuple[str, Side], bool] = field(default_factory=dict)

    @cached_property
    def ids(self) -> dict[str, int]:
        return self.stock.get_vocab() | getattr(self.stock, "lang_token_to_id", {})  # M2M100 keeps its codes apart.

    @cached_property
    def size(self) -> int:
        return max(self.ids.values()) + 1

    @cached_property
    def codes(self) -> dict[str, str]:
        """The language that each language code stands for."""
        return {token: match[match.lastindex or 0] for token in self.ids if (match := _CODE.fullmatch(token))}

    @cached_property
    def control_ids(self) -> list[int]:
        return sorted({*self.stock.all_special_ids, *map(self.ids.__getitem__, self.codes)})

    @cached_property
    def of_text(self) -> dict[str, int]:
        """The ids of the pieces that spell text."""
        control = set(self.control_ids)
        return {piece: index for piece, index in self.ids.items() if index not in control}

    @property
    def has_two_vocabularies(self) -> bool:
        return getattr(self.stock, "separate_vocabs", False)

    def encode(self, texts: Sequence[str], side: Side = "source") -> Ragged:
        """The stock ids, with nothing around them. A control token that is spelled out in a text is unknown."""
        if not texts:
            return Ragged.from_lists([])
        keyword = "text_target" if side == "target" and hasattr(self.stock, "spm_target") else "text"
        options = {"add_special_tokens": False, "return_attention_mask": False, "verbose": False}
        ids = Ragged.from_lists(self.stock(**{keyword: list(texts)}, split_special_tokens=True, **options)["input_ids"])
        ids.values[np.isin(ids.values, self.control_ids)] = self.stock.unk_token_id
        return ids

    def knows(self, character: str, side: Side = "source") -> bool:
        """It is tried twice over: Marian finds a lone character of its other side, but two of them become <unk>."""
        if (character, side) not in self._is_known:
            self._is_known[character, side] = self.stock.unk_token_id not in self.encode([2 * character], side).values
        return self._is_known[character, side]

    def can_spell(self, source: str) -> bool:
        return all(map(self.knows, set(source))) or self.stock.unk_token_id not in self.encode([source]).values

    @cached_property
    def halves(self) -> Tensor:
        """Each piece as two others. Ids run from common to rare, so this is the cut with the commonest halves."""
        table, ids = np.full((self.size, 2), -1), self.of_text
        for piece, index in ids.items():
            cuts = ((ids.get(piece[:place]), ids.get(piece[place:])) for place in range(1, len(piece)))
            pairs = [(left, right) for left, right in cuts if left is not None and right is not None]
            table[index] = min(pairs, key=max, default=(-1, -1))
        return torch.from_numpy(table)

    @cached_property
    def joins(self) -> Tensor:
        """Whether each piece can go on with the word before it, and whether the next piece can go on with its word."""
        table = np.zeros((self.size, 2), bool)
        for piece, index in self.of_text.items():
            table[index] = bool(_OF_A_WORD.match(piece)), piece == WORD_START or bool(_OF_A_WORD.match(piece[-1:]))
        return torch.from_numpy(table)
