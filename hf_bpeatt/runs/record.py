"""Putting together what `run.json` says of a run."""

import re
from pathlib import Path

from ..config.plan import Plan, Settings
from ..data.cache import digest, file_digest
from ..data.corpus import public_name
from ..data.splits import TRAIN, VALIDATION
from ..feeding.examples import tokenizer_digest
from ..publishing.record import DataSummary, Record
from .fitting import Fitted
from .planning import Job
from .synthetic.translating import model_digest

FORMAT_VERSION = 1
# Settings that do not change the result. They may differ when a run resumes, and are not recorded.
_INCIDENTAL = re.compile(
    r"(hub|push|logging|log|dataloader|ddp|save|trackio)_.*|report_to|run_name|project|disable_tqdm|local_rank"
)


def is_incidental(name: str) -> bool:
    return bool(_INCIDENTAL.fullmatch(name))


def recorded_settings(plan: Plan) -> Settings:
    return {
        name: value if isinstance(value, int | float | None) else str(value)
        for name, value in plan.chosen.items()
        if not is_incidental(name)
    }


def identity_of(job: Job) -> Settings:
    """All that decides the weights. Files count by their contents, so a run can resume after they have moved."""
    inputs = job.plan.inputs
    extra = [*inputs.text, *filter(None, [inputs.word_counts, inputs.codes, inputs.target_segmentation])]
    weights = inputs.init_from and job.family.weights(inputs.init_from).file
    translators: Settings = {
        "teacher": (inputs.teacher, inputs.src, inputs.tgt),
        "back_translator": (inputs.back_translator, inputs.tgt, inputs.src),
    }
    return {
        "languages": f"{inputs.src}-{inputs.tgt}",
        **recorded_settings(job.plan),
        **{f"{name}_data_digest": digest(job.corpus[name]) for name in (TRAIN, VALIDATION)},
        **{f"{side}_text_digest": digest(lines) for side, lines in job.text.items()},
        **{f"{name}_digest": model_digest(*model) for name, model in translators.items() if model[0]},
        "extra_files_digest": file_digest(map(Path, extra)),
        "starting_model_digest": file_digest([weights] if weights else []),
        "starting_tokenizer_digest": None if job.start_tokenizer is None else tokenizer_digest(job.start_tokenizer),
    }


def unscored_record(job: Job, attempt: Settings, fitted: Fitted) -> Record:
    synthetic = attempt.get("synthetic", {})
    data: DataSummary = {
        "name": public_name(job.plan.inputs.data),
        "pairs": len(job.corpus[TRAIN]),
        "dropped": job.dropped,
    }
    seconds = {way: part["seconds"] for way, part in synthetic.items()}
    return {
        "format_version": FORMAT_VERSION,
        "settings": recorded_settings(job.plan),
        "data": data | {"synthetic": synthetic} if synthetic else data,
        "seconds": seconds | {"tokenizer": attempt["tokenizer_seconds"], "training": fitted.seconds},
        "overlap": job.overlap,
        "scores": {},
        "steps": fitted.steps,
        "epochs": fitted.epochs,
        "history": list(fitted.history),
        "test_digests": {},
        "identity": attempt["identity"],
        "attempt": attempt.get("attempt", ""),
    }
