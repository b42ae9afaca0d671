import gc
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

# Before any import reads them. Workers and subprocesses inherit the same scratch folder.
if "BPEATT_TEST_SCRATCH" not in os.environ:
    _scratch = tempfile.TemporaryDirectory(prefix="bpeatt-tests-")
    os.environ["BPEATT_TEST_SCRATCH"] = _scratch.name
SCRATCH = Path(os.environ["BPEATT_TEST_SCRATCH"])
os.environ.update(HF_HOME=str(SCRATCH / "hf"), HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")
for name in ("HF_HUB_CACHE", "HF_DATASETS_CACHE", "HF_MODULES_CACHE", "HF_TOKEN"):
    os.environ.pop(name, None)

import hypothesis
import pytest
from filelock import FileLock
from helpers import REAL_MODEL, toy, write_corpus
from tiny_checkpoints import save_checkpoint

import hf_bpeatt
from hf_bpeatt.cli.main import main, run
from hf_bpeatt.training.checkpoints import CheckpointKeeper

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def frozen_libraries():
    """Every Trainer run collects garbage, which would walk all that has been imported."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(scope="session")
def real_data():
    if "BPEATT_TEST_DATA" not in os.environ:
        pytest.skip("set BPEATT_TEST_DATA to a folder of real corpora")
    return Path(os.environ["BPEATT_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def demo():
    return hf_bpeatt.load_corpus("demo", "de", "en")


@pytest.fixture(scope="session")
def corpus(demo, tmp_path_factory):
    """A small folder of German and English text."""
    sizes = {"train": ("train", 300), "dev": ("validation", 11), "test": ("test", 12)}
    return write_corpus(
        tmp_path_factory.mktemp("corpus"), {name: demo[split].take(size) for name, (split, size) in sizes.items()}
    )


@pytest.fixture(scope="session")
def tokenizer(demo):
    return hf_bpeatt.learn_tokenizer(demo["train"], method="bpeatt", vocab_size=250)


def trained_once(name, data, **settings):
    folder = SCRATCH / "models" / name
    with FileLock(SCRATCH / f"{name}.lock"):
        if not (folder / "run.json").exists():
            hf_bpeatt.train(data, "de", "en", folder, **settings)
    return folder


@pytest.fixture(scope="session")
def toy_model(corpus):
    """For each method, the folder of a model that has barely been trained."""
    return lambda method: trained_once(method, corpus, **toy(method=method))


@pytest.fixture(scope="session")
def good_model():
    """The folder of a BPEATT model, with phrases, that has learned the demo grammar."""
    shape = {"d_model": 64, "encoder_ffn_dim": 128, "decoder_ffn_dim": 128, "encoder_layers": 1, "dropout": 0.0}
    return trained_once(
        "good",
        "demo",
        method="bpeatt",
        phrases=200,
        preset="tiny",
        vocab_size=250,
        max_steps=500,
        batch_tokens=600,
        eval_steps=0.5,
        bf16=False,
        **shape,
    )


@pytest.fixture(scope="session")
def default_model():
    """The folder of a model of the default method that has learned the demo grammar, and its slots."""
    shape = {"d_model": 64, "encoder_ffn_dim": 128, "decoder_ffn_dim": 128, "encoder_layers": 2, "dropout": 0.0}
    sizes = {"vocab_size": 250, "max_steps": 700, "batch_tokens": 600}
    return trained_once("default", "demo", preset="tiny", eval_strategy="no", bf16=False, **shape, **sizes)


@pytest.fixture(scope="session")
def checkpoint(demo):
    """For each kind of pretrained model, the folder of a tiny one that translates the demo corpus after a fashion."""

    def folder_of(kind):
        folder = SCRATCH / "pretrained" / kind
        with FileLock(SCRATCH / f"pretrained-{kind}.lock"):
            if not (folder / "README.md").exists():
                save_checkpoint(kind, demo["train"], folder)
        return folder

    return folder_of


@pytest.fixture
def real_hub(monkeypatch):
    """Lets the test's subprocesses download, and skips it where the Hub is out of reach."""
    monkeypatch.delenv("HF_HUB_OFFLINE")
    fetch = f"import huggingface_hub; huggingface_hub.hf_hub_download({REAL_MODEL!r}, 'model.safetensors')"
    if subprocess.run([sys.executable, "-c", fetch], capture_output=True).returncode:
        pytest.skip(f"{REAL_MODEL} cannot be downloaded")


@pytest.fixture
def bpeatt(capsys):
    """Runs a command in this process and returns what it printed."""

    def command(*arguments):
        capsys.readouterr()
        run([str(argument) for argument in arguments])
        return capsys.readouterr().out

    return command


@pytest.fixture
def refusal(monkeypatch, capsys):
    """Runs a command that must fail, and returns its one line."""

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["bpeatt", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        assert stopped.value.code
        message = stopped.value.code if isinstance(stopped.value.code, str) else capsys.readouterr().err.strip()
        assert "\n" not in message
        return message

    return command


@pytest.fixture
def interrupt_at(monkeypatch):
    """Sends this process Ctrl-C during a chosen step of the next run."""
    steps = []

    def on_step_begin(self, args, state, control, **kwargs):
        if steps == [state.global_step + 1]:
            steps.clear()
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(CheckpointKeeper, "on_step_begin", on_step_begin, raising=False)
    return steps.append
