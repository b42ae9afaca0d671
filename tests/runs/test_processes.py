"""Runs in processes of their own: several at once, and killed ones."""

import contextlib
import json
import os
import random
import signal
import socket
import subprocess
import sys
import time

import pytest
from helpers import (
    BPEATT,
    TOY,
    assert_same_weights,
    flags,
    read_lines,
    record_of,
    succeed,
    train_arguments,
    write_lines,
)

pytestmark = pytest.mark.slow


def two_processes():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    launch = [
        sys.executable,
        "-m",
        "accelerate.commands.accelerate_cli",
        "launch",
        "--multi_gpu",
        "--num_processes",
        "2",
    ]
    return [*launch, "--main_process_ip", "127.0.0.1", "--main_process_port", str(port), "-m", "hf_bpeatt"]


@contextlib.contextmanager
def killed_at_exit(command):
    import psutil

    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        assert process.poll() is None, "the run ended before it could be killed"
        family = [*psutil.Process(process.pid).children(recursive=True), psutil.Process(process.pid)]
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                os.kill(member.pid, signal.SIGKILL)
        process.wait()


def wait_for(process, condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.001)


def steps_with(folder, file):
    with contextlib.suppress(FileNotFoundError):
        return {int(path.parent.name.split("-")[1]) for path in folder.glob(f"checkpoints/checkpoint-*/{file}")}
    return set()


def test_two_processes_train_like_one(bpeatt, corpus, tmp_path):
    # Such small batches leave the second process without a sentence now and then.
    settings = {
        "method": "bpeatt",
        "target_segmenter": "wdpe-mass",
        "dropout": 0,
        "max_steps": 40,
        "eval_steps": 20,
        "batch_tokens": 60,
        "logging_steps": 1,
    }
    bpeatt(*train_arguments(corpus, tmp_path / "one", **settings))
    succeed([*two_processes(), *train_arguments(corpus, tmp_path / "two", **settings)])
    one, two = (record_of(tmp_path / name) for name in ("one", "two"))
    curves = [[entry["loss"] for entry in record["history"] if "loss" in entry] for record in (one, two)]
    assert len(curves[0]) == 40
    assert curves[1] == pytest.approx(curves[0], rel=1e-3)
    for name in ("bleu", "chrf", "loss"):
        assert two["scores"]["validation"][name] == pytest.approx(one["scores"]["validation"][name], rel=1e-3)
    translations = [read_lines(tmp_path / name / "translations/validation.txt") for name in ("one", "two")]
    assert len(translations[1]) == 11
    assert translations[1] == translations[0]


def test_two_processes_fine_tune_like_one_with_a_teacher(bpeatt, checkpoint, good_model, corpus, tmp_path):
    settings = {"init_from": checkpoint("m2m100"), "preset": None, "method": "bpeatt", "candidate": "characters"}
    settings |= {"teacher": good_model, "batch_tokens": 60, "logging_steps": 1, "attention_dropout": 0}
    bpeatt(*train_arguments(corpus, tmp_path / "one", **settings))
    succeed([*two_processes(), *train_arguments(corpus, tmp_path / "two", **settings)])
    one, two = ([entry.get("loss", 0) for entry in record_of(tmp_path / name)["history"]] for name in ("one", "two"))
    assert any(one) and two == pytest.approx(one, rel=1e-3)


def test_two_processes_share_one_back_translation(corpus, demo, tmp_path):
    text = write_lines(tmp_path / "text", demo["train"][2000:2050]["target"])
    succeed([*two_processes(), *train_arguments(corpus, tmp_path / "out", target_text=text, max_steps=12)])
    made = record_of(tmp_path / "out")["data"]["synthetic"]["back-translation"]
    assert made["pairs"] + sum(made["dropped"].values()) == 50


