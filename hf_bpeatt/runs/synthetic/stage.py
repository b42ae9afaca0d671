"""The stage before the tokenizer: it makes a run's synthetic pairs."""

import math
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import filelock
from datasets import Dataset, concatenate_datasets

from ...config.inputs import Inputs
from ...config.plan import Settings
from ...data.cache import WEIGHT
from ...data.corpus import public_name
from ...data.splits import TRAIN
from ...feeding.parts import weights_of
from ...progress import log
from ...publishing.record import RECORD, SyntheticSummary
from ...segmentation.scheme import Side
from ...translation.translator import Translator
from ..output_folder import OutputFolder
from ..planning import Job
from ..shares import BACK_TRANSLATION, REVERSE_SHARE, TEACHER, TRANSLATING_SHARE, part_of_budget
from .reverse import reverse_run
from .text import sound_pairs
from .translating import model_digest, open_translator, translated

Train = Callable[[Inputs, Settings, Path], object]
Made = tuple[Dataset, SyntheticSummary]


def make_synthetic(job: Job, train: Train) -> dict[str, Made]:
    """By the way they were made. `train` carries out a whole run."""
    stages = {BACK_TRANSLATION: ("target", partial(_back_translate, train=train)), TEACHER: ("source", _teach)}
    return {name: make(job) for name, (side, make) in stages.items() if side in job.text}  # type: ignore[operator]


def _back_translate(job: Job, train: Train) -> Made:
    plan, lines = job.plan, job.text["target"]
    opener = partial(open_translator, src=plan.inputs.tgt, tgt=plan.inputs.src, beam=1, on_cpu=plan.training["use_cpu"])
    if model := plan.inputs.back_translator:
        key = model_digest(model, plan.inputs.tgt, plan.inputs.src), plan.inputs.tgt, plan.inputs.src
        return _pairs(job, lines, "source", key, partial(opener, model), model)

    passes = len(job.corpus[TRAIN]) / job.epoch_size
    inputs, settings, folder = reverse_run(job, part_of_budget(plan.training, REVERSE_SHARE, passes))

    def trained() -> Translator:
        if (folder / RECORD).exists():
            with suppress(ValueError):
                return opener(folder)
            shutil.rmtree(folder)  # It is damaged, and only a cache.
        log.info("Training a model from %s to %s, to translate the text back", inputs.src, inputs.tgt)
        train(inputs, settings, folder)
        return opener(folder)

    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.with_suffix(".lock")):  # A run beside this one may be making the same pairs.
        pairs, summary = _pairs(job, lines, "source", folder.name, trained, None)
    record = OutputFolder(folder).record()
    summary["seconds"] += sum(record["seconds"].values()) if record else 0
    return pairs, summary


def _teach(job: Job) -> Made:
    inputs = job.plan.inputs
    assert inputs.teacher is not None
    key = model_digest(inputs.teacher, inputs.src, inputs.tgt), inputs.src, inputs.tgt
    teacher = partial(open_translator, inputs.teacher, inputs.src, inputs.tgt, None, job.plan.training["use_cpu"])
    return _pairs(job, job.text["source"], "target", key, teacher, inputs.teacher)


def _pairs(
    job: Job,
    lines: Dataset,
    made: Side,
    key: object,
    translator: Callable[[], Translator],
    model: str | Path | None,
) -> Made:
    plan, is_back = job.plan, made == "source"
    seconds = 60 * plan.training.get("minutes", math.inf) * TRANSLATING_SHARE[made]
    found, spent = translated(lines, key, translator, "Translating back" if is_back else "Asking the teacher", seconds)
    found = found.rename_columns({"translation": made, "line": "target" if is_back else "source"})
    columns = [found.select_columns(["source", "target"])]
    if WEIGHT in lines.column_names:
        columns.append(Dataset.from_dict({WEIGHT: weights_of(lines)[: len(found)]}))
    pairs, dropped = sound_pairs(concatenate_datasets(columns, axis=1), made, job.corpus, plan.cleaning)
    faults = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items() if count) or "none"
    log.info("Made %s pairs from %s of %s lines (dropped: %s)", *(f"{len(x):,}" for x in (pairs, found, lines)), faults)
    if not len(pairs) and not len(job.corpus[TRAIN]):
        raise ValueError(f"the teacher gave no usable pair (dropped: {faults}); check its languages")
    name = public_name(model) if isinstance(model, str) else None
    return pairs, {"pairs": len(pairs), "dropped": dropped, "model": name, "seconds": spent}
