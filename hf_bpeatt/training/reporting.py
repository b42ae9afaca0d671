"""Training's progress on standard error."""

from typing import Any

from tqdm import tqdm
from transformers import TrainerCallback, TrainerControl, TrainerState

from ..progress import log, progress_bar
from .budget import Budget


class StepBar(TrainerCallback):
    def __init__(self, description: str) -> None:
        self.description = description
        self.bar: tqdm | None = None

    def progress(self, state: TrainerState) -> float:
        return state.global_step / state.max_steps

    def on_train_begin(self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        self.bar = progress_bar(
            self.description,
            total=1.0,
            initial=self.progress(state),
            bar_format="{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}",
            smoothing=0,
            miniters=0,
            disable=not state.is_world_process_zero,
        )

    def on_step_end(self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        if self.bar is not None:
            self.bar.update(min(self.progress(state), 0.9999) - self.bar.n)

    def on_train_end(self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        if self.bar is not None:
            self.bar.close()


class TrainingReport(StepBar):
    """A bar over the whole budget, and a line for each validation."""

    def __init__(self, budget: Budget) -> None:
        super().__init__("Training")
        self.budget = budget

    def progress(self, state: TrainerState) -> float:
        return self.budget.progress

    def on_log(self, args: Any, state: TrainerState, control: TrainerControl, logs: Any = None, **kwargs: Any) -> None:
        if self.bar is None or not state.is_world_process_zero:
            return
        if "loss" in logs:
            self.bar.set_postfix_str(f"epoch {state.epoch:.1f}, loss {logs['loss']:.2f}", refresh=False)
        if "eval_bleu" in logs:
            self.bar.clear()
            log.info(
                "Step %d, epoch %.1f: dev BLEU %.2f, chrF %.2f, loss %.3f",
                *(state.global_step, state.epoch or 0, logs["eval_bleu"], logs["eval_chrf"], logs["eval_loss"]),
            )
