"""Translation models that are better at rare words. Importing this package registers its Auto classes."""

from importlib import import_module
from typing import Any

from .families.registry import FAMILIES
from .modeling.configuration_bpeatt import BpeattConfig
from .modeling.modeling_bpeatt import BpeattForConditionalGeneration, BpeattModel
from .segmentation.tokenization_bpeatt import BpeattTokenizer
from .translation.pipeline import register_pipeline

__version__ = "0.1.0"

for _family in FAMILIES:
    _family.register()
register_pipeline()

# Imported on first use, so that translating does not wait for what only training needs.
_LAZY_NAMES = {
    "BpeattMetric": "evaluation.metric",
    "BpeattTrainer": "training.trainer",
    "BpeattTrainingArguments": "config.arguments",
    "Translator": "translation.translator",
    "learn_tokenizer": "runs.tokenizer_run",
    "load_corpus": "data.corpus",
    "push_to_hub": "publishing.hub",
    "resample_each_epoch": "training.resampling",
    "train": "runs.run",
}

__all__ = ["BpeattConfig", "BpeattForConditionalGeneration", "BpeattModel", "BpeattTokenizer"]


def __getattr__(name: str) -> Any:
    if name not in _LAZY_NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY_NAMES[name]}"), name)
