"""A whole run: raw text in, a scored model folder out.

    options -> plan -> corpus -> synthetic pairs -> tokenizer -> model -> fit -> save -> score -> publish

Every process of a distributed job takes part in the fit. The first one does the rest alone.
"""

import time
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import fields
from pathlib import Path

from datasets import Dataset, concatenate_datasets
from transformers import set_seed

from ..config.inputs import Inputs
from ..config.plan import Plan, Settings
from ..data.corpus import Data
from ..data.overlap import describe_overlap
from ..data.splits import TRAIN
from ..families.loading import load_any_tokenizer
from ..learning.material import Material
from ..progress import log
from ..publishing.contents import CARD, WEIGHTS
from ..publishing.hub import create_repository, push_to_hub
from ..publishing.record import Record
from ..storage import locked, saving_tensors
from .fitting import Fitted, fit, training_pairs
from .output_folder import OutputFolder, differences, translations_file
from .planning import Job
from .processes import alone, from_first_process, is_main_process, join_processes
from .record import identity_of, unscored_record
from .scoring import open_saved, score, scored_splits
from .synthetic.stage import make_synthetic


def train(data: Data, src: str, tgt: str, output_dir: str | Path, overwrite: bool = False, **options: object) -> Record:
    """Do what `bpeatt train` does: read raw text, learn a tokenizer, train, save and score.

    Calling it again resumes an interrupted run, or returns a finished one's record.

    Args:
        data: A folder, a table, a corpus name, a Hub dataset id, a `Dataset` or a `DatasetDict`.
        src: The source language, such as "en".
        tgt: The target language.
        output_dir: The model's folder.
        overwrite: Replace a model or an unfinished run with other settings that is already there.
        **options: The settings that `bpeatt train --help` explains, the files `train_files`, `dev_files`,
            `test_files`, `target_text`, `source_text`, `text`, `word_counts`, `codes` and `target_segmentation` with
            their `encoding`, `columns` and `weights`, and the models `tokenizer`, `init_from`, `teacher` and
            `back_translator`. One that could have no effect is refused.

    Returns:
        What `run.json` holds, such as `record["scores"]["test"]["bleu"]`.

    Example:
        ```python
        record = hf_bpeatt.train("corpus/", "en", "de", "model", minutes=5)
        ```
    """
    files: Settings = {item.name: options.pop(item.name) for item in fields(Inputs) if item.name in options}
    return run(Inputs(data, src, tgt, **files), options, output_dir, overwrite)[0]


def run(inputs: Inputs, options: Settings, output_dir: str | Path, overwrite: bool) -> tuple[Record, Job | None]:
    """Train, resume, or find the run finished. The job is None in a process that had nothing to do."""
    folder, job, record = OutputFolder(output_dir), None, None
    with locked(folder.path) if is_main_process() else nullcontext():
        if is_main_process():
            with alone():
                job = Job.of(inputs, options)
                record = _saved_or_started(job, folder, overwrite)
        join_processes(options)
        if not from_first_process(record is not None):
            job = job or Job.of(inputs, options)
            record = _train_and_save(job, folder, overwrite)
        if job and record:
            _finish(job, folder, record)
    return from_first_process(record), job


def _saved_or_started(job: Job, folder: OutputFolder, overwrite: bool) -> Record | None:
    """The record if this run's model is already saved. Otherwise the folder is left ready for the fit."""
    origin, identity = job.plan.inputs.origin, identity_of(job)
    if origin and Path(origin).resolve().is_relative_to(folder.checkpoints.resolve()):
        raise ValueError(f"this run would delete {origin}, which it starts from; choose another --output-dir")
    if job.plan.training.get("push_to_hub"):
        create_repository(**_hub_target(job.plan, folder))
    for finding in describe_overlap(job.overlap):
        log.warning("%s", finding)
    folder.adopt_released_run()
    if record := _saved_record(job, folder, identity, overwrite):
        return record

    can_resume = folder.can_resume(identity, overwrite)
    folder.protect(overwrite, job.family.tokenizer_files)
    folder.ledger.check([CARD, *map(translations_file, scored_splits(job))])
    if not can_resume:
        synthetic = make_synthetic(job, lambda inputs, settings, path: run(inputs, settings, path, overwrite=False))
        started, pairs = time.monotonic(), _all_pairs(job, [pairs for pairs, _ in synthetic.values()])
        tokenizer = job.builder.tokenizer(job.plan, Material(pairs, job.plan.inputs), job.start_tokenizer)
        seconds = time.monotonic() - started
        training_pairs(job, tokenizer)  # A bad --target-segmentation must fail before old checkpoints are removed.
        folder.start(identity, tokenizer, seconds, synthetic)
    return None


def _all_pairs(job: Job, synthetic: Iterable[Dataset]) -> Dataset:
    return concatenate_datasets(
        [pairs.select_columns(["source", "target"]) for pairs in [job.corpus[TRAIN], *synthetic]]
    )


def _saved_record(job: Job, folder: OutputFolder, identity: Settings, overwrite: bool) -> Record | None:
    try:
        record = folder.record()
        # With --overwrite, only a model that this very attempt saved and has yet to score counts.
        if record is None or (overwrite and not folder.is_from_this_attempt(record)):
            return None
        if changes := differences(record["identity"], identity):
            raise ValueError(
                f"{folder.path} already holds a model with other settings ({changes}); "
                "choose another --output-dir, or pass --overwrite"
            )
        try:
            open_saved(job, folder, "cpu")
        except ValueError as damage:
            raise ValueError(f"{damage}, or pass --overwrite to train again") from None
    except ValueError:
        if overwrite:
            return None
        raise
    if not folder.is_from_this_attempt(record):
        log.info("%s already holds this run's model; pass --overwrite to train it again", folder.path)
    return record


def _train_and_save(job: Job, folder: OutputFolder, overwrite: bool) -> Record | None:
    """Only the first process gets the record."""
    tokenizer, seed = load_any_tokenizer(folder.tokenizer), job.plan.training.get("seed", 42)
    set_seed(seed)
    model = job.builder.model(job.plan, tokenizer)
    tokenizer = job.family.paired(model.config, tokenizer)
    fitted = fit(job, model, tokenizer, folder) if job.plan.trains else Fitted()
    if not is_main_process():
        return None
    job.builder.finish(model)
    folder.protect(overwrite, job.family.tokenizer_files)  # Again, since hours may have passed.
    with folder.replacing_model() as draft:
        with saving_tensors(folder.path / WEIGHTS):
            model.save_pretrained(draft)
        tokenizer.save_pretrained(draft)
        job.builder.save_extras(
            job.builder.examples(_all_pairs(job, folder.synthetic().values()), tokenizer, seed), draft
        )
    record = unscored_record(job, folder.attempt(), fitted)
    folder.save_record(record)
    log.info("Saved the model in %s", folder.path)
    return record


def _finish(job: Job, folder: OutputFolder, record: Record) -> None:
    score(job, folder, record)
    if folder.is_from_this_attempt(record):  # Any other checkpoints are those of a later, interrupted run.
        folder.remove_checkpoints()
    if job.plan.training.get("push_to_hub"):
        log.info("Uploaded to the Hub as %s", push_to_hub(folder.path, **_hub_target(job.plan, folder)))


def _hub_target(plan: Plan, folder: OutputFolder) -> Settings:
    get = plan.training.get
    name = get("hub_model_id") or folder.path.resolve().name
    return {
        "repo_id": name,
        "private": get("hub_private_repo"),
        "token": get("hub_token"),
        "revision": get("hub_revision"),
    }
