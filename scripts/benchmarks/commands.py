"""The commands that do not train or translate: their start, and `score`."""

import random
from functools import partial
from sys import executable

from .common import BPEATT, Setup, best_times, report, run


def start_up(setup: Setup) -> None:
    commands = [[*BPEATT, "train", "--help"], [executable, "-c", "from transformers import MarianMTModel"]]
    ours, marian = best_times([partial(run, command) for command in commands])
    report("`bpeatt train --help`", ours, {"importing Marian": marian}, "s")


def score(setup: Setup) -> None:
    chance, references = random.Random(0), setup.lines("news/train.de")[: int(10_000 * setup.scale)]

    def damaged(line: str) -> str:
        return " ".join(word if chance.random() < 0.7 else word[::-1] for word in line.split())

    reference = setup.write("score/reference", references)
    systems = [setup.write(f"score/{name}", list(map(damaged, references))) for name in "ab"]
    stock = [executable, "-m", "sacrebleu", reference, "-i", *systems]
    ours = run([*BPEATT, "score", "--ref", reference, *systems])
    for name, options in [("BLEU alone", []), ("BLEU, chrF and the bootstrap", ["-m", "bleu", "chrf", "--paired-bs"])]:
        theirs = run([*stock, *options, "-f", "text"])
        note = f"{ours.peak_bytes / 2**20:,.0f} against {theirs.peak_bytes / 2**20:,.0f} MiB"
        report(
            f"`bpeatt score`, two systems, {len(references):,} lines", ours.seconds, {name: theirs.seconds}, "s", note
        )
