"""The model that translates back: an ordinary run on the swapped corpus.

Its folder is in the cache, so it resumes by itself, and the systems and seeds of a comparison share it.
"""

from pathlib import Path

import xxhash
from datasets import Dataset, DatasetDict

from ...config.inputs import Inputs
from ...config.methods import DEFAULT_METHOD, METHODS
from ...config.plan import Plan, SegmenterTraining, Settings, Synthesis
from ...config.presets import PRESETS
from ...config.settings import names_in, overridden
from ...data.cache import cache_folder, digest
from ...data.splits import TRAIN, VALIDATION
from ...segmentation.network import NetworkConfig
from ...segmentation.scheme import Scheme
from ..planning import Job, without_idle_settings
from ..record import is_incidental
from .translating import model_digest

_DEV_PAIRS = 200
_OF_THE_TEXT = ("lowercase", "pretokenized")


def reverse_run(job: Job, budget: Settings) -> tuple[Inputs, Settings, Path]:
    """What to run, and where."""
    plan, dev = job.plan, job.corpus[VALIDATION]
    splits = {TRAIN: job.corpus[TRAIN], VALIDATION: dev.take(min(_DEV_PAIRS, len(dev)))}
    data = DatasetDict({name: _swapped(pairs) for name, pairs in splits.items()})
    inputs = Inputs(data, plan.inputs.tgt, plan.inputs.src, init_from=plan.inputs.init_from)
    inputs, settings, _ = without_idle_settings(inputs, overridden(_settings(plan), budget))
    start = inputs.init_from and model_digest(inputs.init_from)
    decisive = sorted(item for item in settings.items() if not is_incidental(item[0]))
    key = repr([*map(digest, data.values()), inputs.src, inputs.tgt, start, decisive, PRESETS, METHODS[DEFAULT_METHOD]])
    return inputs, settings, cache_folder() / f"reverse-{xxhash.xxh3_64_hexdigest(key.encode())}"


def _swapped(pairs: Dataset) -> Dataset:
    return pairs.select_columns(["source", "target"]).rename_columns({"source": "target", "target": "source"})


def _settings(plan: Plan) -> Settings:
    """The user's, but with the default method and seed."""
    of_method = {"method", "co_teaching", *names_in(Scheme, NetworkConfig, SegmenterTraining)} - set(_OF_THE_TEXT)
    of_this_run = {"seed", "data_seed", "push_to_hub", "report_to", *names_in(Synthesis)}
    return {name: value for name, value in plan.given.items() if name not in of_method | of_this_run}
