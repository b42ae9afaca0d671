"""What every family offers for training."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from datasets import Dataset
from transformers import PreTrainedModel

from ..config.arguments import BpeattTrainingArguments
from ..config.effects import Rule
from ..config.plan import Plan, Start
from ..feeding.examples import Examples
from ..feeding.parts import Part
from ..learning.material import Material
from ..segmentation.tokenization_bpeatt import BpeattTokenizer

Translate = Callable[[Sequence[str]], list[str]]


class Round(NamedTuple):
    """One fit of the model. Each round but the first may translate with the model so far, and adds to the pairs."""

    name: str
    share: float = 1.0  # of the run's budget
    added_parts: Callable[[Dataset, Translate], list[Part]] = lambda pairs, translate: []


class Builder(ABC):
    # Planning.

    @abstractmethod
    def start(self, plan: Plan, tokenizer: BpeattTokenizer) -> Start:
        """What the plan's starting model, or else its starting tokenizer, has decided."""

    def rules(self, plan: Plan) -> list[Rule]:
        """The settings that this family has no use for."""
        return [Rule(True, ["co_teaching"], "only sgmr has two streams to teach each other")]

    # Building.

    @abstractmethod
    def tokenizer(self, plan: Plan, material: Material, start: BpeattTokenizer | None) -> BpeattTokenizer: ...

    @abstractmethod
    def model(self, plan: Plan, tokenizer: BpeattTokenizer) -> PreTrainedModel:
        """The weights that training starts from."""

    # Fitting.

    def rounds(self, plan: Plan, model: PreTrainedModel, tokenizer: BpeattTokenizer) -> list[Round]:
        return [Round("training")]

    def examples(self, pairs: Dataset, tokenizer: BpeattTokenizer, seed: int, twins: bool = False) -> Examples:
        return Examples(pairs, tokenizer, seed, twins)

    @abstractmethod
    def prepare(self, model: PreTrainedModel, examples: Examples, args: BpeattTrainingArguments) -> None:
        """Give the model what it takes from the training set before the first step."""

    def loss_options(self, args: BpeattTrainingArguments | None) -> Mapping[str, object]:
        """Keywords with which the model returns its loss quickly: for training, or without `args` unsmoothed."""
        return {}

    def save_extras(self, examples: Examples, folder: Path) -> None:  # noqa: B027
        """Write the family's `extra_files`."""
