"""The processes of a distributed job: what the first does alone, and how the others learn of it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from ..config.arguments import BpeattTrainingArguments
from ..config.hardware import device_defaults
from ..config.plan import Settings
from ..config.settings import checked

_LAUNCHER_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "ACCELERATE_")
_OF_JOINING = ("use_cpu", "ddp_backend", "ddp_timeout")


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


def join_processes(options: Settings) -> None:
    """Wait until the launcher's processes have all met. Making the trainer's arguments does that."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        given = {name: value for name, value in checked(options).items() if name in _OF_JOINING}
        BpeattTrainingArguments(**{"use_cpu": device_defaults(given)["use_cpu"]} | given)


def leave_processes() -> None:
    """At the end of a command. A process that exits while their threads still run may abort."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


def from_first_process(value: Any) -> Any:
    shared = [value]
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.broadcast_object_list(shared)
    return shared[0]
