"""A BPE tokenizer that appends a Unigram tokenizer's pieces."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from ...segmentation.ragged import Ragged
from ...segmentation.scheme import Side
from ...segmentation.segmenters import Segmenter
from ...segmentation.splitter import Segmentation
from ...segmentation.tokenization_bpeatt import BpeattTokenizer, Seed
from ...segmentation.vocabulary import EOS, Vocabulary


class SgmrTokenizer(BpeattTokenizer):
    """It decodes the stream that `stream` names: 0 for A, or 1 for B."""

    _auto_class = None  # This code is not copied into checkpoints.
    vocab_files_names: ClassVar = BpeattTokenizer.vocab_files_names | {
        "unigram_vocab_file": "unigram_vocabulary.json",
        "unigram_segmenters_file": "unigram_segmenters.safetensors",
    }

    def __init__(
        self,
        *args: Any,
        unigram_vocab_file: str | Vocabulary | None = None,
        unigram_segmenters_file: str | Mapping[str, Segmenter] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        if unigram_vocab_file is None or unigram_segmenters_file is None:
            raise ValueError(f"{self.name_or_path} lacks unigram_vocabulary.json or unigram_segmenters.safetensors")
        self.stream = 0
        words = {
            name: getattr(self.scheme, name)
            for name in ("pretokenized", "lowercase", "dictionary_breaks", "word_marks")
        }
        self.unigram = BpeattTokenizer(
            unigram_vocab_file, unigram_segmenters_file, source_segmenter="spm", target_segmenter="spm", **words
        )

    @classmethod
    def joining(cls, bpe: BpeattTokenizer, unigram: BpeattTokenizer) -> Self:
        segmenters = unigram.splitter.segmenters
        return cls(
            bpe.vocabulary, unigram_vocab_file=unigram.vocabulary, unigram_segmenters_file=segmenters, **bpe.keywords()
        )

    def with_settings(self, segmenters: Mapping[str, Segmenter] | None = None, **changes: Any) -> Self:
        if changes.get("num_candidates"):
            raise ValueError("sgmr has no fusion, so it takes no candidates")
        return self.joining(BpeattTokenizer(self.vocabulary, **self.keywords() | changes), self.unigram)

    @property
    def bpe_stream(self) -> BpeattTokenizer:
        return BpeattTokenizer(self.vocabulary, **self.keywords())

    def segment(
        self, texts: Sequence[str], side: Side = "source", seed: Seed = None, sources: Sequence[str] | None = None
    ) -> Segmentation:
        return Segmentation(self.both_streams(texts, texts, side), np.arange(len(texts) + 1))

    def both_streams(self, for_a: Sequence[str], for_b: Sequence[str], side: Side) -> Ragged:
        a, b = super().segment(for_a, side).sentences, self.unigram.segment(for_b, side).sentences
        return Ragged.side_by_side([a.ending_in(EOS), Ragged(b.values + self.vocab_size, b.offsets)])

    def _decode(self, token_ids: int | list[int], skip_special_tokens: bool = False, **kwargs: Any) -> str:
        return (self.unigram._decode if self.stream else super()._decode)(token_ids, skip_special_tokens)

    def serialize(self) -> dict[str, bytes]:
        return super().serialize() | {f"unigram_{name}": content for name, content in self.unigram.serialize().items()}
