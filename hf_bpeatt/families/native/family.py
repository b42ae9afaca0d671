"""Opening and running our own model."""

from typing import TYPE_CHECKING

from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer, PreTrainedModel

from ...feeding.tokenizer import Tokenizer
from ...modeling.configuration_bpeatt import BpeattConfig
from ...modeling.modeling_bpeatt import BpeattForConditionalGeneration, BpeattModel
from ...segmentation.tokenization_bpeatt import BpeattTokenizer
from ..interface import Family
from ..search import Engine

if TYPE_CHECKING:
    from ..builder import Builder

SHORTLIST_FILE = "shortlist.safetensors"


class NativeFamily(Family):
    model_types = (BpeattConfig.model_type,)
    tokenizer_classes = (BpeattTokenizer.__name__,)
    tokenizer_files = tuple(BpeattTokenizer.vocab_files_names.values())
    extra_files = (SHORTLIST_FILE,)

    def register(self) -> None:
        AutoConfig.register(BpeattConfig.model_type, BpeattConfig)
        AutoModel.register(BpeattConfig, BpeattModel)
        AutoModelForSeq2SeqLM.register(BpeattConfig, BpeattForConditionalGeneration)
        AutoTokenizer.register(BpeattConfig, BpeattTokenizer)

    def builder(self) -> "Builder":
        from .builder import NativeBuilder

        return NativeBuilder()

    def ctranslate2_obstacle(self, model: PreTrainedModel) -> str | None:
        from .ctranslate2_spec import obstacle

        return obstacle(model.config)

    def ctranslate2_engine(self, model: PreTrainedModel, tokenizer: Tokenizer, int8: bool, shortlist: bool) -> Engine:
        from .ctranslate2_engine import CTranslate2Engine

        return CTranslate2Engine(model, int8, shortlist)
