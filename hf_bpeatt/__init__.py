"""Translation models that are better at rare words. Importing this package registers its Auto classes."""

from importlib import import_module
from typing import Any

from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer

from .modeling.configuration_bpeatt import BpeattConfig
from .modeling.modeling_bpeatt import BpeattForConditionalGeneration, BpeattModel
from .segmentation.tokenization_bpeatt import BpeattTokenizer
from .sgmr.model import SgmrConfig, SgmrForConditionalGeneration
from .sgmr.tokenizer import SgmrTokenizer
from .translation.pipeline import register_pipeline

__version__ = "0.1.0"

AutoConfig.register(BpeattConfig.model_type, BpeattConfig)
AutoModel.register(BpeattConfig, BpeattModel)
AutoModelForSeq2SeqLM.register(BpeattConfig, BpeattForConditionalGeneration)
AutoTokenizer.register(BpeattConfig, BpeattTokenizer)
AutoConfig.register(SgmrConfig.model_type, SgmrConfig)
AutoModelForSeq2SeqLM.register(SgmrConfig, SgmrForConditionalGeneration)
AutoTokenizer.register(SgmrConfig, SgmrTokenizer)
register_pipeline()

# Imported on first use, so that translating does not wait for what only training needs.
_LAZY_NAMES = {
    "BpeattMetric": "evaluation.metric",
    "BpeattTrainer": "training.trainer",
    "BpeattTrainingArguments": "training.arguments",
    "Translator": "translation.translator",
    "learn_tokenizer": "training.tokenizer_learning",
    "load_corpus": "data.corpus",
    "push_to_hub": "training.publishing",
    "resample_each_epoch": "training.resampling",
    "train": "runs",
}

__all__ = ["BpeattConfig", "BpeattForConditionalGeneration", "BpeattModel", "BpeattTokenizer"]


def __getattr__(name: str) -> Any:
    if name not in _LAZY_NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY_NAMES[name]}"), name)
