"""Time and memory from files to the end of one training step, on generated corpora."""

import os
import shutil

import numpy as np

import hf_bpeatt

from .common import BPEATT, Setup, flags, run

_WORDS, _LINES_PER_BLOCK = 500_000, 50_000


def write_generated_corpus(setup: Setup, pairs: int) -> None:
    """Sentences of 5 to 45 made-up words with Zipf's frequencies, about as long as WMT's."""
    random = np.random.default_rng(0)
    syllables = np.array([consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiouü"])
    cumulative = np.cumsum(1 / np.arange(1, _WORDS + 1))
    lengths = random.integers(5, 46, pairs)
    for language in ("xx", "yy"):
        words = np.array(["".join(random.choice(syllables, 1 + len(str(rank)) // 2)) for rank in range(_WORDS)], object)
        with setup.write(f"generated/train.{language}", []).open("w", encoding="utf-8") as file:
            for block in np.array_split(lengths, max(1, pairs // _LINES_PER_BLOCK)):
                drawn = words[np.searchsorted(cumulative, random.random(block.sum()) * cumulative[-1])]
                file.writelines(" ".join(sentence) + ".\n" for sentence in np.split(drawn, block.cumsum()[:-1]))
        setup.write(f"generated/dev.{language}", [" ".join(words[:9])])


def scale(setup: Setup) -> None:
    os.environ["HF_DATASETS_CACHE"] = cache = str(setup.work / "generated/cache")
    settings = {"data": setup.work / "generated", "src": "xx", "tgt": "yy", "output_dir": setup.work / "generated/out"}
    command = [*BPEATT, "train", "--overwrite", *flags(settings | {"max_steps": 1, "vocab_size": 32_000, "beam": 1})]
    for pairs in (int(400_000 * setup.scale), int(4_000_000 * setup.scale)):
        write_generated_corpus(setup, pairs)
        first, again = run(command), run(command)
        print(
            f"| {pairs:,} generated pairs to the first step | {first.seconds:.0f} s | rerun {again.seconds:.0f} s | | "
            f"peak {max(first.peak_bytes, again.peak_bytes) / 2**30:.2f} GiB |",
            flush=True,
        )
        shutil.rmtree(cache)
    del os.environ["HF_DATASETS_CACHE"]
    shutil.rmtree(setup.work / "generated")


def monolingual(setup: Setup) -> None:
    """Each line is one of the demo corpus with a number added, so that a small model translates it well and fast."""
    settings = {"data": "demo", "preset": "tiny", "beam": 1, "eval_strategy": "no"}
    hf_bpeatt.train(src="en", tgt="de", output_dir=setup.work / "reverse", max_steps=150, overwrite=True, **settings)
    sentences = hf_bpeatt.load_corpus("demo", "de", "en")["train"]["target"]
    settings |= {"src": "de", "tgt": "en", "back_translator": setup.work / "reverse", "text_ratio": 1000}
    command = [*BPEATT, "train", "--overwrite", *flags(settings | {"max_steps": 2, "output_dir": setup.work / "out"})]
    for count in (int(100_000 * setup.scale), int(1_000_000 * setup.scale)):
        numbers = range(1000, 1000 + -(-count // len(sentences)))
        lines = [f"{sentence[:-1]} {number}." for sentence in sentences for number in numbers][:count]
        finished = run([*command, "--target-text", setup.write("monolingual", lines)])
        peak = f"peak {finished.peak_bytes / 2**30:.2f} GiB"
        print(f"| {count:,} lines of --target-text | {finished.seconds:.0f} s | | | {peak} |", flush=True)
