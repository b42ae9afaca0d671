import multiprocessing
import os
import time
from functools import partial

import pytest

from hf_bpeatt.comparison.jobs import run_jobs

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("task", "error", "message"),
    [(partial(int, "ten"), ValueError, "ten"), (partial(os._exit, 9), ChildProcessError, "faulty was killed")],
)
def test_a_failed_job_stops_the_others_and_names_its_cause(tmp_path, task, error, message):
    tasks = {"long": partial(time.sleep, 600), "faulty": task, "later": (tmp_path / "started").touch}
    with pytest.raises(error, match=message):
        run_jobs(tasks, 2, print)
    assert not multiprocessing.active_children()
    assert not (tmp_path / "started").exists()
