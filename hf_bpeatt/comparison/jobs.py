"""Runs side by side, each in a process of its own with a share of the cores and GPUs.

A process pool would not do: its workers outlive a SIGTERM, and start the next run after a Ctrl-C.
"""

import logging
import multiprocessing
import os
import signal
import traceback
from collections import deque
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

import torch
import transformers

from ..progress import job_name, log


class _Job(NamedTuple):
    name: str
    slot: int
    process: BaseProcess


def run_jobs(tasks: Mapping[str, Callable[[], Any]], at_once: int, report: Callable[[str, Any], None]) -> None:
    """Report each task's name and result as it ends. A failure or a signal has the others save and stop."""
    context, waiting = multiprocessing.get_context("spawn"), deque(tasks)
    machine = (max(1, torch.get_num_threads() // at_once), torch.cuda.device_count())
    running: dict[Any, _Job] = {}
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                name, slot = waiting.popleft(), min(set(range(at_once)) - {job.slot for job in running.values()})
                reader, writer = context.Pipe(duplex=False)
                process = context.Process(target=_work, args=(name, tasks[name], writer, slot, *machine))
                process.start()
                running[reader] = _Job(name, slot, process)
                writer.close()
            for ready in wait(running):
                job = running.pop(ready)
                report(job.name, _result(job, ready))
    finally:
        for job in running.values():
            job.process.terminate()
        for job in running.values():
            job.process.join()
        signal.signal(signal.SIGTERM, previous_handler)


def _result(job: _Job, reader: Any) -> Any:
    try:
        outcome = reader.recv()
    except EOFError:
        outcome = ChildProcessError(f"{job.name} was killed; if memory ran out, lower --jobs")
    job.process.join()
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


def _work(name: str, task: Callable[[], Any], writer: Connection, slot: int, threads: int, gpus: int) -> None:
    torch.set_num_threads(threads)
    if gpus:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
        os.environ["CUDA_VISIBLE_DEVICES"] = visible[slot % gpus]
    job_name.set(name)
    log.setLevel(logging.WARNING)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        writer.send(task())
    except BaseException as error:
        error.add_note(traceback.format_exc())  # A traceback does not cross the pipe.
        writer.send(error)
