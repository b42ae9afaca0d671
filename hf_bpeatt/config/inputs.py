"""Everything that a run reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..data.corpus import Data, Files


@dataclass(frozen=True, eq=False)
class Inputs:
    data: Data = None
    src: str = ""
    tgt: str = ""
    train_files: Files = ()
    dev_files: Files = ()
    test_files: Sequence[Files] = ()
    columns: Sequence[str | int] | None = None  # A table's source and target.
    encoding: str = "utf-8"
    tokenizer: str | Path | None = None  # Reuse this tokenizer's vocabulary and segmenters.
    init_from: str | Path | None = None  # Fine-tune this model.
    text: Files = ()  # More monolingual text for a segmenter.
    word_counts: str | Path | None = None
    codes: str | Path | None = None
    target_segmentation: str | Path | None = None
    weights: Sequence[float] = ()  # One for each corpus of `train_files`.
    target_text: Files = ()  # Monolingual, to translate back.
    back_translator: str | Path | None = None  # The model that does so, in place of training one.
    source_text: Files = ()  # Monolingual, for the teacher to translate.
    teacher: str | Path | None = None

    def __post_init__(self) -> None:
        if sum(given is not None for given in (self.tokenizer, self.init_from, self.codes)) > 1:
            raise ValueError("--tokenizer, --init-from and --codes each fix the vocabulary, so give only one of them")
        for name, needed in [("source_text", "teacher"), ("back_translator", "target_text")]:
            if getattr(self, name) and not getattr(self, needed):
                raise ValueError(f"--{name} would have no effect without --{needed}".replace("_", "-"))
        if self.target_segmentation and (self.target_text or self.teacher):
            raise ValueError("--target-segmentation cannot say how to cut synthetic pairs; leave one of them out")
        for name in ("train_files", "dev_files", "text", "target_text", "source_text"):
            if isinstance(files := getattr(self, name), str | Path):
                object.__setattr__(self, name, [files])

    @property
    def origin(self) -> str | Path | None:
        """The tokenizer or model to start from."""
        return self.tokenizer or self.init_from
