"""The settings that say how each side of a sentence pair is segmented."""

from dataclasses import dataclass
from typing import Literal

Side = Literal["source", "target"]

WORD_SEGMENTERS = ("spm", "sdpe", "wdpe-lm", "wdpe-mass", "wdpe-mask")
SENTENCE_SEGMENTERS = ("ssdpe-lm", "ssdpe-mass", "ssdpe-mask", "dpe")
LEARNED_SEGMENTERS = WORD_SEGMENTERS + SENTENCE_SEGMENTERS
CANDIDATES = ("bpe-dropout", "forced-dropout", "characters", *WORD_SEGMENTERS)


@dataclass(frozen=True)
class Scheme:
    """Each field is also a keyword of the tokenizer and an option of the command line."""

    source_segmenter: str = "bpe"
    target_segmenter: str = "bpe"
    # Draw that side's segmentation whenever a seed is given. A draw from BPE is BPE-dropout.
    sample_source: bool = False
    sample_target: bool = False
    # Draw a word alike wherever it occurs in a pair, so that a name can still be copied piece by piece.
    shared_draws: bool = False
    # Unless 0, draw mostly rare words: one seen this often half the time, and one that is split anyway every time.
    draw_frequency: int = 0
    bpe_dropout: float = 0.1
    temperature: float = 1.0  # of draws from a lattice

    # The Mixed Granularity Sequence. With no candidates the source has no markers and gets no fusion.
    num_candidates: int = 0
    candidate: str = "bpe-dropout"
    rare_frequency: int = 0  # Unsplit words seen fewer times than this count as rare too,
    rare_probability: float = 0.0  # and so does any word, with this probability.

    num_merges: int | None = None  # Apply only the first so many merges.
    pretokenized: bool = False
    lowercase: bool = False
    dictionary_breaks: bool = False  # Let ICU find the words of scripts that have no spaces.

    def __post_init__(self) -> None:
        choices = {
            "source_segmenter": ("bpe", *(name for name in LEARNED_SEGMENTERS if name != "dpe")),
            "target_segmenter": ("bpe", *LEARNED_SEGMENTERS),
            "candidate": CANDIDATES,
        }
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} must be one of {', '.join(allowed)}, not {getattr(self, name)!r}")
        for name in ("bpe_dropout", "rare_probability"):
            if not 0 <= getattr(self, name) <= 1:
                raise ValueError(f"{name} is a probability, so it cannot be {getattr(self, name)}")
        for name in ("num_candidates", "rare_frequency", "draw_frequency", "num_merges"):
            if (getattr(self, name) or 0) < 0:
                raise ValueError(f"{name} cannot be negative")
        if self.temperature <= 0:
            raise ValueError("temperature must be above 0")

    @property
    def learned_side(self) -> Side:
        """The side to show when a user names none: the target if only it has a learned segmenter."""
        return "target" if self.source_segmenter == "bpe" != self.target_segmenter else "source"

    def segmenter(self, side: Side) -> str:
        return self.source_segmenter if side == "source" else self.target_segmenter

    def samples(self, side: Side) -> bool:
        return self.sample_source if side == "source" else self.sample_target

    def has_candidates(self, side: Side) -> bool:
        return side == "source" and self.num_candidates > 0

    def learned_segmenters(self) -> list[str]:
        """The segmenters that must be trained before this scheme can be used."""
        used = [self.source_segmenter, self.target_segmenter, self.candidate if self.num_candidates else "bpe"]
        return [name for name in LEARNED_SEGMENTERS if name in used]
