"""Checkpoints that survive a kill at any moment: one counts only once its last file, the budget, is written."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from transformers import PreTrainedModel, TrainerCallback, TrainerControl, TrainerState

from ..config.arguments import BpeattTrainingArguments
from ..files import open_output
from ..publishing.contents import ADAPTER, WEIGHTS
from ..publishing.hub import has_adapter
from ..storage import check_intact, read_json
from .budget import Budget, validation_scores

_BUDGET_FILE = "budget.json"


def complete_checkpoints(folder: str | Path) -> dict[int, Path]:
    """The complete checkpoints in `folder` by step, oldest first."""
    found = {
        int(file.parent.name.partition("-")[2]): file.parent
        for file in Path(folder).glob(f"checkpoint-*/{_BUDGET_FILE}")
    }
    return dict(sorted(found.items()))


def saved_budget(checkpoint: Path) -> dict:
    """The state of the budget, from a checkpoint that is fit to resume from."""
    advice = f"delete {checkpoint} to go on without it"
    weights = [ADAPTER if (checkpoint / "adapter_config.json").exists() else WEIGHTS]
    needed = (checkpoint / name for name in [*weights, "optimizer.pt", "scheduler.pt", "trainer_state.json"])
    check_intact([*needed, *checkpoint.glob("*.json"), *checkpoint.glob("rng_state*.pth")], advice)
    return read_json(checkpoint / _BUDGET_FILE, advice)


def final_steps(state: TrainerState, args: BpeattTrainingArguments) -> tuple[list[int], list[int]]:
    """The step that validated best (the later of equals), and the steps to average. Either may be empty."""
    scores = {step: score for step, score in validation_scores(state, args).items() if step > 0}
    best = sorted(scores, key=lambda step: (scores[step], step))[-1:] if args.load_best_model_at_end else []
    return best, list(scores)[-args.average_checkpoints :] if args.average_checkpoints > 1 else []


def load_average(model: PreTrainedModel, checkpoints: Sequence[Path]) -> None:
    total: dict[str, Tensor] = {}
    for checkpoint in checkpoints:
        for file in checkpoint.glob("*model*.safetensors"):
            check_intact([file], f"delete {checkpoint} to go on without it")
            for name, weights in load_file(file).items():
                total[name] = total.get(name, 0) + weights.double()
    average = {name: (weights / len(checkpoints)).float() for name, weights in total.items()}
    if has_adapter(model):
        from peft import set_peft_model_state_dict

        set_peft_model_state_dict(model, average)
    else:
        model.load_state_dict(average, strict=False)  # Tied weights are saved once.


class CheckpointKeeper(TrainerCallback):
    """Refuses to save weights that have diverged, completes each checkpoint, and removes those no longer needed."""

    def __init__(self, budget: Budget, keep_last: int) -> None:
        self.budget, self.keep_last = budget, keep_last

    def on_step_end(
        self,
        args: BpeattTrainingArguments,
        state: TrainerState,
        control: TrainerControl,
        model: PreTrainedModel,
        **_: object,
    ) -> None:
        # A non-finite loss makes the weights so, and looking only now and then spares a GPU the wait.
        is_due = control.should_log or control.should_save
        if is_due and not torch.stack([weights.isfinite().all() for weights in model.parameters()]).all():
            kept = list(complete_checkpoints(args.output_dir).values())
            raise FloatingPointError(
                f"the loss stopped being finite by step {state.global_step}; lower the learning rate"
                + (f" (the last good checkpoint is {kept[-1]})" if kept else "")
            )

    def on_save(self, args: BpeattTrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        if args.world_size > 1:
            torch.distributed.barrier()  # Each process writes its own random state.
        if not args.should_save:
            return
        with open_output(Path(args.output_dir, f"checkpoint-{state.global_step}", _BUDGET_FILE)) as file:
            json.dump(self.budget.state(), file)
        complete = {
            step: path for step, path in complete_checkpoints(args.output_dir).items() if step <= state.global_step
        }
        best, averaged = final_steps(state, args)
        for step in complete.keys() - {*best, *averaged, *list(complete)[-self.keep_last :]}:
            (complete[step] / _BUDGET_FILE).unlink()
            shutil.rmtree(complete[step])
