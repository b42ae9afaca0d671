"""A preset is a row of settings: a model's size and how to train and decode it."""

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

PRESETS: dict[str, dict[str, Any]] = {
    "tiny": _shape(4, 128, 256, 4)
    | {
        "decoder_layers": 2,
        "vocab_size": 8000,
        "normalize_before": True,
        "rotary_positions": True,
        "gated_ffn": True,
        "activation_function": "silu",
        "dropout": 0.1,
        "batch_tokens": 2000,
        "lr_scheduler_type": "linear",
        "warmup_steps": 0.1,
        "learning_rate": 0.005,
        "muon_factor": 3,
        "weight_decay": 0.1,
        "eval_strategy": "steps",
        "eval_steps": 0.2,
        "num_train_epochs": 20,
        "beam": 5,
        "length_penalty": 1.0,
    },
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
}
