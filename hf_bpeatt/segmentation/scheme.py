"""The settings that say how each side of a sentence pair is segmented."""

from dataclasses import dataclass
from typing import Annotated, Literal

Side = Literal["source", "target"]

COUNT_SEGMENTERS = ("spm", "sdpe")
WORD_SEGMENTERS = (*COUNT_SEGMENTERS, "wdpe-lm", "wdpe-mass", "wdpe-mask")
SENTENCE_SEGMENTERS = ("ssdpe-lm", "ssdpe-mass", "ssdpe-mask", "dpe")
LEARNED_SEGMENTERS = WORD_SEGMENTERS + SENTENCE_SEGMENTERS
CANDIDATES = ("bpe-dropout", "forced-dropout", "characters", *WORD_SEGMENTERS)


@dataclass(frozen=True)
class Scheme:
    """Each field is also a keyword of the tokenizer and an option of the command line."""

    source_segmenter: Annotated[str, "bpe, spm, sdpe, wdpe-* or ssdpe-*"] = "bpe"
    target_segmenter: Annotated[str, "any of those, or dpe"] = "bpe"
    # A draw is one random segmentation: by BPE-dropout, or from a learned segmenter's lattice. It needs a seed.
    sample_source: Annotated[bool, "draw the source's segmentation anew each epoch"] = False
    sample_target: Annotated[bool, "draw the target's segmentation anew each epoch"] = False
    shared_draws: Annotated[bool, "draw a word alike wherever it occurs in a pair, so that it can be copied"] = False
    draw_frequency: Annotated[int, "unless 0, draw mostly rare words: one seen this often half the time"] = 0
    bpe_dropout: Annotated[float, "the probability of skipping a merge in a draw from BPE"] = 0.1
    temperature: Annotated[float, "of draws from a learned segmenter; higher gives more variety"] = 1.0

    # The Mixed Granularity Sequence. With no candidates the source has no markers and gets no fusion.
    num_candidates: Annotated[int, "other segmentations that are fused into each rare word"] = 0
    candidate: Annotated[str, "their kind: bpe-dropout, forced-dropout, characters, spm, sdpe or wdpe-*"] = (
        "bpe-dropout"
    )
    rare_frequency: Annotated[int, "unsplit words seen fewer times than this count as rare too"] = 0
    rare_probability: Annotated[float, "any word counts as rare with this probability"] = 0.0

    # `Translator` and `BpeattTrainer` add these candidates. A plain call of the tokenizer does not.
    copy_slots: Annotated[bool, "carry links, numbers, tags, unknown names and terms as slots; mend odd case"] = False
    near_words: Annotated[bool, "fuse a known word that is spelled nearly alike into each unknown one"] = False

    num_merges: Annotated[int | None, "apply only the first so many merges"] = None
    pretokenized: Annotated[bool, "split words at spaces only"] = False
    lowercase: Annotated[bool, "lower-case all text"] = False
    word_marks: Annotated[str, "punctuation that counts as letters, as in ha'e; by default learned from the text"] = ""
    dictionary_breaks: Annotated[bool, "let ICU find the words of unspaced scripts; by default if the text has any"] = (
        False
    )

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

    @property
    def has_hints(self) -> bool:
        return self.copy_slots or self.near_words

    def segmenter(self, side: Side) -> str:
        return self.source_segmenter if side == "source" else self.target_segmenter

    def samples(self, side: Side) -> bool:
        return self.sample_source if side == "source" else self.sample_target

    def has_candidates(self, side: Side) -> bool:
        return side == "source" and self.num_candidates > 0

    def wants_variety_from(self, segmenter: str) -> bool:
        """Whether it is drawn from or gives candidates."""
        drawn = [self.source_segmenter] * self.sample_source + [self.target_segmenter] * self.sample_target
        return segmenter in drawn or (self.num_candidates > 0 and segmenter == self.candidate)

    def learned_segmenters(self) -> list[str]:
        """The segmenters that must be trained before this scheme can be used."""
        used = [self.source_segmenter, self.target_segmenter, self.candidate if self.num_candidates else "bpe"]
        return [name for name in LEARNED_SEGMENTERS if name in used]
