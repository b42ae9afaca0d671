"""Which monolingual lines are translated, and which of the resulting pairs are kept."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from datasets import Dataset, DatasetDict, concatenate_datasets

from ...config.plan import Plan
from ...data.cache import batches, cached, digest, subset
from ...data.cleaning import Cleaning, find_faults, without
from ...data.corpus import Files
from ...data.counts import load_text
from ...data.overlap import line_hashes
from ...data.splits import TRAIN
from ...feeding.parts import TAGGED, Part, joined
from ...progress import log
from ...segmentation.scheme import Side

_MOST_RATIO = 3.0  # A model that strays so far in length has dropped or invented most of a sentence.
_STRETCH, _MOST_REPEATING = 8, 0.2  # characters, and the share of a line by which a translation may repeat more


def lines_to_translate(plan: Plan, corpus: DatasetDict) -> dict[Side, Dataset]:
    """By their side. A teacher gets the training sources first, with their weights."""
    inputs, pairs, lines = plan.inputs, corpus[TRAIN], dict[Side, Dataset]()
    if inputs.target_text:
        usable = _usable_lines(inputs.target_text, "target", corpus, plan)
        lines["target"] = _at_most(usable, round(plan.synthesis.text_ratio * len(pairs)))
    if inputs.teacher:
        more = [_usable_lines(inputs.source_text, "source", corpus, plan)] if inputs.source_text else []
        sources = pairs.remove_columns("target").rename_column("source", "target")
        parts = [sources, *more]
        lines["source"] = (
            joined(list(map(Part, parts))).remove_columns(TAGGED) if inputs.weights else concatenate_datasets(parts)
        )
    return lines


def _usable_lines(files: Files, side: Side, corpus: DatasetDict, plan: Plan) -> Dataset:
    """The column `target` holds each line once, without the overlong ones and those that the corpus has."""
    lines = load_text(files, plan.inputs.encoding)
    hashes = line_hashes(lines, "target")
    keep = np.zeros(len(lines), bool)
    keep[np.unique(hashes, return_index=True)[1]] = True
    for pairs in corpus.values():
        keep &= ~np.isin(hashes, line_hashes(pairs, side))
    keep &= ~find_faults(lines, plan.cleaning)["too long"]
    if not keep.any():
        raise ValueError(f"{', '.join(map(str, files))}: every line is too long, or in the corpus already")
    log.info("Kept %s of %s lines of %s text", f"{keep.sum():,}", f"{len(lines):,}", side)
    return subset(lines, keep)


def _at_most(lines: Dataset, count: int) -> Dataset:
    """Evenly spaced ones."""
    if count < len(lines):
        log.info("Using %s of them; --text-ratio sets how many", f"{count:,}")
    keep = np.zeros(len(lines), bool)
    keep[np.linspace(0, len(lines) - 1, min(len(lines), max(1, count))).astype(int)] = True
    return subset(lines, keep)


def sound_pairs(pairs: Dataset, made: Side, corpus: DatasetDict, limits: Cleaning) -> tuple[Dataset, dict[str, int]]:
    """The pairs to train on, and how many were dropped for each reason. `made` is the side that a model wrote."""

    def measure() -> Iterator[pa.Table]:
        for table in batches(pairs, "Looking for loops"):
            sides = (table[side].to_pylist() for side in (made, "source" if made == "target" else "target"))
            yield pa.table({"loops": [_repeats(own) - _repeats(other) for own, other in zip(*sides, strict=True)]})

    hashes = {side: line_hashes(pairs, side) for side in ("source", "target")}
    held_out: Sequence[Dataset] = [split for name, split in corpus.items() if name != TRAIN]
    loops = cached(("loops", digest(pairs), made), pa.schema({"loops": pa.float64()}), measure).data["loops"]
    faults = find_faults(pairs, Cleaning(limits.max_words, min(limits.max_ratio, _MOST_RATIO))) | {
        "untranslated": hashes["source"] == hashes["target"],
        "looping": loops.to_numpy() > _MOST_REPEATING,
        "in a dev or test set": np.any(
            [np.isin(hashes[side], line_hashes(split, side)) for split in held_out for side in hashes], axis=0
        ),
    }
    return without(pairs, faults)


def _repeats(text: str) -> float:
    """The share of a text's stretches that it has had before."""
    stretches = [text[start : start + _STRETCH] for start in range(len(text) - _STRETCH + 1)]
    return 1 - len(set(stretches)) / len(stretches) if stretches else 0.0
