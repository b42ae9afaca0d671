"""Work that one process of a distributed job does alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

_LAUNCHER_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "ACCELERATE_")


def is_main_process() -> bool:
    """Known from the launcher's environment, before the processes have met."""
    return int(os.environ.get("RANK", 0)) == 0


@contextmanager
def alone() -> Iterator[None]:
    """Hide the launcher, so that a `Trainer` made here waits for nobody. Use it before the processes meet."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(_LAUNCHER_VARIABLES)}
    try:
        yield
    finally:
        os.environ.update(hidden)
