"""Opening and running SGMR."""

from typing import TYPE_CHECKING

from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer

from ..interface import Family
from .model import SgmrConfig, SgmrForConditionalGeneration
from .tokenizer import SgmrTokenizer

if TYPE_CHECKING:
    from ..builder import Builder


class SgmrFamily(Family):
    config_class = SgmrConfig
    tokenizer_class = SgmrTokenizer
    methods = ("sgmr",)

    def register(self) -> None:
        AutoConfig.register(SgmrConfig.model_type, SgmrConfig)
        AutoModelForSeq2SeqLM.register(SgmrConfig, SgmrForConditionalGeneration)
        AutoTokenizer.register(SgmrConfig, SgmrTokenizer)

    def builder(self) -> "Builder":
        from .builder import SgmrBuilder

        return SgmrBuilder()
