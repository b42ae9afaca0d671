"""Opening and running our own model."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer, PreTrainedModel

from ...modeling.configuration_bpeatt import BpeattConfig
from ...modeling.modeling_bpeatt import BpeattForConditionalGeneration, BpeattModel
from ...segmentation.tokenization_bpeatt import BpeattTokenizer
from ..interface import Family
from ..search import Engine

if TYPE_CHECKING:
    from ..builder import Builder

SHORTLIST_FILE = "shortlist.safetensors"


class NativeFamily(Family):
    config_class = BpeattConfig
    tokenizer_class = BpeattTokenizer
    extra_files = (SHORTLIST_FILE,)
    carries_code = True

    def register(self) -> None:
        AutoConfig.register(BpeattConfig.model_type, BpeattConfig)
        AutoModel.register(BpeattConfig, BpeattModel)
        AutoModelForSeq2SeqLM.register(BpeattConfig, BpeattForConditionalGeneration)
        AutoTokenizer.register(BpeattConfig, BpeattTokenizer)

    def builder(self) -> "Builder":
        from .builder import NativeBuilder

        return NativeBuilder()

    def ctranslate2_engine(self, model: PreTrainedModel, int8: bool, shortlist: bool, any_device: bool) -> Engine:
        if find_spec("ctranslate2") is None:
            raise ImportError("this engine is an optional extra: pip install ctranslate2")
        from .ctranslate2_engine import CTranslate2Engine

        return CTranslate2Engine(model, int8, shortlist, any_device)
