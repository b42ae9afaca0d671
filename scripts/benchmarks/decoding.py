"""Translation speed. Stock Marian and plain CTranslate2 run a trained BPE model of our model's size."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from sys import executable
from typing import Any

import ctranslate2
import torch
from transformers import MarianConfig, MarianMTModel

import hf_bpeatt
from hf_bpeatt.evaluation.scores import Scorer
from hf_bpeatt.families.loading import load_model, load_tokenizer
from hf_bpeatt.families.native.ctranslate2_spec import model_spec

from .common import BPEATT, MARIAN_LAYERS, Setup, best_time, best_times, report, run, shape


def trained(setup: Setup, method: str) -> Path:
    folder = setup.work / f"multi30k-{method}"
    if not (folder / "run.json").exists():
        settings = {"preset": "tiny", "vocab_size": 8000, "epochs": 3, "eval_strategy": "no"} | MARIAN_LAYERS
        settings |= {"muon_factor": 2, "learning_rate": 0.005}
        hf_bpeatt.train(setup.data / "multi30k", "en", "de", folder, method=method, **settings, **shape(128))
    return folder


def as_marian(model: Any) -> Any:
    names = [
        *shape(128),
        "vocab_size",
        "activation_function",
        "scale_embedding",
        "pad_token_id",
        "eos_token_id",
        "decoder_start_token_id",
    ]
    marian = MarianMTModel(
        MarianConfig(**{name: getattr(model.config, name) for name in names}, forced_eos_token_id=None)
    )
    marian.load_state_dict(model.state_dict(), strict=False)
    marian.generation_config = model.generation_config
    return marian.to(model.device).eval()


def generate(model: Any, tokenizer: Any, lines: list[str], batch_size: int, **lengths: int) -> None:
    lines = sorted(lines, key=len)
    for start in range(0, len(lines), batch_size):
        inputs = tokenizer(lines[start : start + batch_size], padding=True, return_tensors="pt").to(model.device)
        model.generate(**inputs, num_beams=5, **lengths or {"max_length": 100})


def plain_ctranslate2(model: Any, tokenizer: Any, lines: list[str]) -> Callable[[], None]:
    """Work that tokenizes, translates and decodes, with the model already converted and loaded."""
    embeddings = (model.lm_head.weight * model.model.encoder.embed_scale).detach().cpu().numpy()
    threads = torch.get_num_threads() if model.device.type == "cpu" else 1
    with tempfile.TemporaryDirectory() as folder:
        model_spec(model, embeddings, 256).save(folder)
        translator = ctranslate2.Translator(
            folder, model.device.type, compute_type="float32", inter_threads=threads, intra_threads=1
        )

    def translate() -> None:
        results = translator.translate_batch(
            [list(map(str, row)) for row in tokenizer(lines).input_ids],
            max_batch_size=32,
            beam_size=5,
            max_decoding_length=100,
        )
        tokenizer.batch_decode([list(map(int, result.hypotheses[0])) for result in results])

    return translate


def decoding(setup: Setup) -> None:
    folder, bpe_folder = trained(setup, "bpeatt"), trained(setup, "bpe")
    model, bpe_model = load_model(folder, setup.device), load_model(bpe_folder, setup.device)
    tokenizer, bpe_tokenizer, marian = load_tokenizer(folder), load_tokenizer(bpe_folder), as_marian(bpe_model)
    held_out, references = (setup.lines(f"multi30k/val.{code}", f"multi30k/test.{code}") for code in ("en", "de"))
    lines = list(dict.fromkeys(held_out + setup.lines("multi30k/train.en")))[: int(10_000 * setup.scale)]

    for name, texts, batch_size in [("one sentence at a time", lines[:30], 1), ("32 at a time", lines[:320], 32)]:
        # Two sets of weights would stop at different lengths, so both write 20 pieces.
        work = {"lines": texts, "batch_size": batch_size, "min_length": 21, "max_length": 21}
        times = best_times(
            [partial(generate, model, tokenizer, **work), partial(generate, marian, bpe_tokenizer, **work)]
        )
        report(f"`generate`, beam 5, {name}", len(texts) / times[0], {"Marian": len(texts) / times[1]}, "lines/s")

    loading = "import sys; from transformers import AutoTokenizer, MarianMTModel as M; M.from_pretrained(sys.argv[1])"
    marian.save_pretrained(setup.work / "marian")
    one_line = ["-i", setup.write("one-line", lines[:1]), "-o", setup.work / "translated", "--device", setup.device]
    stock_start = best_time(lambda: run([executable, "-c", loading, setup.work / "marian"]))
    report(
        "`bpeatt translate`, one line",
        best_time(lambda: run([*BPEATT, "translate", folder, *one_line])),
        {"loading Marian": stock_start},
        "s",
    )

    # Stock Marian is timed on a fifth of the lines, which takes long enough.
    stock = len(lines) / (stock_start + 5 * best_time(partial(generate, marian, bpe_tokenizer, lines[::5], 64), 1))
    command = [*BPEATT, "translate", folder, *one_line, "-i", setup.write("lines", lines), "--engine", "ctranslate2"]
    report(
        f"`bpeatt translate --engine ctranslate2`, {len(lines):,} lines",
        len(lines) / run(command).seconds,
        {"Marian": stock},
        "lines/s",
        "start-up included",
    )

    def translator(**options: Any) -> Any:
        return hf_bpeatt.Translator.load(folder, device=setup.device, **options)

    exact, lossy, scorer = (
        translator(engine="ctranslate2"),
        translator(engine="ctranslate2", int8=True, shortlist=True),
        Scorer([references]),
    )
    by_torch, by_exact, by_lossy = (each.translate(held_out) for each in (translator(), exact, lossy))
    note = f"fp32 equals torch on {sum(map(str.__eq__, by_torch, by_exact)) / len(held_out):.1%}; "
    note += f"BLEU {scorer(by_exact)['bleu']:.2f} becomes {scorer(by_lossy)['bleu']:.2f}"
    times = best_times([partial(lossy.translate, lines), plain_ctranslate2(bpe_model, bpe_tokenizer, lines)], repeats=2)
    report(
        "CTranslate2 with int8 and the shortlist",
        len(lines) / times[0],
        {"plain fp32": len(lines) / times[1]},
        "lines/s",
        note,
    )
