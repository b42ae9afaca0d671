"""What every family offers for training."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from datasets import Dataset
from torch import nn
from transformers import PreTrainedModel

from ..config.arguments import BpeattTrainingArguments
from ..config.effects import Rule
from ..config.plan import Plan, Start
from ..feeding.examples import Examples
from ..feeding.parts import Part
from ..feeding.tokenizer import Tokenizer
from ..learning.material import Material

Translate = Callable[[Sequence[str]], list[str]]


class Round(NamedTuple):
    """One fit of the model. Each round but the first may translate with the model so far, and adds to the pairs."""

    name: str
    share: float = 1.0  # of the run's budget
    added_parts: Callable[[Dataset, Translate], list[Part]] = lambda pairs, translate: []


def refuse_training_backwards(plan: Plan) -> None:
    """For a kind of model that reads only one language, and so is no start for the model that translates back."""
    inputs = plan.inputs
    if inputs.init_from and inputs.target_text and not inputs.back_translator:
        raise ValueError(
            f"{inputs.init_from} translates one way only; for --target-text, name a model from {inputs.tgt} to "
            f"{inputs.src} as --back-translator"
        )


class Builder[T: Tokenizer](ABC):
    # Planning.

    @abstractmethod
    def start(self, plan: Plan, tokenizer: T) -> Start:
        """What the plan's starting model, or else its starting tokenizer, has decided."""

    def rules(self, plan: Plan) -> list[Rule]:
        """The settings that this family has no use for."""
        return [Rule(True, ["co_teaching"], "only sgmr has two streams to teach each other")]

    @abstractmethod
    def check(self, plan: Plan) -> None:
        """Refuse a plan that this family cannot carry out."""

    # Building.

    @abstractmethod
    def tokenizer(self, plan: Plan, material: Material, start: T | None) -> T: ...

    @abstractmethod
    def model(self, plan: Plan, tokenizer: T) -> PreTrainedModel:
        """The weights that training starts from."""

    # Fitting.

    def rounds(self, plan: Plan, model: PreTrainedModel, tokenizer: T) -> list[Round]:
        return [Round("training")]

    def examples(self, pairs: Dataset, tokenizer: T, seed: int, twins: bool = False) -> Examples:
        return Examples(pairs, tokenizer, seed, twins)

    @abstractmethod
    def prepare(self, model: PreTrainedModel, examples: Examples, args: BpeattTrainingArguments) -> None:
        """Give the model what it takes from the training set before the first step."""

    def with_loss(self, wrapped: nn.Module, model: PreTrainedModel) -> Callable[..., Any]:
        """What takes a batch and the `loss_options`. `wrapped` is `model`, or what distributes it."""
        return wrapped

    def loss_options(self, args: BpeattTrainingArguments | None) -> Mapping[str, object]:
        """Keywords with which the model returns its loss quickly: for training, or without `args` unsmoothed."""
        return {}

    def finish(self, model: PreTrainedModel) -> None:  # noqa: B027
        """Make the trained model ready for saving."""

    def save_extras(self, examples: Examples, folder: Path) -> None:  # noqa: B027
        """Write the family's `extra_files`."""
