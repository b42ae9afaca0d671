"""The stage that trains: one round on the corpus, then any rounds on what the model so far has translated."""

import time
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast

from datasets import Dataset
from transformers import PreTrainedModel

from ..config.arguments import BpeattTrainingArguments
from ..config.plan import Settings
from ..data.splits import TRAIN, VALIDATION
from ..feeding.given_segmentation import with_given_labels
from ..feeding.parts import Part, joined
from ..feeding.tokenizer import Tokenizer
from ..progress import log
from ..segmentation.tokenization_bpeatt import BpeattTokenizer
from ..training.trainer import BpeattTrainer
from .planning import Job


class Fitted(NamedTuple):
    """Counted on from one round to the next. An epoch is as many pairs as the corpus has."""

    steps: int = 0
    epochs: float = 0.0
    seconds: float = 0.0
    history: tuple[dict[str, float], ...] = ()

    def followed_by(self, trainer: BpeattTrainer, passes: float, extra_seconds: float) -> "Fitted":
        history = (
            entry | {"step": self.steps + entry["step"], "epoch": self.epochs + passes * entry.get("epoch", 0)}
            for entry in trainer.state.log_history
        )
        return Fitted(
            self.steps + trainer.state.global_step,
            self.epochs + passes * trainer.state.epoch,
            self.seconds + extra_seconds + trainer.budget.seconds,
            (*self.history, *history),
        )


def training_pairs(job: Job, tokenizer: Tokenizer) -> Dataset:
    pairs, inputs = job.corpus[TRAIN], job.plan.inputs
    given = inputs.target_segmentation
    return (
        pairs if given is None else with_given_labels(pairs, cast(BpeattTokenizer, tokenizer), given, inputs.encoding)
    )


def fit(job: Job, model: PreTrainedModel, tokenizer: Tokenizer, checkpoints: Path) -> Fitted:
    """Train `model` in place. Each round resumes from its own checkpoints, if it has any."""
    corpus, fitted, trainer = training_pairs(job, tokenizer), Fitted(), None
    for each in job.builder.rounds(job.plan, model, tokenizer):
        started, pairs, folder = time.monotonic(), corpus, checkpoints
        if trainer is not None:
            log.info("Next round: %s", each.name)
            added = each.added_parts(corpus, partial(trainer.validator.translate, num_beams=1))
            pairs, folder = joined([Part(corpus), *added]), checkpoints / each.name
        translating, passes = time.monotonic() - started, len(pairs) / len(corpus)
        settings = {**job.plan.training, **_budget(job.plan.training, each.share, passes), "push_to_hub": False}
        trainer = BpeattTrainer(
            model,
            BpeattTrainingArguments(str(folder), **settings),
            train_dataset=pairs,
            eval_dataset=job.corpus[VALIDATION],
            processing_class=tokenizer,
        )
        trainer.train(resume_from_checkpoint=True)
        trainer.accelerator.unwrap_model(model, keep_fp32_wrapper=False)
        fitted = fitted.followed_by(trainer, passes, translating)
    model.config.use_cache = True  # The stock trainer turns it off.
    return fitted


def _budget(whole: Settings, share: float, passes: float) -> Settings:
    """A round's part, so that a run of several rounds spends what any other would."""
    part = {"num_train_epochs": whole["num_train_epochs"] * share / passes}
    if whole.get("minutes"):
        part["minutes"] = whole["minutes"] * share
    if whole.get("max_steps", -1) > 0:
        part["max_steps"] = max(1, round(whole["max_steps"] * share))
    return part
