"""Training's progress on standard error."""

from collections.abc import Mapping

from transformers import TrainerControl, TrainerState

from ..config.arguments import BpeattTrainingArguments
from ..progress import log
from ..step_bar import StepBar
from .budget import Budget


class TrainingReport(StepBar):
    """A bar over the whole budget, and a line for each validation."""

    def __init__(self, budget: Budget, is_hidden: bool) -> None:
        super().__init__("Training", is_hidden)
        self.budget = budget

    def progress(self, state: TrainerState) -> float:
        return self.budget.progress

    def on_log(
        self,
        args: BpeattTrainingArguments,
        state: TrainerState,
        control: TrainerControl,
        logs: Mapping[str, float],
        **_: object,
    ) -> None:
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
