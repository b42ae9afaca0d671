"""How the stages of a run divide its budget. An epoch is as many pairs as the corpus and any text have lines."""

from ..config.plan import Plan, Settings
from ..config.resolution import UNLIMITED_EPOCHS

BACK_TRANSLATION, TEACHER = "back-translation", "teacher"

REVERSE_SHARE = 0.25  # for training the model that translates back
# The most of a time budget that translating may take, by the side that it makes. A teacher is slow.
TRANSLATING_SHARE = {"source": 0.1, "target": 0.4}
LEAST_REAL_SHARE = 0.4  # of the pairs that are read, beside back-translated ones
_LEAST_SHARE = 0.25  # for the fit, even if the stages before it ran over


def part_of_budget(whole: Settings, share: float, passes: float) -> Settings:
    """`passes` is the size of a stage's data, in epochs of the run."""
    if whole.get("max_steps", -1) > 0:
        part: dict = {"max_steps": max(1, round(whole["max_steps"] * share))}
    else:
        is_timed = whole["num_train_epochs"] == UNLIMITED_EPOCHS
        part = {} if is_timed else {"num_train_epochs": whole["num_train_epochs"] * share / passes}
    return part | ({"minutes": whole["minutes"] * share} if whole.get("minutes") else {})


def budget_left(plan: Plan, seconds_spent: float) -> Settings:
    """For the fit. `seconds_spent` counts cached work too, so that the cache gives no system of a comparison more."""
    trained_reverse = plan.inputs.target_text and not plan.inputs.back_translator
    left = dict(part_of_budget(plan.training, 1 - REVERSE_SHARE if trained_reverse else 1, 1))
    if minutes := plan.training.get("minutes"):
        left["minutes"] = max(minutes - seconds_spent / 60, _LEAST_SHARE * minutes)
    return {**plan.training, **left}
