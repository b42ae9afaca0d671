import logging
from contextvars import copy_context

from hf_bpeatt.progress import job_name, progress_bar


def test_a_job_beside_others_shows_its_progress_in_named_whole_lines(capsys, caplog):
    caplog.set_level(logging.WARNING, "hf_bpeatt")

    def job():
        job_name.set("bpe, seed 2")
        with progress_bar("Training", total=4, bar_format="{desc} {n}/{total}") as bar:
            for _ in range(2):
                bar.update()
                bar.refresh()
                bar.clear()

    copy_context().run(job)
    assert capsys.readouterr().err == "bpe, seed 2: Training 1/4\nbpe, seed 2: Training 2/4\n"
