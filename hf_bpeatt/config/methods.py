"""A method is a row of settings, so any two combine without new code."""

from collections.abc import Collection
from typing import Any

from ..segmentation.scheme import LEARNED_SEGMENTERS, Scheme

DEFAULT_METHOD = "bpeatt-plus"

# What every row starts from.
_PLAIN: dict[str, Any] = {
    "source_segmenter": "bpe",
    "target_segmenter": "bpe",
    "sample_source": False,
    "sample_target": False,
    "shared_draws": False,
    "draw_frequency": 0,
    "bpe_dropout": 0.1,
    "num_candidates": 0,
    "copy_slots": False,
    "near_words": False,
}
_DRAWN = _PLAIN | {"sample_source": True, "sample_target": True}

METHODS: dict[str, dict[str, Any]] = {
    "bpe": _PLAIN,
    "bpe-dropout": _DRAWN,
    "bpeatt": _PLAIN | {"num_candidates": 1, "candidate": "bpe-dropout"},
    "bpeatt-plus": _DRAWN
    | {"shared_draws": True, "draw_frequency": 10, "bpe_dropout": 0.2, "draw_warmup": 60}
    | {"shared_spelling": 1.4, "phrases": 16_000}
    | {"copy_slots": True, "near_words": True, "swap_words": 0.6, "text_noise": 0.15, "short_lines": 0.15},
    **{name: _PLAIN | {"target_segmenter": name} for name in LEARNED_SEGMENTERS},
    "wdpe-plus": _DRAWN
    | {"source_segmenter": "wdpe-mass", "target_segmenter": "wdpe-mass", "damping": "log"}
    | {"shared_draws": True, "temperature": 2.0},
    "spm": _PLAIN | {"source_segmenter": "spm", "target_segmenter": "spm"},
    "sgmr": _PLAIN,  # Its second stream is a model of its own kind, not a setting.
}


def default_method(given: Collection[str]) -> str:
    """Whoever sets up fusion wants the method that has it."""
    fusion = ("num_candidates", "candidate", "rare_frequency", "rare_probability", "fusion_layers")
    return "bpeatt" if set(given) & set(fusion) else DEFAULT_METHOD


def nearest_method(scheme: Scheme) -> str:
    """For a tokenizer that does not say which method it was made for, as none of format 3 does."""
    return min(
        METHODS, key=lambda name: sum(getattr(scheme, key, value) != value for key, value in METHODS[name].items())
    )
