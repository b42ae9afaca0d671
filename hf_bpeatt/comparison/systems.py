"""The systems of a comparison, and training each of them with each seed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path

from ..config.effects import OPTIONAL_INPUTS, refuse
from ..config.inputs import Inputs
from ..config.plan import Settings
from ..config.settings import checked, overridden
from ..progress import log
from ..runs.planning import without_idle_settings
from ..runs.run import run
from .jobs import run_jobs

# These decide the data or the scoring.
_SAME_FOR_ALL = {"lowercase", "pretokenized", "max_words", "max_ratio", "bleu_tokenizer", "seed", "method"}
UNTOUCHED = "untouched"


@dataclass(frozen=True, eq=False)
class System:
    name: str
    inputs: Inputs
    settings: Settings

    def seed_for(self, seed: int) -> int:
        """A model that is not trained is the same for every seed, so it has one run."""
        return self.settings["seed"] if self.name == UNTOUCHED else seed

    def folder(self, root: Path, seed: int) -> Path:
        return root / "runs" / re.sub(r"[^\w=.-]+", "_", self.name) / f"seed-{self.seed_for(seed)}"


def untouched(baseline: System, seed: int) -> System:
    """The model of --init-from as it is, with the data and the search of the others."""
    settings = overridden(baseline.settings, {"num_train_epochs": 0, "seed": seed})
    kept = {name: value for name, value in settings.items() if name != "method"}
    return System(UNTOUCHED, *without_idle_settings(baseline.inputs, kept)[:2])


def parse_systems(names: Sequence[str], inputs: Inputs, shared: Settings, varied: bool = False) -> list[System]:
    """A name is a method, then any settings of its own: `bpeatt:num_candidates=2:candidate=characters`.

    With `varied`, the last setting of every name is that of a sweep.
    """
    if repeated := {name for name in names if names.count(name) > 1}:
        raise ValueError(f"{min(repeated)} is listed twice")
    systems, idle, used = [], {}, set()
    for name in names:
        method, *changes = name.split(":")
        own = dict(
            change.replace("-", "_", change.partition("=")[0].count("-")).partition("=")[::2] for change in changes
        )
        files: Settings = {key: own.pop(key) for key in ("target_segmentation", "tokenizer") if key in own}
        own = checked(own, f"{name}: ")
        if unfair := own.keys() & _SAME_FOR_ALL:
            raise ValueError(f"{name}: every system must have the same {min(unfair)}; give it as an option of its own")
        own_inputs, settings, dropped = without_idle_settings(
            replace(inputs, **files), overridden(shared, {"method": method, **own})
        )
        systems.append(system := System(name, own_inputs, settings))
        # A shared setting needs one system that uses it, and a system's own needs that system or one of its sweep.
        owner = name.rpartition(":")[0] if varied else name
        own = dict(list(own.items())[:-1]) if varied else own
        for setting in {*system.settings, *dropped, *(key for key in OPTIONAL_INPUTS if getattr(system.inputs, key))}:
            key = setting, owner if setting in own else ""
            if setting in dropped:
                idle[key] = dropped[setting]
            else:
                used.add(key)
    refuse({setting: reason for (setting, owner), reason in idle.items() if (setting, owner) not in used})
    if len({system.folder(Path(), 0) for system in systems}) < len(systems):
        raise ValueError("two systems' names differ only in punctuation, so they would share a folder")
    return systems


def train_systems(systems: Sequence[System], seeds: Sequence[int], root: Path, jobs: int, overwrite: bool) -> None:
    """Finished runs are kept and broken ones resume, because each is an ordinary `train` run."""
    runs = {
        f"{system.name}, seed {seed}": partial(_train, system, seed, root, overwrite)
        for seed in seeds
        for system in systems
        if system.seed_for(seed) == seed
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
    record, _ = run(system.inputs, {**system.settings, "seed": seed}, system.folder(root, seed), overwrite)
    return record["scores"]["validation"]["bleu"]
