"""A progress bar for any `Trainer`."""

from tqdm import tqdm
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from .progress import progress_bar


class StepBar(TrainerCallback):
    def __init__(self, description: str, is_hidden: bool = False) -> None:
        self.description, self.is_hidden = description, is_hidden
        self.bar: tqdm | None = None

    def progress(self, state: TrainerState) -> float:
        return state.global_step / state.max_steps

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object
    ) -> None:
        self.bar = progress_bar(
            self.description,
            total=1.0,
            initial=self.progress(state),
            bar_format="{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}",
            smoothing=0,
            miniters=0,
            disable=self.is_hidden or not state.is_world_process_zero,
        )

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        if self.bar is not None:
            self.bar.update(min(self.progress(state), 0.9999) - self.bar.n)

    def on_train_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        if self.bar is not None:
            self.bar.close()