def test_six_kills_change_no_weight(bpeatt, corpus, tmp_path):
    settings, out, chance = (
        {"max_steps": 300, "eval_steps": 100, "save_minutes": 0.002},
        tmp_path / "killed",
        random.Random(0),
    )
    bpeatt(*train_arguments(corpus, tmp_path / "whole", **settings))
    killed_while_saving = 0
    for kill in range(6):
        sealed = max(steps_with(out, "budget.json"), default=0)
        with killed_at_exit([*BPEATT, *train_arguments(corpus, out, **settings)]) as process:
            wait_for(process, lambda: max(steps_with(out, "budget.json"), default=0) > sealed)  # noqa: B023
            if kill % 2:
                time.sleep(chance.uniform(0, 0.2))
            else:
                begun = steps_with(out, "config.json")
                wait_for(process, lambda: steps_with(out, "config.json") - begun)  # noqa: B023
                process.send_signal(signal.SIGSTOP)
                killed_while_saving += max(steps_with(out, "config.json")) not in steps_with(out, "budget.json")
    assert killed_while_saving
    succeed([*BPEATT, *train_arguments(corpus, out, **settings)])
    assert_same_weights(tmp_path / "whole", out)


def test_two_processes_resume_exactly_within_a_later_epoch(corpus, tmp_path):
    settings, out = {"max_steps": 150, "eval_steps": 47}, tmp_path / "killed"
    succeed([*two_processes(), *train_arguments(corpus, tmp_path / "whole", **settings)])
    with killed_at_exit([*two_processes(), *train_arguments(corpus, out, **settings)]) as process:
        wait_for(process, lambda: steps_with(out, "budget.json"))
    epoch = json.loads((out / "checkpoints/checkpoint-47/trainer_state.json").read_text())["epoch"]
    assert epoch > 1 and epoch % 1
    succeed([*two_processes(), *train_arguments(corpus, out, **settings)])
    assert_same_weights(tmp_path / "whole", out)


def test_two_processes_share_one_clock(corpus, tmp_path):
    arguments = [
        argument
        for argument in train_arguments(corpus, tmp_path, minutes=0.03, eval_steps=0.5)
        if "max-steps" not in argument
    ]
    succeed([*two_processes(), *arguments], timeout=300)
    assert record_of(tmp_path)["steps"] > 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_whole_job_saves_first(corpus, tmp_path, number):
    arguments = train_arguments(corpus, tmp_path, max_steps=10**6, eval_steps=30, dataloader_num_workers=2)
    with subprocess.Popen([*BPEATT, *arguments], stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        wait_for(process, lambda: steps_with(tmp_path, "budget.json"))
        os.killpg(process.pid, number)
        message = process.communicate(timeout=120)[1]
    assert process.returncode == 130, message
    assert f"saved step {max(steps_with(tmp_path, 'budget.json'))};" in message


@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, signal.SIGINT), (os.killpg, signal.SIGTERM), (os.kill, signal.SIGTERM)]
)
def test_a_signal_to_a_comparison_saves_its_jobs_and_starts_no_more(corpus, tmp_path, send, number):
    settings = flags(TOY | {"max_steps": 10**6, "eval_steps": 30})
    arguments = ["compare", "--data", corpus, "--src", "de", "--tgt", "en", "--output-dir", tmp_path, *settings]
    command = [*BPEATT, *map(str, arguments), "--methods", "bpe", "--seeds", "3", "--jobs", "2"]
    started = [tmp_path / f"runs/bpe/seed-{seed}" for seed in (1, 2)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            wait_for(process, lambda: all(steps_with(run, "budget.json") for run in started))
            before = [max(steps_with(run, "budget.json")) for run in started]
            send(process.pid, number)
            message = process.communicate(timeout=60)[1]  # The pipe stays open while any job lives.
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 130, message
    assert "Traceback" not in message
    assert sorted(tmp_path.glob("runs/bpe/*")) == started
    assert any(max(steps_with(run, "budget.json")) > step for run, step in zip(started, before, strict=True))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems cannot fork safely")
def test_a_script_without_a_main_guard_can_have_workers_as_on_a_gpu(corpus, tmp_path):
    arguments = f"{str(corpus)!r}, 'de', 'en', 'out', **{TOY | {'dataloader_num_workers': 1}}"
    script = write_lines(tmp_path / "script.py", ["import hf_bpeatt", f"print(hf_bpeatt.train({arguments})['steps'])"])
    assert succeed([sys.executable, script], cwd=tmp_path).split() == ["6"]
