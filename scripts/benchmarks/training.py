"""Training speed and memory: one epoch of the same pieces, model shape, batch size and optimiser."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from statistics import harmonic_mean
from sys import executable
from typing import Any

import torch

import hf_bpeatt
from hf_bpeatt.config.hardware import fast_precision
from hf_bpeatt.config.methods import DEFAULT_METHOD

from .common import BPEATT, MARIAN_LAYERS, Finished, Setup, best_time, flags, report, run, shape


@dataclass
class Job:
    """The first `size` pairs of a corpus, with a vocabulary learned on all of it."""

    setup: Setup
    corpus: str
    languages: tuple[str, str]
    size: int
    shape: dict[str, int]
    vocab_size: int = 8000
    batch_tokens: int = 2000

    def __post_init__(self) -> None:
        setup = self.setup
        self.folder = setup.work / "job"
        text = [setup.data / self.corpus / f"train.{language}" for language in self.languages]
        if self.vocab_size > 16_000:  # One small corpus has too few words for so many pieces.
            text += sorted(setup.data.glob("wmt/*"))
        self.tokenizer = hf_bpeatt.learn_tokenizer(text=text, method="bpe", vocab_size=self.vocab_size)
        self.tokenizer.save_pretrained(self.folder / "tokenizer")
        sides = [
            setup.lines(f"{self.corpus}/train.{language}")[: int(self.size * setup.scale)]
            for language in self.languages
        ]
        self.ids = [self.tokenizer(lines).input_ids for lines in sides]
        self.tokens = sum(map(len, self.ids[1]))
        for language, lines in zip(self.languages, sides, strict=True):
            setup.write(f"job/data/train.{language}", lines)
            setup.write(f"job/data/dev.{language}", lines[:1])
            self.write_pieces(f"pieces.{language}", lines)

    def write_pieces(self, name: str, lines: list[str]) -> Path:
        """For the peers, whose tokens are our ids."""
        return self.setup.write(
            f"job/{name}", [" ".join(map(str, row[:-1])) for row in self.tokenizer(lines).input_ids]
        )

    def ours(self, method: str, bf16: bool, **changes: object) -> tuple[float, Finished]:
        settings = {"src": self.languages[0], "tgt": self.languages[1], "method": method, "epochs": 1, "bf16": bf16}
        settings |= {"preset": "tiny"}
        if method != DEFAULT_METHOD:  # That one runs as users get it.
            settings |= {"muon_factor": 0, "learning_rate": 1e-3} | MARIAN_LAYERS
        settings |= {"eval_strategy": "no", "beam": 1, "max_ratio": 1000, "use_cpu": self.setup.device == "cpu"}
        folders = {
            "data": self.folder / "data",
            "tokenizer": self.folder / "tokenizer",
            "output_dir": self.folder / "out",
        }
        finished = run(
            [
                *BPEATT,
                "train",
                "--overwrite",
                *flags(settings | self.shape | folders | {"batch_tokens": self.batch_tokens} | changes),
            ]
        )
        return self.tokens / json.loads((self.folder / "out/run.json").read_text())["seconds"]["training"], finished

    def marian(self, bf16: bool) -> tuple[float, Finished]:
        job = {
            "config": self.shape | {"vocab_size": len(self.tokenizer)},
            "arguments": {"bf16": bf16, "use_cpu": self.setup.device == "cpu", "learning_rate": 1e-3},
            "pairs": list(zip(*self.ids, strict=True)),
            "batch_tokens": self.batch_tokens,
        }
        finished = run(
            [
                executable,
                Path(__file__).with_name("stock_marian.py"),
                self.setup.write("job/marian.json", [json.dumps(job)]),
            ]
        )
        return self.tokens / float(finished.output.split("seconds")[-1].split()[0]), finished

    def eole(self, bf16: bool) -> float:
        """By its own count, leaving out its first fifth, which includes loading the data."""
        log = self.train_eole(self.eole_config(max(5, self.tokens // self.batch_tokens // 2), bf16)).output
        return harmonic_mean(map(float, re.findall(r"/\s*(\d+) tok/s", log)[1:]))

    def train_eole(self, config: dict[str, Any]) -> Finished:
        return run([self.setup.eole, "train", "-config", self.setup.write("job/eole.yaml", [json.dumps(config)])])

    def eole_config(self, steps: int, bf16: bool) -> dict[str, Any]:
        vocabulary = self.setup.write("job/vocabulary", [f"{index}\t1" for index in range(4, len(self.tokenizer))])
        source, target = (str(self.folder / f"pieces.{language}") for language in self.languages)
        on_gpu = self.setup.device != "cpu"
        return {
            "data": {"corpus": {"path_src": source, "path_tgt": target}},
            "src_vocab": str(vocabulary),
            "src_vocab_size": len(self.tokenizer),
            "share_vocab": True,
            "report_every": steps // 5,
            "model": {
                "architecture": "transformer",
                "encoder": {"layers": self.shape["encoder_layers"]},
                "decoder": {"layers": self.shape["decoder_layers"]},
                "heads": self.shape["encoder_attention_heads"],
                "hidden_size": self.shape["d_model"],
                "transformer_ff": self.shape["encoder_ffn_dim"],
                "share_embeddings": True,
                "share_decoder_embeddings": True,
                "embeddings": {"word_vec_size": self.shape["d_model"], "position_encoding_type": "SinusoidalConcat"},
            },
            "training": {
                "model_path": str(self.folder / "eole"),
                "train_steps": steps,
                "batch_type": "tokens",
                "batch_size": self.batch_tokens,
                "normalization": "tokens",
                "bucket_size": len(self.ids[0]),
                "num_workers": 2 * on_gpu,
                "gpu_ranks": [0] * on_gpu,
                "optim": "adam",
                "learning_rate": 1e-3,
                "max_grad_norm": 1,
                "dropout": [0.1],
                "attention_dropout": [0.0],
                "label_smoothing": 0.1,
                "log_attention_entropy": False,
                "compute_dtype": "bf16" if bf16 else "fp32",
                "self_attn_backend": "pytorch",
            },
        }

    def flops_per_target_token(self) -> float:
        """Of the model's matrix products, forward and backward, on real tokens. Attention and fusion are left out."""
        width, ffn, layers = (self.shape[name] for name in ("d_model", "encoder_ffn_dim", "encoder_layers"))
        per_source_token = layers * (6 * width * width + 3 * width * ffn)
        per_target_token = per_source_token + width * len(self.tokenizer)
        return 6 * (per_source_token * sum(map(len, self.ids[0])) / self.tokens + per_target_token)


