"""What long work tells the user, on standard error."""

import logging
import sys
from typing import Any

from tqdm import tqdm

log = logging.getLogger("hf_bpeatt")


def progress_bar(description: str, **options: Any) -> tqdm:
    """A bar that stays away from short work, and writes rarely to a log file."""
    interval = 0.2 if sys.stderr.isatty() else 30
    hidden = options.pop("disable", False) or log.level > logging.INFO
    return tqdm(
        desc=description,
        delay=max(1, interval),
        mininterval=interval,
        maxinterval=60,
        leave=False,
        disable=hidden,
        **options,
    )
