"""A method is a row of settings, so any two combine without new code."""

from typing import Any

from ..segmentation.scheme import LEARNED_SEGMENTERS

DEFAULT_METHOD = "bpeatt"

# What every row starts from.
_PLAIN: dict[str, Any] = {
    "source_segmenter": "bpe",
    "target_segmenter": "bpe",
    "sample_source": False,
    "sample_target": False,
    "num_candidates": 0,
}

METHODS: dict[str, dict[str, Any]] = {
    "bpe": _PLAIN,
    "bpe-dropout": _PLAIN | {"sample_source": True, "sample_target": True},
    "bpeatt": _PLAIN | {"num_candidates": 1, "candidate": "bpe-dropout"},
    **{name: _PLAIN | {"target_segmenter": name} for name in LEARNED_SEGMENTERS},
    "spm": _PLAIN | {"source_segmenter": "spm", "target_segmenter": "spm"},
    "sgmr": _PLAIN,  # Its second stream is a model of its own kind, not a setting.
}
