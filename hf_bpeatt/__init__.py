"""Translation models that are better at rare words. Importing this package registers its Auto classes."""

from importlib import import_module
from typing import Any

from .import_hook import after_importing_transformers

__version__ = "0.1.0"

# Imported on first use, so that nobody waits for what they do not need.
_LAZY_NAMES = {
    "BpeattConfig": "modeling.configuration_bpeatt",
    "BpeattForConditionalGeneration": "modeling.modeling_bpeatt",
    "BpeattModel": "modeling.modeling_bpeatt",
    "BpeattTokenizer": "segmentation.tokenization_bpeatt",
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


def _register() -> None:
    from .families.registry import FAMILIES
    from .translation.pipeline import register_pipeline

    for family in FAMILIES:
        family.register()
    register_pipeline()


after_importing_transformers(_register)