def matrix_peak(device: str, bf16: bool) -> float:
    """FLOP/s of a large product in PyTorch."""
    size = 2048 if device == "cpu" else 8192
    matrix = torch.randn(size, size, device=device, dtype=torch.bfloat16 if bf16 else torch.float32)
    return 2 * size**3 / best_time(lambda: (matrix @ matrix.T)[0, 0].item(), repeats=8)


def speed(setup: Setup) -> None:
    native_bf16 = fast_precision(setup.device == "cpu")
    jobs = [("multi30k", ("en", "de"), 10_000, 128), ("alt", ("vi", "en"), 4000, 128)]
    jobs += [("multi30k", ("en", "de"), 4000, 256)]
    jobs += [("multi30k", ("en", "de"), 29_000, 512)] if setup.device != "cpu" else []
    for corpus, languages, size, width in jobs:
        sizes = (shape(512, layers=6), 10_000, 4096) if width == 512 else (shape(width),)  # The first is `iwslt`'s.
        job = Job(setup, corpus, languages, size, *sizes)
        for bf16 in dict.fromkeys([native_bf16, native_bf16 and corpus == "alt"]):
            name = f"Training, {corpus}, width {width}, {'bf16' if bf16 else 'fp32'}"
            ours = job.ours(DEFAULT_METHOD, bf16)[0]
            share = ours * job.flops_per_target_token() / (peak := matrix_peak(setup.device, bf16))
            peers = {"Marian": job.marian(bf16)[0], "eole": job.eole(bf16)}
            report(name, ours, peers, "tokens/s", f"{share:.0%} of {peak / 1e9:,.0f} GFLOP/s")


def against_marian(setup: Setup) -> None:
    """One short row, which needs no other peer to be installed."""
    size = 4000 if setup.device == "cpu" else 29_000
    job, bf16 = Job(setup, "multi30k", ("en", "de"), size, shape(256)), fast_precision(setup.device == "cpu")
    report("Training, width 256", job.ours(DEFAULT_METHOD, bf16)[0], {"Marian": job.marian(bf16)[0]}, "tokens/s")


def fusion(setup: Setup) -> None:
    bf16 = fast_precision(setup.device == "cpu")
    job = Job(setup, "multi30k", ("en", "de"), 7000, shape(128))
    systems = [("bpeatt", 0), ("bpe", 0), ("bpeatt", 4)]
    # The differences are small, so each takes its best of three turns.
    turns = [[job.ours(method, bf16, muon_factor=muon)[0] for method, muon in systems] for _ in range(3)]
    fused, plain, with_muon = map(max, zip(*turns, strict=True))
    report("Training with fusion and fresh draws", fused, {"our bpe": plain}, "tokens/s")
    report("Training with Muon", with_muon, {"with AdamW": fused}, "tokens/s")


def memory(setup: Setup) -> None:
    job = Job(setup, "multi30k", ("en", "de"), 2500, shape(128), vocab_size=32_000, batch_tokens=4096)
    bf16 = fast_precision(setup.device == "cpu")
    ours, marian = (finished.peak_bytes / 2**20 for _, finished in (job.ours("bpeatt", bf16), job.marian(bf16)))
    report(f"Peak host memory, {len(job.tokenizer):,} ids, 4,096 tokens", ours, {"Marian": marian}, "MiB")
