"""Measuring a model on held-out pairs: its loss, its translations and their scores."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from accelerate.utils import gather_object
from transformers import PreTrainedModel

from ..evaluation.scores import Scorer
from ..families.registry import family_of
from ..families.search import Engine
from ..feeding.batching import TokenBatches
from ..feeding.examples import Examples
from ..feeding.tokenizer import Tokenizer
from ..progress import progress_bar
from ..publishing.record import Scores
from ..translation.translator import Translator


@dataclass(frozen=True, eq=False)
class Validator:
    """Each of the processes does its share of the work, and all get the whole result."""

    model: PreTrainedModel
    tokenizer: Tokenizer
    batch_tokens: int
    bleu_tokenizer: str | None = None
    rank: int = 0
    processes: int = 1
    engine: Engine | None = None  # For weights that no longer change.

    def measure(self, examples: Examples, **search: object) -> tuple[list[str], Scores]:
        """The loss is not smoothed. `search` is as for `translate`."""
        pairs, config = examples.pairs[:].to_pydict(), self.model.config
        translations = self.translate(pairs["source"], **search)
        tokenize = self.bleu_tokenizer or config.bleu_tokenizer
        scorer = Scorer.for_model([pairs["target"]], config.target_language, self.tokenizer.scheme, tokenize)
        return translations, {**scorer(translations), "loss": self._loss(examples)}

    def translate(self, sources: Sequence[str], **search: object) -> list[str]:
        """`search` takes the keywords of `generate`."""
        beam, penalty = search.pop("num_beams", None), search.pop("length_penalty", None)
        engine = self.engine or family_of(self.model.config).torch_engine(self.model, self.tokenizer, **search)
        translator = Translator(self.model, self.tokenizer, beam, penalty, engine)  # type: ignore[arg-type]
        share = sources[self.rank :: self.processes]
        bar = progress_bar("Translating", total=len(share), unit=" lines", disable=self.rank > 0)
        with as_deployed(self.model), bar:
            shares = self._gathered(translator.translate(share, bar.update))
        return [shares[row % self.processes][row // self.processes] for row in range(len(sources))]

    def _loss(self, examples: Examples) -> float:
        builder, total = family_of(self.model.config).builder(), 0.0
        forward, options = builder.with_loss(self.model, self.model), builder.loss_options(None)
        with as_deployed(self.model):
            for batch in TokenBatches.of(examples, self.batch_tokens, self.rank, self.processes):
                inputs = {name: part.to(self.model.device) for name, part in examples[batch].items()}
                total += forward(**inputs, **options, num_items_in_batch=1).loss.item()
        return sum(self._gathered(total)) / int(examples.target_lengths.sum())

    def _gathered(self, share: object) -> list:
        return gather_object([share]) if self.processes > 1 else [share]


@contextmanager
def as_deployed(model: PreTrainedModel) -> Iterator[None]:
    """Run the model as its users will: without dropout, and without the autocast that Accelerate wraps it in."""
    wrapper, was_training = model.__dict__.pop("forward", None), model.training
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        model.train(was_training)
        if wrapper is not None:
            model.forward = wrapper
