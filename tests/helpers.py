import json
import subprocess
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file

from hf_bpeatt import BpeattConfig, BpeattForConditionalGeneration

ROOT = Path(__file__).parents[1]
BPEATT = [sys.executable, "-m", "hf_bpeatt"]
REAL_MODEL = "google-t5/t5-small"

SHAPE = {
    "d_model": 16,
    **{
        f"{side}_{name}": size
        for side in ("encoder", "decoder")
        for name, size in [("layers", 1), ("ffn_dim", 32), ("attention_heads", 2)]
    },
}
# Settings that take a run through every stage in a second or two.
TOY = SHAPE | {
    "preset": "tiny",
    "vocab_size": 150,
    "max_steps": 6,
    "batch_tokens": 300,
    "eval_steps": 6,
    "beam": 2,
    "bf16": False,
    "use_cpu": True,
}
TOY_SEGMENTER = {"segmenter_steps": 4, "segmenter_width": 16, "segmenter_batch_symbols": 256}


def toy(**changes):
    """Toy settings, without those that would have no effect. A change to None leaves a setting out."""
    has_network = any(str(value).startswith(("dpe", "wdpe", "ssdpe")) for value in changes.values())
    settings = TOY | (TOY_SEGMENTER if has_network else {})
    if changes.get("eval_strategy", "steps") != "steps":
        del settings["eval_steps"]
    if changes.keys() & {"tokenizer", "init_from", "codes", "merges"}:
        del settings["vocab_size"]
    if "init_from" in changes:
        settings = {name: value for name, value in settings.items() if name not in SHAPE}
    return {name: value for name, value in (settings | changes).items() if value is not None}


def flags(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def train_arguments(data, out, **settings):
    return [
        "train",
        "--data",
        str(data),
        "--src",
        "de",
        "--tgt",
        "en",
        "--output-dir",
        str(out),
        *flags(toy(**settings)),
    ]


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(line + "\n" for line in lines), "utf-8", newline="")
    return path


def read_lines(path):
    return Path(path).read_bytes().decode().replace("\r\n", "\n").removesuffix("\n").split("\n")


def write_corpus(folder, splits, languages=("de", "en")):
    for name, pairs in splits.items():
        for side, language in zip(("source", "target"), languages, strict=True):
            write_lines(folder / f"{name}.{language}", pairs[side])
    return folder


def record_of(folder):
    return json.loads((folder / "run.json").read_text("utf-8"))


def assert_same_weights(first, second, **tolerance):
    weights = [load_file(folder / "model.safetensors") for folder in (first, second)]
    torch.testing.assert_close(*weights, **tolerance or {"rtol": 0, "atol": 0})


def random_model(vocab_size, seed=0, **settings):
    """In double precision and with no zero bias, so that a small mistake shows."""
    torch.manual_seed(seed)
    model = BpeattForConditionalGeneration(BpeattConfig(vocab_size=vocab_size, **SHAPE | {"dropout": 0.0} | settings))
    with torch.no_grad():
        for weights in model.parameters():
            weights += 0.1 * torch.randn_like(weights)
    return model.double().eval()


def succeed(command, **options):
    result = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
