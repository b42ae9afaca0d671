"""What `run.json` says of a run. The model card is written from it."""

from typing import NotRequired, TypedDict

from ..config.plan import Settings
from ..data.overlap import Overlap
from ..evaluation.scores import TextScores

RECORD = "run.json"


class SyntheticSummary(TypedDict):
    pairs: int
    dropped: dict[str, int]
    model: str | None  # The one that made them, if it is public.
    seconds: float  # That making them took, with the training of a reverse model.


class DataSummary(TypedDict):
    name: str | None  # Only a public one.
    pairs: int
    dropped: dict[str, int]  # By the reason.
    synthetic: NotRequired[dict[str, SyntheticSummary]]  # By "back-translation" or "teacher".


class Scores(TextScores):
    loss: float


class Record(TypedDict):
    format_version: int
    attempt: str  # Tells this run's checkpoints from those of a later one in the same folder.
    identity: Settings  # All that decided the weights.
    settings: Settings
    data: DataSummary
    overlap: Overlap
    seconds: dict[str, float]
    steps: int
    epochs: float
    history: list[dict[str, float]]
    scores: dict[str, Scores]  # By the split.
    test_digests: dict[str, str]  # Of the text that was scored.
