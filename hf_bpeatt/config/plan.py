"""Everything that decides a run, in sections.

A setting is declared once: as a field whose annotation carries its help text, here or beside the code that it steers.
`settings.py` derives the command line and the config file from those fields.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from ..data.cleaning import Cleaning
from ..segmentation.network import NetworkConfig
from ..segmentation.scheme import Scheme
from .inputs import Inputs
from .methods import DEFAULT_METHOD

type Settings = Mapping[str, Any]  # Values by the flat names that users type.


@dataclass(frozen=True)
class Recipe:
    method: Annotated[str, "how text is segmented and read"] = DEFAULT_METHOD
    preset: Annotated[str, "the model's size and schedule; by default chosen by corpus, budget and device"] = "tiny"
    co_teaching: Annotated[bool, "with sgmr: let each stream go on to learn from the other's translations"] = True


@dataclass(frozen=True)
class Adaptation:
    lora: Annotated[bool, "train LoRA adapters, in far less memory, and save them merged"] = False
    lora_rank: Annotated[int, "their rank"] = 16

    def __post_init__(self) -> None:
        if self.lora_rank < 1:
            raise ValueError("lora_rank must be at least 1")


@dataclass(frozen=True)
class Synthesis:
    text_ratio: Annotated[float, "the most lines of --target-text to use for each real pair"] = 10.0

    def __post_init__(self) -> None:
        if self.text_ratio <= 0:
            raise ValueError("text_ratio must be above 0")


@dataclass(frozen=True)
class VocabularySize:
    vocab_size: Annotated[int | None, "pieces to learn, characters included; by default sized by the corpus"] = None
    merges: Annotated[int | None, "merges to learn, in place of vocab_size"] = None

    def __post_init__(self) -> None:
        if self.vocab_size is not None and self.merges is not None:
            raise ValueError("give vocab_size or merges, not both")
        if (self.vocab_size is not None and self.vocab_size < 2) or (self.merges or 0) < 0:
            raise ValueError("vocab_size must be at least 2, and merges at least 0")


@dataclass(frozen=True)
class SegmenterTraining:
    segmenter_steps: Annotated[
        int | None, "updates of its network; by default a pass over its text, within 600 to 5,000"
    ] = None
    segmenter_batch_symbols: Annotated[int, "characters in each of its batches"] = 2048
    segmenter_learning_rate: Annotated[float, "its peak learning rate"] = 1e-2
    damping: Annotated[
        Literal["none", "tenth", "sqrt", "log", "one"] | None,
        "turns a word's count into its weight: none (WDPE's default), tenth, sqrt, log (sdpe's) or one",
    ] = None

    def __post_init__(self) -> None:
        if (self.segmenter_steps is not None and self.segmenter_steps < 1) or self.segmenter_batch_symbols < 1:
            raise ValueError("the segmenter needs at least 1 step, and 1 symbol in a batch")


@dataclass(frozen=True)
class Decoding:
    beam: Annotated[int, "hypotheses kept in search; saved with the model"] = 5
    length_penalty: Annotated[float, "higher prefers longer translations; saved with the model"] = 1.0
    bleu_tokenizer: Annotated[str | None, "sacrebleu's tokenizer; by default the target language's"] = None

    def __post_init__(self) -> None:
        if self.beam < 1:
            raise ValueError("the beam must be at least 1")


@dataclass(frozen=True)
class Start:
    """What the tokenizer or model that a run starts from has already decided."""

    settings: Settings  # Those that it was made with. A model's include its shape, preset and search.
    segmenters: frozenset[str]
    has_phrases: bool = False


@dataclass(frozen=True, eq=False)
class Plan:
    inputs: Inputs
    start: Start | None
    recipe: Recipe
    adaptation: Adaptation
    synthesis: Synthesis
    cleaning: Cleaning
    vocabulary: VocabularySize
    scheme: Scheme
    network: NetworkConfig
    segmenter_training: SegmenterTraining
    decoding: Decoding
    # Keywords of `BpeattConfig` and `BpeattTrainingArguments`. Neither can be made yet: the one needs the
    # vocabulary, and making the other joins the processes of a distributed job.
    model: Settings
    training: Settings

    chosen: Settings  # What the preset, the method, the start or the user set. The rest are the declared defaults.
    given: Settings  # The part that the user set.

    @property
    def trains(self) -> bool:
        """A budget of no epochs only scores the starting model."""
        return not (self.inputs.init_from and self.given.get("num_train_epochs") == 0)

    @property
    def new_segmenters(self) -> list[str]:
        """Those that may have to be trained: the start brings none, or its vocabulary may grow."""
        needed = self.scheme.learned_segmenters()
        if not self.start or self.inputs.init_from or self.scheme.copy_slots > self.start.settings["copy_slots"]:
            return needed
        return [name for name in needed if name not in self.start.segmenters]
