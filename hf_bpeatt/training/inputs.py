"""Everything that a run reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from datasets import Dataset, DatasetDict

from ..data.cache import file_digest
from ..data.corpus import Data, Files, load_corpus
from .tokenizer_learning import Material


@dataclass(frozen=True, eq=False)
class Inputs:
    data: Data
    src: str
    tgt: str
    train_files: Files = ()
    dev_files: Files = ()
    test_files: Sequence[Files] = ()
    encoding: str = "utf-8"
    tokenizer: str | Path | None = None  # Reuse this tokenizer's vocabulary and segmenters.
    init_from: str | Path | None = None  # Fine-tune this model.
    text: Files = ()  # More monolingual text for a segmenter.
    word_counts: str | Path | None = None
    codes: str | Path | None = None
    target_segmentation: str | Path | None = None

    def __post_init__(self) -> None:
        if sum(given is not None for given in (self.tokenizer, self.init_from, self.codes)) > 1:
            raise ValueError("--tokenizer, --init-from and --codes each fix the vocabulary, so give only one of them")

    def corpus(self, lowercase: bool) -> DatasetDict:
        return load_corpus(
            self.data,
            self.src,
            self.tgt,
            train=self.train_files,
            dev=self.dev_files,
            tests=self.test_files,
            encoding=self.encoding,
            lowercase=lowercase,
        )

    def material(self, pairs: Dataset) -> Material:
        return Material(pairs, self.text, self.word_counts, self.codes, self.encoding)

    def digests(self) -> dict[str, str | None]:
        """Hashes of the files besides the corpus."""
        extra = [*self.text, *filter(None, [self.word_counts, self.codes, self.target_segmentation])]
        weights = sorted(Path(self.init_from).glob("*.safetensors")) if self.init_from else []
        return {"extra_files_digest": file_digest(map(Path, extra)), "starting_model_digest": file_digest(weights)}
