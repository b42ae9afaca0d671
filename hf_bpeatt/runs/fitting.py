"""The stage that trains: one round on all the pairs, then any further rounds on other mixtures."""

import time
from functools import partial
from typing import NamedTuple, cast

from datasets import Dataset
from transformers import PreTrainedModel

from ..config.arguments import BpeattTrainingArguments
from ..data.splits import TRAIN, VALIDATION
from ..feeding.given_segmentation import with_given_labels
from ..feeding.parts import Part, joined, weights_of
from ..feeding.tokenizer import Tokenizer
from ..progress import log
from ..segmentation.tokenization_bpeatt import BpeattTokenizer
from ..training.trainer import BpeattTrainer
from .output_folder import OutputFolder
from .planning import Job
from .shares import BACK_TRANSLATION, LEAST_REAL_SHARE, budget_left, part_of_budget


class Fitted(NamedTuple):
    """Counted on from one round to the next."""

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


def _mixture(corpus: Dataset, made: list[Part]) -> list[Part]:
    """The real pairs are repeated, so that back-translations cannot swamp them."""
    back_translated = sum(len(part.pairs) for part in made if part.is_tagged)
    wanted = back_translated * LEAST_REAL_SHARE / (1 - LEAST_REAL_SHARE)
    return [Part(corpus, max(1, wanted / weights_of(corpus).sum()) if wanted else 1), *made]


def fit(job: Job, model: PreTrainedModel, tokenizer: Tokenizer, folder: OutputFolder) -> Fitted:
    """Train `model` in place. Each round resumes from its own checkpoints, if it has any."""
    corpus, synthetic, fitted, trainer = training_pairs(job, tokenizer), folder.synthetic(), Fitted(), None
    whole = budget_left(job.plan, sum(part["seconds"] for part in folder.attempt().get("synthetic", {}).values()))
    made = [Part(pairs, is_tagged=way == BACK_TRANSLATION) for way, pairs in synthetic.items()]
    for each in job.builder.rounds(job.plan, model, tokenizer):
        started, checkpoints = time.monotonic(), folder.checkpoints
        parts = _mixture(corpus, made)
        if trainer is not None:
            log.info("Next round: %s", each.name)
            parts += each.added_parts(corpus, partial(trainer.validator.translate, num_beams=1))
            checkpoints /= each.name
        pairs, translating = joined(parts) if len(parts) > 1 else corpus, time.monotonic() - started
        passes = weights_of(pairs).sum() / job.epoch_size
        settings = {**whole, **part_of_budget(whole, each.share, passes), "push_to_hub": False}
        trainer = BpeattTrainer(
            model,
            BpeattTrainingArguments(str(checkpoints), **settings),
            train_dataset=pairs,
            eval_dataset=job.corpus[VALIDATION],
            processing_class=tokenizer,
        )
        trainer.train(resume_from_checkpoint=True)
        trainer.accelerator.unwrap_model(model, keep_fp32_wrapper=False)
        fitted = fitted.followed_by(trainer, passes, translating)
    model.config.use_cache = True  # The stock trainer turns it off.
    return fitted
