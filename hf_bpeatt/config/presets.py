"""A preset is a row of settings: a model's size and how to train and decode it."""

from collections.abc import Mapping
from typing import Any


def _shape(layers: int, width: int, ffn_dim: int, heads: int) -> dict[str, Any]:
    sizes = {"layers": layers, "ffn_dim": ffn_dim, "attention_heads": heads}
    return {"d_model": width} | {
        f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()
    }


# Both papers: Adam, 4,000 warm-up steps, then the inverse square root, until validation stops improving.
_PAPERS: dict[str, Any] = {
    "lr_scheduler_type": "inverse_sqrt",
    "warmup_steps": 4000,
    "learning_rate": 5e-4,
    "eval_strategy": "epoch",
    "num_train_epochs": 200,
    "patience": 10,
    "beam": 5,
    "length_penalty": 1.0,
}

# Each was chosen by dev BLEU on ALT and Multi30k.
_TUNED: dict[str, Any] = {
    "decoder_layers": 2,  # With four encoder layers, a point better on ALT than 2+2, for a fifth more time.
    "vocab_size": 8000,  # On all of ALT, a point better than 4,000.
    "normalize_before": True,
    "rotary_positions": True,  # Nearly two points better than sinusoids in a short run.
    "gated_ffn": True,
    "activation_function": "silu",
    "dropout": 0.3,  # It rises with the epochs, which beats a constant rate.
    "batch_tokens": 2000,
    "lr_scheduler_type": "linear",
    "warmup_steps": 0.1,
    "weight_decay": 0.1,  # 0.25 loses half a point.
    "eval_strategy": "steps",
    "eval_steps": 0.2,  # The annealed last weights beat an average of checkpoints, so there is none.
    "num_train_epochs": 20,
    "beam": 5,
    "length_penalty": 1.0,
}

PRETRAINED = "pretrained"  # Only a schedule: the model brings its shape, and its kind decides the rate.

PRESETS: dict[str, dict[str, Any]] = {
    "tiny": _shape(4, 128, 256, 4) | _TUNED | {"learning_rate": 0.01, "muon_factor": 1.5, "dropout_warmup": 80},
    "small": _shape(4, 256, 512, 4) | _TUNED | {"learning_rate": 0.006, "muon_factor": 2, "dropout_warmup": 30},
    # `small`'s recipe, scaled as is usual for twice the width. It has not been tuned itself.
    "medium": _shape(6, 512, 1024, 8)
    | _TUNED
    | {"vocab_size": 16_000, "batch_tokens": 8000, "learning_rate": 0.003, "muon_factor": 2, "dropout_warmup": 80}
    | {"decoder_layers": 3},
    "alt": _shape(6, 512, 2048, 1)
    | _PAPERS
    | {"vocab_size": 8000, "normalize_before": True, "batch_tokens": 1024, "beam": 12, "length_penalty": 1.4},
    "iwslt": _shape(6, 512, 1024, 4) | _PAPERS | {"merges": 10_000, "dropout": 0.3, "batch_tokens": 4096},
    "base": _shape(6, 512, 2048, 8)
    | _PAPERS
    | {
        "merges": 32_000,
        "batch_tokens": 12_500,
        "gradient_accumulation_steps": 2,
        "learning_rate": 7e-4,
        "eval_strategy": "steps",
        "eval_steps": 2000,
        "num_train_epochs": 30,
        "average_checkpoints": 5,
        "length_penalty": 0.6,
    },
    PRETRAINED: {name: _TUNED[name] for name in ("lr_scheduler_type", "warmup_steps", "eval_strategy", "beam")}
    | {"batch_tokens": 2000, "eval_steps": 0.25, "num_train_epochs": 4},
}


# What `tiny` does in a minute on two cores. They are fixed, so that a command gives the same model on any CPU.
_BYTES_PER_MINUTE, _STEPS_PER_MINUTE = 10**7, 500
# Width 256 draws level with 128 after that long on ALT's 6 MB, and is still behind on Multi30k's 4 MB.
_MINUTES_FOR_SMALL, _BYTES_FOR_SMALL = 15, 5 * 10**6
_BYTES_FOR_MEDIUM, _EPOCHS_FOR_MEDIUM = 40 * 10**6, 5
_GPU_SPEED = 20  # times two cores. It is a guess, since no GPU has been measured.
_BYTES_PER_PIECE, _FEWEST_PIECES = 333, 1000


def pieces_for(text_bytes: int) -> int:
    """A small corpus gets few pieces: with its names whole, a model cannot learn to copy."""
    return min(max(_FEWEST_PIECES, round(text_bytes // _BYTES_PER_PIECE, -2)), _TUNED["vocab_size"])


def preset_settings(name: str, corpus_bytes: int) -> dict[str, Any]:
    is_sized_by_corpus = name in ("tiny", "small") and corpus_bytes
    return PRESETS[name] | ({"vocab_size": pieces_for(corpus_bytes)} if is_sized_by_corpus else {})


def nearest_preset(shape: Mapping[str, object]) -> str:
    """For a model that does not say which preset trained it: the one with its kind of layers, then with its sizes."""
    weights = {"rotary_positions": 100, "gated_ffn": 10, "normalize_before": 10}

    def distance(name: str) -> int:
        row = dict.fromkeys(weights, False) | PRESETS[name]
        return sum(weights.get(key, 1) for key in row.keys() & shape.keys() if row[key] != shape[key])

    return min((name for name in PRESETS if name != PRETRAINED), key=distance)


def default_preset(given: Mapping[str, Any], corpus_bytes: int, on_gpu: bool) -> str:
    """The size that does best with the corpus and the budget."""
    minutes = []
    if given.get("minutes"):
        minutes.append(given["minutes"] * (_GPU_SPEED if on_gpu else 1))
    if given.get("max_steps", -1) > 0:
        minutes.append(given["max_steps"] / _STEPS_PER_MINUTE)
    elif "num_train_epochs" in given or not minutes:
        minutes.append(given.get("num_train_epochs", _TUNED["num_train_epochs"]) * corpus_bytes / _BYTES_PER_MINUTE)
    epochs = min(minutes) * _BYTES_PER_MINUTE / max(corpus_bytes, 1)
    if on_gpu and corpus_bytes > _BYTES_FOR_MEDIUM and epochs >= _EPOCHS_FOR_MEDIUM:
        return "medium"
    return "small" if min(minutes) > _MINUTES_FOR_SMALL and corpus_bytes > _BYTES_FOR_SMALL else "tiny"
