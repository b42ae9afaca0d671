"""Tokenizer speed, against `tokenizers` and sentencepiece with vocabularies of the same size."""

import io
import json
import tempfile
from functools import partial
from sys import executable
from typing import Any

import numpy as np
import sentencepiece
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

import hf_bpeatt

from .common import BPEATT, Setup, best_time, best_times, report, run

VOCAB_SIZE = 8000
_ALL_TEXT = ("multi30k/train.*", "alt/train.en", "wmt/*.en", "wmt/*.de")
_FIRST_USE = """
import sys, time, hf_bpeatt, transformers
tokenizer, lines = transformers.AutoTokenizer.from_pretrained(sys.argv[1]), open(sys.argv[2]).read().splitlines()
started = time.perf_counter()
tokenizer(lines)
print(time.perf_counter() - started)
"""


def tokenizers(setup: Setup) -> None:
    lines = setup.lines(*_ALL_TEXT)
    ours = hf_bpeatt.learn_tokenizer(text=[setup.write("text", lines)], method="bpeatt", vocab_size=VOCAB_SIZE)
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    backend.train_from_iterator(lines, trainers.BpeTrainer(vocab_size=VOCAB_SIZE, show_progress=False))
    peer = PreTrainedTokenizerFast(tokenizer_object=backend)

    def cold_peer(texts: list[str]) -> None:
        peer.backend_tokenizer.model._clear_cache()
        peer(texts)

    news = setup.lines("wmt/newstest2014.en")
    for name, texts, repeats in [("all text", lines, 3), ("newstest2014", news, 9), ("32 sentences", news[:32], 200)]:
        words = sum(len(text.split()) for text in texts)
        times = best_times([partial(encode, texts) for encode in (ours, cold_peer)], repeats)
        report(
            f"`tokenizer(texts)`, MGS, {name}, {words:,} words",
            words / times[0],
            {"tokenizers": words / times[1]},
            "words/s",
        )

    small_calls(ours, peer, news)
    first_use(setup, ours, peer)

    options = {"model_type": "bpe", "vocab_size": VOCAB_SIZE, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=(model := io.BytesIO()), **options
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    sampling, words = ours.with_settings(num_candidates=0, sample_source=True), sum(len(line.split()) for line in lines)
    prepared, seeds = sampling.splitter.words(lines), np.arange(len(lines))
    theirs = best_time(lambda: pieces.encode(lines, enable_sampling=True, alpha=0.1, nbest_size=-1, num_threads=2))
    for name, draw in [
        ("prepared", lambda: sampling.splitter.split(prepared, "source", seeds)),
        ("raw", lambda: sampling.segment(lines, seed=1)),
    ]:
        report(
            f"A BPE-dropout epoch over {name} text",
            words / best_time(draw),
            {"sentencepiece": words / theirs},
            "words/s",
        )


def small_calls(ours: Any, peer: Any, lines: list[str]) -> None:
    def one_by_one(tokenizer: Any) -> None:
        for line in lines:
            tokenizer(line)

    ours = ours.with_settings(num_candidates=0)
    peer.backend_tokenizer.model._clear_cache()
    for name, repeats in [("the first time", 1), ("again", 3)]:
        times = best_times([partial(one_by_one, each) for each in (ours, peer)], repeats)
        report(f"`tokenizer(text)`, {name}", len(lines) / times[0], {"tokenizers": len(lines) / times[1]}, "lines/s")
    times = best_times([partial(x.batch_decode, x(lines).input_ids, skip_special_tokens=True) for x in (ours, peer)], 9)
    report("`batch_decode`", len(lines) / times[0], {"tokenizers": len(lines) / times[1]}, "lines/s")


def first_use(setup: Setup, ours: Any, peer: Any) -> None:
    """In a new process, and with nothing that numba has compiled before."""
    text, seconds = setup.write("first-use/text", setup.lines("monolingual/news.en")), []
    for tokenizer in (ours, peer):
        with tempfile.TemporaryDirectory() as folder:
            tokenizer.save_pretrained(folder)
            command = ["env", f"NUMBA_CACHE_DIR={folder}", executable, "-c", _FIRST_USE, folder, text]
            seconds.append(float(run(command).output.split()[-1]))
    report("The first 100,000 lines after installing", seconds[0], {"tokenizers": seconds[1]}, "s")


def segmenters(setup: Setup) -> None:
    """No peer is on PyPI, so these are plain times, with the morpheme-boundary F1 that they buy."""
    text, methods = setup.data / "alt/train.en", ["bpe", "sdpe", "wdpe-mass", "ssdpe-mass", "dpe"]
    start_up = run([executable, "-c", "import hf_bpeatt.runs.tokenizer_run"]).seconds
    for method in methods:
        material = ["--data", setup.data / "alt", "--src", "vi", "--tgt", "en"] if method == "dpe" else ["--text", text]
        material += ["--segmenter-steps", 600] * (method not in ("bpe", "sdpe"))
        material += ["--segment-masked"] * method.endswith("mass")
        folder = setup.work / method
        learning = run(
            [
                *BPEATT,
                "learn",
                *material,
                "--method",
                method,
                "--vocab-size",
                4000,
                "--output-dir",
                folder,
                "--overwrite",
            ]
        )
        analyses = [
            ["speed", folder, "--source", setup.data / "alt/train.vi"],
            ["morphology", folder, "--gold", setup.data / "morphology/eng.word.dev.tsv"],
        ]
        outputs = [run([*BPEATT, "analyze", *analysis, "--text", text, "--json"]).output for analysis in analyses]
        (speed,), (morphology,) = (json.loads(output[output.rindex("[\n") :]) for output in outputs)
        print(
            f"| {method} on ALT's English | learns in {learning.seconds - start_up:.1f} s | "
            f"segments in {speed['seconds']:.1f} s | | boundary F1 {morphology['f1']:.3f} |",
            flush=True,
        )
