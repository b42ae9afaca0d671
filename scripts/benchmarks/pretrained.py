"""t5-small through our commands, against transformers' own examples."""

import json
from pathlib import Path
from sys import executable

from transformers import AutoTokenizer

from hf_bpeatt.config.hardware import fast_precision
from hf_bpeatt.files import read_lines

from .common import BPEATT, Setup, report, run

MODEL = "google-t5/t5-small"
_STOCK = [executable, Path(__file__).with_name("stock_t5.py")]
_PAIR = ["--src", "en", "--tgt", "de"]


def translating(setup: Setup) -> None:
    lines = setup.lines("multi30k/val.en")[: int(1000 * setup.scale)]
    files = {name: setup.write(f"t5/{name}", lines) for name in ("sources", "ours", "stock")}
    command = [
        *BPEATT,
        "translate",
        MODEL,
        *_PAIR,
        "-i",
        files["sources"],
        "-o",
        files["ours"],
        "--device",
        setup.device,
    ]
    ours, peers = len(lines) / run(command).seconds, {}
    for size in (32, 1):
        peers[size] = len(lines) / run([*_STOCK, "translate", MODEL, size, files["sources"], files["stock"]]).seconds
    same = sum(map(str.__eq__, read_lines(files["ours"]), read_lines(files["stock"]))) / len(lines)
    for size, speed in peers.items():
        note = f"start-up included; {same:.1%} equal" if size == 1 else "start-up included"
        report(
            f"`bpeatt translate`, t5-small, {len(lines):,} lines", ours, {f"{size} at a time": speed}, "lines/s", note
        )


def fine_tuning(setup: Setup) -> None:
    sides = {code: setup.lines(f"multi30k/train.{code}")[: int(1200 * setup.scale)] for code in ("en", "de")}
    files = [setup.write(f"t5/data/train.{code}", lines) for code, lines in sides.items()]
    for code, lines in sides.items():
        setup.write(f"t5/data/dev.{code}", lines[:1])
    tokens, out = sum(map(len, AutoTokenizer.from_pretrained(MODEL)(sides["de"]).input_ids)), setup.work / "t5/out"
    options = ["--init-from", MODEL, "--epochs", 1, "--eval-strategy", "no", "--output-dir", out, "--overwrite"]
    run([*BPEATT, "train", "--data", files[0].parent, *_PAIR, *options, f"--use-cpu={setup.device == 'cpu'}"])
    ours = tokens / json.loads((out / "run.json").read_text())["seconds"]["training"]
    peers = {"its defaults": [8], "32 pairs a batch": [32, *["bf16"] * fast_precision(setup.device == "cpu")]}
    for name, (size, *precision) in peers.items():
        seconds = float(run([*_STOCK, "train", MODEL, size, *files, *precision]).output.split("seconds")[-1].split()[0])
        report("Fine-tuning t5-small", ours, {" ".join([name, *map(str, precision)]): tokens / seconds}, "tokens/s")
