"""Translation speed with the default recipe. Stock Marian runs a trained BPE model of the same size."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from sys import executable
from typing import Any

from transformers import MarianConfig, MarianMTModel

import hf_bpeatt
from hf_bpeatt.evaluation.scores import Scorer
from hf_bpeatt.families.ctranslate2_model import Loader
from hf_bpeatt.families.loading import load_model, load_tokenizer
from hf_bpeatt.families.native.ctranslate2_spec import model_spec
from hf_bpeatt.feeding.tokenizer import Frame

from .common import BPEATT, MARIAN_LAYERS, Setup, best_time, best_times, report, run, shape


def trained(setup: Setup, name: str, **settings: object) -> Path:
    folder = setup.work / f"news-{name}"
    if not (folder / "run.json").exists():
        hf_bpeatt.train(
            setup.data / "news", "en", "de", folder, preset="tiny", epochs=8, eval_strategy="no", **settings
        )
    return folder


def as_marian(model: Any) -> Any:
    names = [*shape(128), "vocab_size", "activation_function", "scale_embedding"]
    names += ["pad_token_id", "eos_token_id", "decoder_start_token_id"]
    config = MarianConfig(**{name: getattr(model.config, name) for name in names}, forced_eos_token_id=None)
    marian = MarianMTModel(config)
    marian.load_state_dict(model.state_dict(), strict=False)
    marian.generation_config = model.generation_config
    return marian.to(model.device).eval()


def generate(model: Any, tokenizer: Any, lines: list[str], batch_size: int) -> None:
    lines = sorted(lines, key=len)
    for start in range(0, len(lines), batch_size):
        inputs = tokenizer(lines[start : start + batch_size], padding=True, return_tensors="pt").to(model.device)
        model.generate(**inputs, num_beams=5, max_length=2 * inputs.input_ids.shape[1] + 16)


def plain_ctranslate2(model: Any, tokenizer: Any) -> Callable[[list[str]], object]:
    """Tokenizes, translates and decodes, with the model loaded once and without its phrases or slots."""
    table = (model.lm_head.weight * model.model.encoder.embed_scale).detach().cpu().numpy()
    translator = Loader(partial(model_spec, model), Frame(), model.device, int8=False).load([table])

    def translate(lines: list[str]) -> object:
        tokens = [list(map(str, row)) for row in tokenizer(lines).input_ids]
        results = translator.translate_batch(tokens, max_batch_size=32, beam_size=5, max_decoding_length=150)
        return tokenizer.batch_decode([list(map(int, result.hypotheses[0])) for result in results])

    return translate


def decoding(setup: Setup) -> None:
    folder = trained(setup, "default")
    bpe_folder = trained(setup, "marian", method="bpe", muon_factor=2, learning_rate=0.005, **MARIAN_LAYERS)
    marian, bpe_tokenizer = as_marian(load_model(bpe_folder, setup.device)), load_tokenizer(bpe_folder)
    lines, references = (setup.lines(f"news/test.{code}")[: int(3000 * setup.scale)] for code in ("en", "de"))

    loading = "import sys; from transformers import AutoTokenizer, MarianMTModel as M; M.from_pretrained(sys.argv[1])"
    marian.save_pretrained(setup.work / "marian")
    stock_start = best_time(lambda: run([executable, "-c", loading, setup.work / "marian"]))
    command = [*BPEATT, "translate", folder, "-o", setup.work / "translated", "--device", setup.device, "-i"]
    one_line = best_time(lambda: run([*command, setup.write("one-line", lines[:1])]))
    report("`bpeatt translate`, one line", one_line, {"loading Marian": stock_start}, "s")

    # Stock Marian is timed on a fifth of the lines, which takes long enough.
    stock = stock_start + 5 * best_time(partial(generate, marian, bpe_tokenizer, lines[::5], 32), 1)
    ours = run([*command, setup.write("lines", lines)]).seconds
    name = f"`bpeatt translate`, {len(lines):,} lines"
    report(name, len(lines) / ours, {"Marian": len(lines) / stock}, "lines/s", "start-up included")

    def translator(**options: Any) -> Any:
        return hf_bpeatt.Translator.load(folder, device=setup.device, **options).translate

    exact, lossy = translator(), translator(int8=True, shortlist=True)
    plain = plain_ctranslate2(load_model(folder, setup.device), load_tokenizer(folder))
    few = lines[::15]
    times = best_times([lambda work=work: [work([line]) for line in few] for work in (exact, plain)])
    report(
        "One line through a `Translator`", len(few) / times[0], {"plain CTranslate2": len(few) / times[1]}, "lines/s"
    )

    some, scorer = lines[::3], Scorer([references[::3]])
    by_torch, by_exact, by_lossy = (work(some) for work in (translator(engine="torch"), exact, lossy))
    note = f"fp32 equals torch on {sum(map(str.__eq__, by_torch, by_exact)) / len(some):.1%}; "
    note += f"BLEU {scorer(by_exact)['bleu']:.2f} becomes {scorer(by_lossy)['bleu']:.2f}"
    times = best_times([partial(work, some) for work in (lossy, plain)], repeats=2)
    report("With int8 and the shortlist", len(some) / times[0], {"plain fp32": len(some) / times[1]}, "lines/s", note)
