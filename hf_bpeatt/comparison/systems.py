"""The systems of a comparison, and training each of them with each seed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from ..progress import log
from ..runs import plan_run
from ..training.inputs import Inputs
from ..training.settings import Settings, checked
from .jobs import run_jobs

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
    runs = {
        f"{system.name}, seed {seed}": partial(_train, system, seed, root, overwrite)
        for seed in seeds
        for system in systems
    }
    numbers = count(1)
    if jobs == 1:
        for name, train in runs.items():
            log.info("\n[%d/%d] %s", next(numbers), len(runs), name)
            train()
        return
    log.info("Training %d runs, %d at a time", len(runs), jobs)
    run_jobs(runs, jobs, lambda name, bleu: log.info("[%d/%d] %s: dev BLEU %.2f", next(numbers), len(runs), name, bleu))


def _train(system: System, seed: int, root: Path, overwrite: bool) -> float:
    settings = Settings.resolve(system.settings | {"seed": seed})
    record = plan_run(system.inputs, settings, system.folder(root, seed), overwrite).execute()
    return record["scores"]["validation"]["bleu"]
