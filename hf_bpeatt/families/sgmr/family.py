"""Opening and running SGMR."""

from typing import TYPE_CHECKING

from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer, PreTrainedConfig

from ...feeding.tokenizer import Tokenizer
from ..interface import Family, Usage
from .model import SgmrConfig, SgmrForConditionalGeneration
from .tokenizer import SgmrTokenizer

if TYPE_CHECKING:
    from ..builder import Builder


class SgmrFamily(Family):
    model_types = (SgmrConfig.model_type,)
    tokenizer_classes = (SgmrTokenizer.__name__,)
    tokenizer_files = tuple(SgmrTokenizer.vocab_files_names.values())
    methods = ("sgmr",)

    def register(self) -> None:
        AutoConfig.register(SgmrConfig.model_type, SgmrConfig)
        AutoModelForSeq2SeqLM.register(SgmrConfig, SgmrForConditionalGeneration)
        AutoTokenizer.register(SgmrConfig, SgmrTokenizer)

    def builder(self) -> "Builder":
        from .builder import SgmrBuilder

        return SgmrBuilder()

    def usage(self, config: PreTrainedConfig, tokenizer: Tokenizer) -> Usage:
        return Usage(("hf-bpeatt",))
