"""What every family offers for opening and running its models. `builder.py` has what it offers for training."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from transformers import AutoTokenizer, PreTrainedConfig, PreTrainedModel

from ..feeding.tokenizer import Tokenizer, frame_of
from ..languages import is_other_language
from ..storage import FETCH_AGAIN, check_intact, find_file, find_weights
from .search import Engine, TorchEngine

if TYPE_CHECKING:
    from .builder import Builder


class Weights(NamedTuple):
    file: Path  # Or the index of several.
    revision: str | None = None  # On the Hub, if not that of the other files.


class Usage(NamedTuple):
    """How a model card's example calls the Auto classes."""

    needs: tuple[str, ...] = ("torch", "transformers")
    runs_code: bool = True  # That of the checkpoint.
    before: str = ""  # These two go around the sentence. With `after`, the tokenizer adds nothing itself.
    after: str = ""


class Family(ABC):
    """The defaults suit the models that this package makes from nothing."""

    model_types: ClassVar[tuple[str, ...]]
    tokenizer_classes: ClassVar[tuple[str, ...]]  # As `tokenizer_config.json` names them.
    tokenizer_files: ClassVar[tuple[str, ...]]
    methods: ClassVar[tuple[str, ...]] = ()  # Those that choose this family instead of the default one.
    extra_files: ClassVar[tuple[str, ...]] = ()  # Saved beside the model's and the tokenizer's own.
    is_pretrained: ClassVar[bool] = False  # Made elsewhere: its weights may have spare keys, and it has no copy slots.

    @abstractmethod
    def register(self) -> None:
        """Make the Auto classes know this family."""

    @abstractmethod
    def builder(self) -> "Builder":
        """Import it only here, so that translating does not wait for what training needs."""

    # Opening.

    def weights(self, name: str | Path) -> Weights:
        """Where a saved model's are. It refuses a model that lacks a file."""
        # Without its generation config a model would load, and search with a beam of 1.
        check_intact([find_file(name, "generation_config.json") or Path(name, "generation_config.json")], FETCH_AGAIN)
        return Weights(find_weights(name) or Path(name, "model.safetensors"))

    def load_tokenizer(self, name: str | Path, **settings: object) -> Tokenizer:
        return AutoTokenizer.from_pretrained(str(name), trust_remote_code=False, **settings)

    def paired(
        self, config: PreTrainedConfig, tokenizer: Any, src: str | None = None, tgt: str | None = None
    ) -> Tokenizer:
        """The tokenizer, checked against the model and set for these languages, which are noted in `config`."""
        is_other = config.vocabulary_digest not in (None, tokenizer.vocabulary.digest)
        if is_other or tokenizer.vocab_size > config.vocab_size:
            vocabulary = Path(tokenizer.name_or_path, tokenizer.vocab_files_names["vocab_file"])
            raise ValueError(f"{vocabulary} is not the vocabulary that this model was trained with")
        if is_other_language(src, config.source_language) or is_other_language(tgt, config.target_language):
            raise ValueError(f"this model translates only {config.source_language} to {config.target_language}")
        config.source_language, config.target_language = config.source_language or src, config.target_language or tgt
        return tokenizer

    # Running. `tokenizer` is a paired one.

    def torch_engine(self, model: PreTrainedModel, tokenizer: Tokenizer, **options: Any) -> Engine:
        """`options` are for `generate`."""
        return TorchEngine(model, frame_of(tokenizer), **options)

    def ctranslate2_obstacle(self, model: PreTrainedModel) -> str | None:
        """What of the model CTranslate2 cannot run, if anything."""
        return f"a {model.config.model_type} model"

    def ctranslate2_engine(self, model: PreTrainedModel, tokenizer: Tokenizer, int8: bool, shortlist: bool) -> Engine:
        raise NotImplementedError

    def usage(self, config: PreTrainedConfig, tokenizer: Tokenizer) -> Usage:
        return Usage(("torch", "transformers", *["icu4py"] * tokenizer.scheme.dictionary_breaks))
