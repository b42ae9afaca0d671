"""What training and translating need of a tokenizer, whether it is ours or a pretrained model's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from ..segmentation.ragged import Ragged
from ..segmentation.scheme import Scheme, Side
from ..segmentation.splitter import Segmentation
from ..segmentation.vocabulary import EOS, PAD, UNK


class Tokenizer(Protocol):
    """`BpeattTokenizer` explains each of these."""

    @property
    def scheme(self) -> Scheme: ...

    @property
    def added_tokens_encoder(self) -> dict[str, int]: ...

    def __len__(self) -> int: ...

    def segment(
        self, texts: Sequence[str], side: Side = "source", seed: Any = None, sources: Sequence[str] | None = None
    ) -> Segmentation: ...

    def with_settings(self, **changes: Any) -> Self: ...

    def bytes_of(self, index: int) -> bytes: ...

    def decode(self, ids: list[int], skip_special_tokens: bool) -> str: ...

    def serialize(self) -> dict[str, bytes]: ...

    def save_pretrained(self, folder: str | Path) -> object: ...


class Frame(NamedTuple):
    """The ids around a sentence's pieces. The defaults are those of our own models.

    >>> Frame(before_source=(7, 8)).sources(Ragged.from_lists([[20], [21, 22]])).tolist()
    [[7, 8, 20, 1], [7, 8, 21, 22, 1]]
    """

    before_source: tuple[int, ...] = ()  # A language code, or T5's instruction.
    after_source: tuple[int, ...] = (EOS,)
    start: int = PAD  # The decoder's first input.
    before_target: tuple[int, ...] = ()  # A language code that the decoder is made to write first.
    end: int = EOS
    pad: int = PAD
    positions: int = 2**31  # The most ids that the model can read. A longer sentence loses its end.
    unknown: int = UNK  # Training text has no use for this id, so it tags a back-translated source.

    def sources(self, pieces: Ragged) -> Ragged:
        return self._around(pieces, self.before_source, self.after_source)

    def labels(self, pieces: Ragged) -> Ragged:
        return self._around(pieces, self.before_target, (self.end,))

    def _around(self, pieces: Ragged, before: tuple[int, ...], after: tuple[int, ...]) -> Ragged:
        if pieces.lengths.max(initial=0) > (room := self.positions - len(before) - len(after)):
            pieces = Ragged.from_lengths(pieces.values[pieces.columns < room], pieces.lengths.clip(max=room))
        places = np.stack([pieces.starts] * len(before) + [pieces.offsets[1:]] * len(after), axis=1).ravel()
        values = np.insert(pieces.values, places, np.tile([*before, *after], len(pieces)))
        return Ragged.from_lengths(values, pieces.lengths + len(before) + len(after))


def single_stream[T: Tokenizer](tokenizer: T) -> T:
    """For looking at words. SGMR's own rows join two segmentations of a sentence, so it gives its BPE one."""
    return getattr(tokenizer, "bpe_stream", tokenizer)


def frame_of(tokenizer: Tokenizer) -> Frame:
    return getattr(tokenizer, "frame", Frame())
