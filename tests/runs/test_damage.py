"""A damaged file, or a full disk, gets one line that names the file."""

import resource
import shutil
import signal
import subprocess

import pytest
from helpers import BPEATT, ROOT, train_arguments
from transformers import AutoModelForSeq2SeqLM, pipeline

DAMAGES = {
    "cut short": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "empty": lambda path: path.write_bytes(b""),
    "a list": lambda path: path.write_bytes(b"[1]"),
    "deleted": lambda path: path.unlink(),
}
OF_A_MODEL = "config.json generation_config.json model.safetensors tokenizer_config.json vocabulary.json"


@pytest.fixture
def model(toy_model, tmp_path):
    return shutil.copytree(toy_model("sdpe"), tmp_path / "model")


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("name", [*OF_A_MODEL.split(), "segmenters.safetensors"])
def test_translate_and_train_name_a_damaged_file(refusal, bpeatt, model, corpus, name, damage):
    DAMAGES[damage](model / name)
    assert name in refusal("translate", model, "-i", corpus / "dev.de")
    assert name in refusal(*train_arguments(corpus, model, method="sdpe"))
    if damage == "deleted":
        assert "test: BLEU" in bpeatt(*train_arguments(corpus, model, method="sdpe", beam=1), "--overwrite")


def test_the_other_files_are_named_too(refusal, model, corpus):
    for name in ("shortlist.safetensors", "run.json"):
        DAMAGES["cut short"](model / name)
    assert "shortlist.safetensors" in refusal("translate", model, "--engine", "ctranslate2", "--shortlist")
    assert "run.json" in refusal(*train_arguments(corpus, model, method="sdpe"))


def test_the_auto_classes_do_not_lose_the_beam(model):
    DAMAGES["cut short"](model / "generation_config.json")
    with pytest.raises(ValueError, match=r"generation_config\.json is damaged"):
        AutoModelForSeq2SeqLM.from_pretrained(model)


@pytest.mark.parametrize(
    "names", [["vocabulary.json"], ["segmenters.safetensors"], ["vocabulary.json", "tokenizer_config.json"]]
)
def test_another_models_vocabulary_is_refused(refusal, model, toy_model, corpus, names):
    other = toy_model("spm") if len(names) == 1 else ROOT / "tests/fixtures/format-3/phrases"
    for name in names:
        shutil.copy(other / name, model)
    if len(names) > 1:
        (model / "segmenters.safetensors").unlink()
    assert names[0] in refusal("translate", model, "-i", corpus / "dev.de")
    with pytest.raises(ValueError, match=names[0]):
        pipeline("bpeatt-translation", model=str(model), device="cpu")("Die Frau")


def test_another_models_weights_are_refused(refusal, model, good_model, corpus):
    shutil.copy(good_model / "model.safetensors", model)
    assert "model.safetensors does not match" in refusal("translate", model, "-i", corpus / "dev.de")


@pytest.mark.parametrize(
    "name", ["model.safetensors", "optimizer.pt", "trainer_state.json", "rng_state.pth", "budget.json"]
)
def test_a_damaged_checkpoint_is_named(refusal, bpeatt, corpus, tmp_path, interrupt_at, name):
    interrupt_at(2)
    with pytest.raises(KeyboardInterrupt):
        bpeatt(*train_arguments(corpus, tmp_path))
    DAMAGES["cut short"](tmp_path / "checkpoints/checkpoint-2" / name)
    assert f"checkpoint-2/{name} is damaged" in refusal(*train_arguments(corpus, tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize(("most_bytes", "name"), [(40_000, "model.safetensors"), (200_000, "optimizer.pt")])
def test_a_full_disk_is_named_and_the_run_goes_on_afterwards(bpeatt, corpus, tmp_path, most_bytes, name):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))

    arguments = train_arguments(corpus, tmp_path / "model", method="bpe", d_model=32)
    bpeatt(*train_arguments(corpus, tmp_path / "fills the cache", method="bpe"))
    result = subprocess.run([*BPEATT, *arguments], capture_output=True, text=True, preexec_fn=limit_files)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert f"checkpoint-6/{name}" in result.stderr.splitlines()[-1]
    assert "test: BLEU" in bpeatt(*arguments)


def test_a_full_output_file_is_named(refusal, good_model, corpus):
    assert "/dev/full: No space" in refusal("translate", good_model, "-i", corpus / "dev.de", "-o", "/dev/full")
