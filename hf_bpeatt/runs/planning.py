"""The first stages: from a user's options to a checked plan and its corpus."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from datasets import Dataset, DatasetDict
from transformers import get_scheduler
from transformers.integrations import get_reporting_integration_callbacks

from ..config.arguments import BpeattTrainingArguments
from ..config.effects import OPTIONAL_INPUTS, idle_settings, refuse, rules_for_a_run
from ..config.inputs import Inputs
from ..config.plan import Plan, Settings
from ..config.resolution import resolve
from ..config.settings import checked
from ..data.cleaning import clean
from ..data.corpus import load_corpus, text_bytes
from ..data.overlap import Overlap, measure_overlap, with_validation
from ..data.splits import TRAIN, VALIDATION
from ..evaluation.scores import Scorer
from ..families.builder import Builder
from ..families.interface import Family
from ..families.loading import load_any_tokenizer, saved_family
from ..families.registry import family_for
from ..feeding.parts import weights_of
from ..feeding.tokenizer import Tokenizer
from ..files import check_line_lengths
from ..segmentation.scheme import Side
from .synthetic.text import lines_to_translate


class Draft(NamedTuple):
    """A plan whose sizes are not yet fitted to the corpus. It is enough to check the settings and to read the text."""

    plan: Plan
    family: Family
    start_tokenizer: Tokenizer | None

    @classmethod
    def of(cls, inputs: Inputs, options: Settings) -> "Draft":
        plan = resolve(inputs, checked(options))
        if inputs.origin is None:
            return cls(plan, family_for(plan.recipe.method), None)
        maker, tokenizer = saved_family(inputs.origin), load_any_tokenizer(inputs.origin)
        plan = resolve(inputs, plan.given, maker.builder().start(plan, tokenizer))
        return cls(plan, maker if maker.is_pretrained else family_for(plan.recipe.method), tokenizer)

    def idle_settings(self) -> dict[str, str]:
        return idle_settings(self.plan, [*self.family.builder().rules(self.plan), *rules_for_a_run(self.plan)])

    def sized_for(self, pairs: Dataset | None, text: Iterable[Dataset] = ()) -> Plan:
        """Each line of `text` is to become a pair."""
        size = (text_bytes(pairs) if pairs else 0) + 2 * sum(map(text_bytes, text))
        return resolve(self.plan.inputs, self.plan.given, self.plan.start, size)


def without_idle_settings(inputs: Inputs, settings: Settings) -> tuple[Inputs, Settings, dict[str, str]]:
    """Only what such a run would use, checked, and why it would not use the rest."""
    dropped: dict[str, str] = {}
    while idle := (draft := Draft.of(inputs, settings)).idle_settings():
        dropped |= idle
        inputs = replace(inputs, **{name: getattr(Inputs, name) for name in idle if name in OPTIONAL_INPUTS})
        settings = {name: value for name, value in settings.items() if name not in idle}
    check_for_training(draft)
    return inputs, settings, dropped


@dataclass(frozen=True, eq=False)
class Job:
    plan: Plan
    family: Family
    start_tokenizer: Tokenizer | None
    corpus: DatasetDict  # Cleaned, and with a validation split.
    dropped: dict[str, int]
    text: dict[Side, Dataset]  # The lines that are to be translated, by their side.

    @property
    def epoch_size(self) -> float:
        return sum(weights_of(rows).sum() for rows in [self.corpus[TRAIN], *self.text.values()])

    @cached_property
    def builder(self) -> Builder:
        return self.family.builder()

    @cached_property
    def overlap(self) -> Overlap:
        return measure_overlap(self.corpus)

    @classmethod
    def of(cls, inputs: Inputs, options: Settings) -> "Job":
        draft = Draft.of(inputs, options)
        check_for_training(draft)
        corpus, dropped = read_corpus(draft.plan)
        corpus = with_validation(corpus)
        text = lines_to_translate(draft.plan, corpus)
        plan = draft.sized_for(corpus[TRAIN], text.values())
        return cls(plan, draft.family, draft.start_tokenizer, corpus, dropped, text)


def check_for_training(draft: Draft) -> None:
    """Meet every fault of the settings now, so that none waits until a large corpus has been read."""
    plan = draft.plan
    refuse(draft.idle_settings())
    draft.family.builder().check(plan)
    args = BpeattTrainingArguments(**plan.training)
    if args.watched_metric not in ("eval_bleu", "eval_chrf", "eval_chrf++", "eval_loss"):
        raise ValueError(f"metric_for_best_model must be bleu, chrf, chrf++ or loss, not {args.metric_for_best_model}")
    try:
        for logger in get_reporting_integration_callbacks(args.report_to):
            logger()
    except RuntimeError as error:  # Its package is not installed.
        raise ValueError(str(error)) from None
    Scorer([["x"]], plan.inputs.tgt, plan.decoding.bleu_tokenizer)
    _try_schedule(args)


def _try_schedule(args: BpeattTrainingArguments) -> None:
    optimizer = torch.optim.SGD([torch.zeros(1)], args.learning_rate)
    try:
        schedule = get_scheduler(args.lr_scheduler_type, optimizer, 1, 3, args.lr_scheduler_kwargs)
        for rate_at in getattr(schedule, "lr_lambdas", ()):
            rate_at(2)  # A value of the wrong kind shows only after the warm-up.
    except (TypeError, ArithmeticError) as error:
        raise ValueError(f"lr_scheduler_kwargs do not suit {args.lr_scheduler_type.value}: {error}") from None


def read_corpus(plan: Plan) -> tuple[DatasetDict, dict[str, int]]:
    """The corpus with its training pairs cleaned, and how many were dropped for each reason."""
    inputs = plan.inputs
    corpus = load_corpus(
        inputs.data,
        inputs.src,
        inputs.tgt,
        train=inputs.train_files,
        dev=inputs.dev_files,
        tests=inputs.test_files,
        columns=inputs.columns,
        encoding=inputs.encoding,
        lowercase=plan.scheme.lowercase,
        weights=inputs.weights,
        needs_training_pairs=plan.trains and not inputs.source_text,
    )
    for name in corpus.keys() - {TRAIN}:
        for side in ("source", "target"):
            check_line_lengths(list(corpus[name][side]), origin=f"the {name} set")
    if not len(corpus[TRAIN]):
        if VALIDATION not in corpus or inputs.target_text:
            raise ValueError(
                "without training pairs, a teacher needs a dev set and cannot have --target-text; see --dev"
            )
        return corpus, {}
    corpus[TRAIN], dropped = clean(corpus[TRAIN], plan.cleaning, plan.scheme.pretokenized)
    return corpus, dropped
