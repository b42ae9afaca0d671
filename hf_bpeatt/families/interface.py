"""What every family offers for opening and running its models. `builder.py` has what it offers for training."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from transformers import PreTrainedConfig, PreTrainedModel

from ..segmentation.tokenization_bpeatt import BpeattTokenizer
from .search import Engine, TorchEngine

if TYPE_CHECKING:
    from .builder import Builder


class Family(ABC):
    config_class: ClassVar[type[PreTrainedConfig]]
    tokenizer_class: ClassVar[type[BpeattTokenizer]]
    methods: ClassVar[tuple[str, ...]] = ()  # Those that choose this family instead of the default one.
    extra_files: ClassVar[tuple[str, ...]] = ()  # Saved beside the model's and the tokenizer's own.
    carries_code: ClassVar[bool] = False  # Whether a saved model opens without this package.

    @abstractmethod
    def register(self) -> None:
        """Make the Auto classes know this family."""

    @abstractmethod
    def builder(self) -> "Builder":
        """Import it only here, so that translating does not wait for what training needs."""

    def torch_engine(self, model: PreTrainedModel, **options: Any) -> Engine:
        """`options` are for `generate`."""
        return TorchEngine(model, **options)

    def ctranslate2_engine(self, model: PreTrainedModel, int8: bool, shortlist: bool, any_device: bool) -> Engine:
        """With `any_device`, it may move a model whose device it cannot use."""
        raise ValueError(f"CTranslate2 cannot run a {model.config.model_type} model; use --engine torch")
