"""Training from Python: `train` does what `bpeatt train` does."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from .data.corpus import Data
from .sgmr.run import SgmrRun
from .training.inputs import Inputs
from .training.run import Run
from .training.settings import Settings


def plan_run(inputs: Inputs, settings: Settings, output_dir: str | Path, overwrite: bool = False) -> Run:
    return (SgmrRun if settings.values["method"] == "sgmr" else Run)(inputs, settings, output_dir, overwrite)


def train(
    data: Data, src: str, tgt: str, output_dir: str | Path, overwrite: bool = False, **options: Any
) -> dict[str, Any]:
    """Train, score and save a model, and return the run's record. `options` are settings, and fields of `Inputs`."""
    inputs = {item.name: options.pop(item.name) for item in fields(Inputs) if item.name in options}
    return plan_run(Inputs(data, src, tgt, **inputs), Settings.resolve(options), output_dir, overwrite).execute()
