"""Runs hf-bpeatt and its peers in turn on the same work, and prints the ratios. Use an idle machine."""

import argparse
from pathlib import Path

import torch
import transformers

from . import commands, decoding, families, pretrained, race, scale, tokenizing, training
from .common import Setup

BENCHMARKS = {
    "race": race.race,
    "training": training.speed,
    "marian": training.against_marian,
    "fusion": training.fusion,
    "memory": training.memory,
    "tokenizers": tokenizing.tokenizers,
    "segmenters": tokenizing.segmenters,
    "decoding": decoding.decoding,
    "t5-translating": pretrained.translating,
    "t5-fine-tuning": pretrained.fine_tuning,
    "start-up": commands.start_up,
    "score": commands.score,
    "families": families.families,
    "scale": scale.scale,
    "monolingual": scale.monolingual,
}

parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
parser.add_argument("--data", type=Path, required=True, help="holds multi30k/, news/, alt/, wmt/ and morphology/")
parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
parser.add_argument("--scale", type=float, default=1.0, help="multiplies the size of the work")
parser.add_argument("--work", type=Path, default=Path("runs/benchmark"), help="for scratch files and trained models")
parser.add_argument("--eole", default="eole", help="the path of eole's command")
parser.add_argument("--joeynmt", default="python", help="the path of a Python that has JoeyNMT")
options = parser.parse_args()

transformers.logging.disable_progress_bar()
versions = f"torch {torch.__version__}, transformers {transformers.__version__}"
print(f"{versions}, {torch.get_num_threads()} threads, {options.device}\n")
print("| Work | Ours | Peers | Ratio | Note |\n|---|---|---|---|---|", flush=True)
folders = options.data.resolve(), options.work.resolve()
for name in options.only:
    BENCHMARKS[name](Setup(*folders, options.device, options.eole, options.joeynmt, options.scale))
