"""Every family trained for a moment on real text, and run on each engine. It stops at a result that is wrong."""

import math
import time

from huggingface_hub import hf_hub_download

import hf_bpeatt
from hf_bpeatt.families.engines import runs_on_ctranslate2
from hf_bpeatt.families.loading import load_model

from .common import Setup
from .pretrained import MODEL

_RUNS = {
    "the default": {"max_steps": 300},
    "wdpe-mass": {"method": "wdpe-mass", "max_steps": 100, "segmenter_steps": 100},
    "sgmr": {"method": "sgmr", "max_steps": 100},
    "t5-small with LoRA": {"init_from": MODEL, "lora": True, "max_steps": 20},
    "t5-small with fusion": {"init_from": MODEL, "method": "bpeatt", "max_steps": 20},
}
_LEAST_AGREEMENT = 0.9


def families(setup: Setup) -> None:
    for split, name, size in [("train", "train", 5000), ("dev", "val", 200)]:
        for code in ("en", "de"):
            setup.write(
                f"families/data/{split}.{code}", setup.lines(f"multi30k/{name}.{code}")[: int(size * setup.scale)]
            )
    lines, out = setup.lines("multi30k/val.en")[: int(200 * setup.scale)], setup.work / "families/out"
    for name, own in _RUNS.items():
        if "init_from" in own and not _can_fetch(MODEL):
            print(f"| {name} | not run: the model cannot be downloaded | | | |", flush=True)
            continue
        steps = {setting: math.ceil(own[setting] * setup.scale) for setting in own if setting.endswith("steps")}
        settings, started = own | steps | {"eval_steps": 0.99, "use_cpu": setup.device == "cpu"}, time.perf_counter()
        scores = hf_bpeatt.train(setup.work / "families/data", "en", "de", out, overwrite=True, **settings)["scores"]
        note = f"dev BLEU {scores['validation']['bleu']:.1f}"
        assert math.isfinite(scores["validation"]["loss"]), f"{name} has no finite loss"
        if runs_on_ctranslate2(load_model(out, setup.device)):
            outputs = (
                hf_bpeatt.Translator.load(out, 1, device=setup.device, engine=each) for each in ("torch", "ctranslate2")
            )
            agreement = sum(map(str.__eq__, *(each.translate(lines) for each in outputs))) / len(lines)
            assert agreement >= _LEAST_AGREEMENT, f"with {name} the engines agree on only {agreement:.0%} of the lines"
            note += f"; the engines agree on {agreement:.0%}"
        else:
            note += "; CTranslate2 cannot run it here"
        print(f"| {name} | {time.perf_counter() - started:.0f} s | | | {note} |", flush=True)


def _can_fetch(name: str) -> bool:
    try:
        return bool(hf_hub_download(name, "model.safetensors"))
    except Exception:  # The client's network errors have no common base.
        return False
