"""How far a run has come, in steps or in minutes, and the learning rate that anneals to a time budget."""

import math
import os
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from transformers import TrainerCallback, TrainerControl, TrainerState

from ..config.arguments import BpeattTrainingArguments

_WORKER_GRACE_SECONDS = 20
_COOLDOWN = 0.3  # The last part of a time budget, in which an inverse square root falls to zero.
_MOST_RESERVED = 0.2  # of a time budget, for the last validation
_MOST_VALIDATING = 0.15  # of the time so far; beyond it a timed validation is skipped


class Budget(TrainerCallback):
    """Keeps the run's clock, which all processes share, and decides when to validate, save and stop."""

    def __init__(self, args: BpeattTrainingArguments) -> None:
        self.args = args
        self.start_from({})

    def start_from(self, state: Mapping[str, Any]) -> None:
        """Take up a saved `state`, or start afresh from an empty one."""
        self.seconds: float = state.get("seconds", 0.0)
        self.validation_seconds: float = state.get("validation_seconds", 0.0)
        self.last_validation_seconds: float = state.get("last_validation_seconds", 0.0)
        self.progress: float = state.get("progress", 0.0)
        self.finished: bool = state.get("finished", False)
        self.interrupted = self._signalled = self._is_running = False

    def state(self) -> dict[str, Any]:
        names = ("seconds", "validation_seconds", "last_validation_seconds", "progress", "finished")
        return {name: getattr(self, name) for name in names}

    def rate_factor(self, step: int) -> float:
        """The learning-rate schedule under a time budget."""
        warmup, progress = self.args.warmup_steps, self.progress
        if warmup >= 1:
            # However slow the machine, the warm-up takes no more than a third of the time.
            rise = max((step + 1) / warmup, min(3 * progress, 1))
        else:
            rise = max(progress, 1e-3) / warmup if warmup else math.inf
        if self.args.lr_scheduler_type == "inverse_sqrt":
            return min(rise, rise**-0.5 if warmup else 1) * min(1, (1 - progress) / _COOLDOWN)
        remaining = min(1, (1 - progress) / (1 - warmup % 1))
        return min(
            rise, remaining if self.args.lr_scheduler_type == "linear" else math.sin(remaining * math.pi / 2) ** 2
        )

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """The first Ctrl-C or SIGTERM ends the step and saves; a second one stops at once."""
        is_main_thread = threading.current_thread() is threading.main_thread()
        first_signal_at = math.inf

        def handle(number: int, frame: object) -> None:
            nonlocal first_signal_at
            first_signal_at, self._signalled = min(first_signal_at, time.monotonic()), True
            if time.monotonic() > first_signal_at + 2:  # A launcher passes on a signal that already arrived.
                raise KeyboardInterrupt

        previous = {
            number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM) if is_main_thread
        }
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def on_train_begin(
        self, args: BpeattTrainingArguments, state: TrainerState, control: TrainerControl, **_: object
    ) -> None:
        self._started_at, self._saved_at = time.monotonic() - self.seconds, self.seconds
        self._is_running = True

    def on_train_end(
        self, args: BpeattTrainingArguments, state: TrainerState, control: TrainerControl, **_: object
    ) -> None:
        self._is_running = False

    def on_step_end(
        self, args: BpeattTrainingArguments, state: TrainerState, control: TrainerControl, **_: object
    ) -> None:
        self._read_clock()
        before, self.progress = self.progress, state.global_step / state.max_steps
        if args.minutes is not None:
            total = 60 * args.minutes
            timed = self.seconds / (total - min(self.last_validation_seconds, _MOST_RESERVED * total))
            self.progress = min(1.0, max(before, self.progress, timed))
            if args.eval_strategy == "steps" and args.eval_steps < 1:
                is_due = self.progress // args.eval_steps > before // args.eval_steps and self.progress < 0.98
                control.should_evaluate = is_due and self.validation_seconds <= _MOST_VALIDATING * self.seconds
        self.finished = self.progress >= 1
        if args.eval_strategy == "epoch" and float(state.epoch or 0).is_integer():
            control.should_evaluate = True  # Before the checkpoint, or a resumed run would skip it.
        control.should_evaluate &= (
            state.global_step if args.eval_strategy == "steps" else state.epoch
        ) >= args.eval_delay
        if self.finished:
            control.should_evaluate = args.eval_strategy != "no"
        stops = self.finished or self.interrupted
        control.should_training_stop |= stops
        control.should_save |= (
            stops or control.should_evaluate or self.seconds > self._saved_at + 60 * args.save_minutes
        )

    def on_epoch_end(
        self, args: BpeattTrainingArguments, state: TrainerState, control: TrainerControl, **_: object
    ) -> None:
        control.should_evaluate = False  # `on_step_end` has seen to it.

    def on_evaluate(
        self, args: BpeattTrainingArguments, state: TrainerState, control: TrainerControl, **_: object
    ) -> None:
        if not self._is_running:
            return
        before = self.seconds
        self._read_clock()
        self.last_validation_seconds = self.seconds - before
        self.validation_seconds += self.last_validation_seconds
        scores = list(validation_scores(state, args).values())
        if args.patience is not None and scores and len(scores) - 1 - scores.index(max(scores)) >= args.patience:
            self.finished = True
        control.should_training_stop |= self.finished or self.interrupted

    def on_save(self, args: BpeattTrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        self._saved_at = self.seconds

    def _read_clock(self) -> None:
        reading = [time.monotonic() - self._started_at, float(self._signalled)]
        if self.args.world_size > 1:
            shared = torch.tensor(reading, dtype=torch.float64, device=self.args.device)
            torch.distributed.all_reduce(shared, torch.distributed.ReduceOp.MAX)
            reading = shared.tolist()
        self.seconds, self.interrupted = reading[0], bool(reading[1])


def outlast_signals(worker: int) -> None:
    """A scheduler signals every process, and a data worker that died at once would stop the trainer from saving."""

    def leave_soon(number: int, frame: object) -> None:
        timer = threading.Timer(_WORKER_GRACE_SECONDS, os._exit, [0])
        timer.daemon = True
        timer.start()

    signal.signal(signal.SIGTERM, leave_soon)


def validation_scores(state: TrainerState, args: BpeattTrainingArguments) -> dict[int, float]:
    """Each validated step's score, signed so that higher is better."""
    name, sign = args.watched_metric, 1 if args.greater_is_better else -1
    return {entry["step"]: sign * entry[name] for entry in state.log_history if name in entry}
