"""The systems of a comparison, and training each of them with each seed."""

import logging
import multiprocessing
import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
import transformers

from ..progress import job_name, log
from ..runs import plan_run
from ..training.inputs import Inputs
from ..training.settings import Settings, checked

# These decide the data or the scoring.
_SAME_FOR_ALL = {"lowercase", "pretokenized", "max_words", "max_ratio", "bleu_tokenizer", "seed", "method"}


@dataclass(frozen=True, eq=False)
class System:
    name: str
    inputs: Inputs
    settings: dict[str, Any]

    def folder(self, root: Path, seed: int) -> Path:
        return root / "runs" / re.sub(r"[^\w=.-]+", "_", self.name) / f"seed-{seed}"


def parse_systems(names: Sequence[str], inputs: Inputs, shared: Mapping[str, Any]) -> list[System]:
    """A name is a method, then any settings of its own: `bpeatt:num_candidates=2:candidate=characters`."""
    if repeated := {name for name in names if names.count(name) > 1}:
        raise ValueError(f"{min(repeated)} is listed twice")
    systems = []
    for name in names:
        method, *changes = name.split(":")
        own = dict(
            change.replace("-", "_", change.partition("=")[0].count("-")).partition("=")[::2] for change in changes
        )
        files = {key: own.pop(key) for key in ("target_segmentation", "tokenizer") if key in own}
        own = checked(own, f"{name}: ")
        if unfair := own.keys() & _SAME_FOR_ALL:
            raise ValueError(f"{name}: every system must have the same {min(unfair)}; give it as an option of its own")
        settings = {**shared, "method": method, **own}
        Settings.resolve(settings)  # Refuse a bad system before any is trained.
        systems.append(System(name, replace(inputs, **files), settings))
    return systems


def train_systems(systems: Sequence[System], seeds: Sequence[int], root: Path, jobs: int, overwrite: bool) -> None:
    """Finished runs are kept and broken ones resume, because each is an ordinary `train` run."""
    work = [(system, seed, root, overwrite) for seed in seeds for system in systems]
    if jobs == 1:
        for number, item in enumerate(work, start=1):
            log.info("\n[%d/%d] %s, seed %d", number, len(work), item[0].name, item[1])
            _train(*item)
        return
    context = multiprocessing.get_context("spawn")
    slots = context.SimpleQueue()
    for slot in range(jobs):
        slots.put(slot)
    share = (slots, max(1, torch.get_num_threads() // jobs), torch.cuda.device_count())
    with ProcessPoolExecutor(jobs, context, _take_a_share, share) as pool:
        futures = {pool.submit(_train_beside_others, *item): item for item in work}
        log.info("Training %d runs, %d at a time", len(work), jobs)
        try:
            for number, future in enumerate(as_completed(futures), start=1):
                system, seed, *_ = futures[future]
                log.info("[%d/%d] %s, seed %d: dev BLEU %.2f", number, len(work), system.name, seed, future.result())
        finally:
            pool.shutdown(cancel_futures=True)


def _train(system: System, seed: int, root: Path, overwrite: bool) -> float:
    settings = Settings.resolve(system.settings | {"seed": seed})
    record = plan_run(system.inputs, settings, system.folder(root, seed), overwrite).execute()
    return record["scores"]["validation"]["bleu"]


def _train_beside_others(system: System, seed: int, root: Path, overwrite: bool) -> float:
    job_name.set(f"{system.name}, seed {seed}")
    return _train(system, seed, root, overwrite)


def _take_a_share(slots: Any, threads: int, gpus: int) -> None:
    """Give this worker its own cores and GPU, and have it report only its progress."""
    torch.set_num_threads(threads)
    log.setLevel(logging.WARNING)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if gpus:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
        os.environ["CUDA_VISIBLE_DEVICES"] = visible[slots.get() % gpus]
