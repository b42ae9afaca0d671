"""Checkpoints that survive a kill at any moment: one counts only once its seal is written."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor
from transformers import TrainerCallback, TrainerControl, TrainerState

from ..files import open_output
from .arguments import BpeattTrainingArguments
from .budget import Budget, validation_scores

SEAL = "budget.json"


def sealed_checkpoints(folder: str | Path) -> dict[int, Path]:
    """The complete checkpoints in `folder` by step, oldest first."""
    found = {int(seal.parent.name.partition("-")[2]): seal.parent for seal in Path(folder).glob(f"checkpoint-*/{SEAL}")}
    return dict(sorted(found.items()))


def final_steps(state: TrainerState, args: BpeattTrainingArguments) -> tuple[list[int], list[int]]:
    """The step that validated best (the later of equals), and the steps to average. Either may be empty."""
    scores = {step: score for step, score in validation_scores(state, args).items() if step > 0}
    best = sorted(scores, key=lambda step: (scores[step], step))[-1:]
    return best, list(scores)[-args.average_checkpoints :] if args.average_checkpoints > 1 else []


def average_weights(checkpoints: Sequence[Path]) -> dict[str, Tensor]:
    total: dict[str, Tensor] = {}
    for checkpoint in checkpoints:
        for file in checkpoint.glob("*model*.safetensors"):
            for name, weights in load_file(file).items():
                total[name] = total.get(name, 0) + weights.double()
    return {name: (weights / len(checkpoints)).float() for name, weights in total.items()}


class CheckpointKeeper(TrainerCallback):
    """Refuses to save weights that have diverged, seals each checkpoint, and removes those no longer needed."""

    def __init__(self, budget: Budget, keep_last: int) -> None:
        self.budget, self.keep_last = budget, keep_last

    def on_step_end(
        self, args: Any, state: TrainerState, control: TrainerControl, model: Any = None, **kwargs: Any
    ) -> None:
        # A non-finite loss makes the weights so, and looking only now and then spares a GPU the wait.
        is_due = control.should_log or control.should_save
        if is_due and not torch.stack([weights.isfinite().all() for weights in model.parameters()]).all():
            kept = list(sealed_checkpoints(args.output_dir).values())
            raise FloatingPointError(
                f"the loss stopped being finite by step {state.global_step}; lower the learning rate"
                + (f" (the last good checkpoint is {kept[-1]})" if kept else "")
            )

    def on_save(self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        if args.world_size > 1:
            torch.distributed.barrier()  # Each process writes its own random state.
        if not args.should_save:
            return
        with open_output(Path(args.output_dir, f"checkpoint-{state.global_step}", SEAL)) as seal:
            json.dump(self.budget.state(), seal)
        sealed = {step: path for step, path in sealed_checkpoints(args.output_dir).items() if step <= state.global_step}
        best, averaged = final_steps(state, args)
        for step in sealed.keys() - {*best, *averaged, *list(sealed)[-self.keep_last :]}:
            (sealed[step] / SEAL).unlink()
            shutil.rmtree(sealed[step])
