"""What long work tells the user, on standard error."""

import io
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

log = logging.getLogger("hf_bpeatt")

# Set in a job that shares the terminal with others. Its bars then show as lines that begin with this name.
job_name: ContextVar[str] = ContextVar("job_name", default="")


def progress_bar(description: str, **options: Any) -> tqdm:
    """A bar that stays away from short work, and writes rarely to a log file."""
    job = job_name.get()
    interval = 60 if job else 0.2 if sys.stderr.isatty() else 30
    hidden = options.pop("disable", False) or (log.level > logging.INFO and not job)
    return tqdm(
        desc=f"{job}: {description}" if job else description,
        file=_WholeLines() if job else None,
        delay=max(1, interval),
        mininterval=interval,
        maxinterval=60,
        leave=False,
        position=0,  # A stage within another takes over the line.
        disable=hidden,
        **options,
    )


@contextmanager
def in_proportion(advance: Callable[[int], object], expected: int, total: int) -> Iterator[Callable[[int], None]]:
    """Counts work of about `expected` units, so that `advance` is given exactly `total` in all."""
    finished = shown = 0

    def count(units: int) -> None:
        nonlocal finished, shown
        finished += units
        advance(step := min(total, finished * total // max(expected, 1)) - shown)
        shown += step

    yield count
    advance(total - shown)


class _WholeLines(io.TextIOBase):
    def write(self, text: str) -> int:
        return sys.stderr.write(f"{text.strip()}\n") if text.strip() else 0
