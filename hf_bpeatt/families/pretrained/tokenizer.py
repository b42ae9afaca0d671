"""The methods over a pretrained model's own vocabulary. What is saved is its stock tokenizer."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from transformers import AutoTokenizer, PreTrainedTokenizerBase

from ...feeding.tokenizer import Frame
from ...modeling.adapter import begins_word, undo_merges
from ...segmentation.ragged import Ragged
from ...segmentation.scheme import Scheme, Side
from ...segmentation.seeds import mix, uniform
from ...segmentation.splitter import Segmentation
from ...segmentation.tokenization_bpeatt import BpeattTokenizer
from ...segmentation.vocabulary import WORD_START
from ...storage import FETCH_AGAIN, find_file
from .pieces import Pieces

_SETTINGS = "bpeatt"  # Our key in `tokenizer_config.json`.


def load_stock(name: str | Path) -> PreTrainedTokenizerBase:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")  # Marian never calls it.
            stock = AutoTokenizer.from_pretrained(str(name), trust_remote_code=False)
    except Exception as error:  # Each kind of tokenizer fails in its own way.
        raise ValueError(f"the tokenizer of {name} is missing or damaged ({error}); {FETCH_AGAIN}") from None
    if not any(find_file(name, file) for file in stock.vocab_files_names.values() if "config" not in file):
        raise ValueError(f"{name} has no vocabulary, such as tokenizer.json; {FETCH_AGAIN}")
    return stock


@dataclass(frozen=True, eq=False)
class StockTokenizer:
    """Here the segmenter `bpe` is the model's own, whatever its kind. Candidates are left to the fusion adapter."""

    pieces: Pieces
    scheme: Scheme
    method: str | None = None
    # Holds a learned segmenter of the target, over the pieces that its training text can use.
    lattice: BpeattTokenizer | None = None
    frame: Frame = Frame()  # noqa: RUF009

    @classmethod
    def around(cls, stock: PreTrainedTokenizerBase) -> Self:
        return cls(Pieces(stock), Scheme())

    @classmethod
    def load(cls, name: str | Path) -> Self:
        stock = load_stock(name)
        saved = stock.init_kwargs.get(_SETTINGS, {})
        scheme, lattice = Scheme(**saved.get("scheme", {})), None
        if scheme.learned_segmenters():
            files = (find_file(name, file) for file in BpeattTokenizer.vocab_files_names.values())
            paths = [file and str(file) for file in files]
            lattice = BpeattTokenizer(*paths, name_or_path=str(name), **asdict(lattice_scheme(scheme)))  # type: ignore[arg-type]
        return cls(Pieces(stock), scheme, saved.get("method"), lattice)

    def save_pretrained(self, folder: str | Path) -> None:
        stock = self.pieces.stock
        stock.init_kwargs[_SETTINGS] = {"method": self.method, "scheme": asdict(self.scheme)}
        stock.save_pretrained(folder)
        if self.lattice is not None:
            self.lattice.save_vocabulary(str(folder))

    def serialize(self) -> dict[str, bytes]:
        own = {} if self.lattice is None else self.lattice.serialize()
        return own | {"pieces": json.dumps(sorted(self.pieces.ids.items())).encode()}

    @property
    def added_tokens_encoder(self) -> dict[str, int]:
        return self.pieces.stock.added_tokens_encoder

    def __len__(self) -> int:
        return max(self.pieces.size, len(getattr(self.pieces.stock, "target_encoder", ())))

    def with_settings(self, **changes: Any) -> Self:
        return replace(self, scheme=replace(self.scheme, **changes))

    def decode(self, ids: list[int], skip_special_tokens: bool) -> str:
        return self.pieces.stock.decode(ids, skip_special_tokens=skip_special_tokens)

    def bytes_of(self, index: int) -> bytes:
        return self.pieces.stock.convert_ids_to_tokens(index).replace(WORD_START, " ").encode()

    def segment(
        self, texts: Sequence[str], side: Side = "source", seed: Any = None, sources: Sequence[str] | None = None
    ) -> Segmentation:
        """`seed` has one number for each text."""
        ids = self.pieces.encode(texts, side)
        if self.scheme.segmenter(side) != "bpe":
            ids = self._by_lattice(ids, seed, sources)
        elif seed is not None and self.scheme.samples(side):
            ids = self._drawn(ids, mix(seed, side == "target"))
        return self.in_words(ids)

    def in_words(self, ids: Ragged) -> Segmentation:
        pieces = torch.from_numpy(ids.values).clamp(max=self.pieces.size - 1)
        is_start = begins_word(pieces, self.pieces.joins).numpy()[: len(pieces)] | (ids.columns == 0)
        starts = np.flatnonzero(is_start)
        return Segmentation(Ragged(ids.values, np.append(starts, len(pieces))), np.searchsorted(starts, ids.offsets))

    def _drawn(self, ids: Ragged, seeds: np.ndarray) -> Ragged:
        keys = mix(seeds[ids.rows], ids.columns)

        def is_cut(pieces: Tensor, places: Tensor) -> Tensor:
            return torch.from_numpy(uniform(keys[places.numpy()], pieces.numpy()) < self.scheme.bpe_dropout)

        pieces, places = undo_merges(torch.from_numpy(ids.values), self.pieces.halves, is_cut)
        return Ragged(pieces.numpy(), np.searchsorted(places.numpy(), ids.offsets))

    @cached_property
    def _stock_ids(self) -> np.ndarray:
        """For each id of the lattice, or -1."""
        assert self.lattice is not None
        return np.array([self.pieces.of_text.get(token, -1) for token in self.lattice.vocabulary.tokens])

    def _by_lattice(self, ids: Ragged, seeds: Any, sources: Sequence[str] | None) -> Ragged:
        """It cuts the text as the stock tokenizer has normalised it. A row with an unknown character stays as it is."""
        assert self.lattice is not None
        spell = self.pieces.stock.convert_ids_to_tokens
        texts = ["".join(spell(row)).replace(WORD_START, " ").removeprefix(" ") for row in ids.tolist()]
        cut = self.lattice.segment(texts, "target", seeds, sources).sentences
        cut = Ragged(self._stock_ids[cut.values], cut.offsets)
        kept = np.union1d(cut.rows[cut.values < 0], ids.rows[ids.values == self.pieces.stock.unk_token_id])
        return cut.replace(kept, ids.take(kept))


def lattice_scheme(scheme: Scheme) -> Scheme:
    """SentencePiece's words end only at spaces."""
    kept = {name: getattr(scheme, name) for name in ("target_segmenter", "sample_target", "temperature")}
    return Scheme(pretokenized=True, **kept)
