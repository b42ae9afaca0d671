"""A saved model travels: by folder or by Hub id, to a Python that has only torch and transformers."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib import metadata

import hub_stand_in
import pytest
from helpers import BPEATT, ROOT, TOY, read_lines, record_of, succeed, train_arguments
from huggingface_hub import ModelCard
from packaging.requirements import Requirement
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from hf_bpeatt.config.methods import METHODS
from hf_bpeatt.publishing.contents import saved_files

TOKEN = "hf_notARealToken"
DESCRIBE = """
def describe(name, **options):
    tokenizer = AutoTokenizer.from_pretrained(name, **options)
    model = AutoModelForSeq2SeqLM.from_pretrained(name, **options)
    sources, targets = ["Die Ärztin sucht die Zugfahrkarte.", "日本"], ["Unheard-of tickets", "x"]
    inputs = tokenizer(sources, text_target=targets, padding=True, return_tensors="pt")
    generated = model.generate(inputs.input_ids, max_length=12)
    ids = [rows.tolist() for rows in (inputs.input_ids, inputs.labels, generated)]
    return (model, tokenizer), [*ids, round(model(**inputs).loss.item(), 4)]
"""
ELSEWHERE = f"""
import importlib.util, json, sys, tempfile
from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer
assert not any(map(importlib.util.find_spec, ["hf_bpeatt", "numba", "icu4py", "datasets"]))
{DESCRIBE}
results = []
for name in sys.argv[1:]:
    loaded, first = describe(name, trust_remote_code=True)
    with tempfile.TemporaryDirectory(prefix="again") as again:
        for part in loaded:
            part.save_pretrained(again)
        assert describe(again, trust_remote_code=True)[1] == first
        assert type(AutoModel.from_pretrained(again, trust_remote_code=True)).__name__ == "BpeattModel"
    results.append(first)
print(json.dumps(results))
"""


def describe_here(folder):
    exec(DESCRIBE, names := {"AutoTokenizer": AutoTokenizer, "AutoModelForSeq2SeqLM": AutoModelForSeq2SeqLM})
    return names["describe"](folder)[1]


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """Runs a script in a Python that sees torch, transformers and what they require, and nothing else."""
    site, wanted, seen = tmp_path_factory.mktemp("site"), [Requirement("torch"), Requirement("transformers")], set()
    while wanted:
        requirement = wanted.pop()
        distribution = metadata.distribution(requirement.name)
        if (key := (distribution.name, frozenset(requirement.extras))) in seen:
            continue
        seen.add(key)
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(distribution.locate_file(top))
        extras = ["", *requirement.extras]
        needs = map(Requirement, distribution.requires or [])
        wanted += [
            need for need in needs if not need.marker or any(need.marker.evaluate({"extra": extra}) for extra in extras)
        ]

    def run(script, *arguments, env=os.environ, cwd=site):
        return succeed([sys.executable, "-S", "-c", script, *arguments], env={**env, "PYTHONPATH": str(site)}, cwd=cwd)

    return run


@pytest.fixture
def hub(tmp_path):
    with hub_stand_in.serve() as server:
        kept = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        settings = {
            "HF_ENDPOINT": server.url,
            "HF_HOME": str(tmp_path / "home"),
            "HF_TOKEN": TOKEN,
            "no_proxy": "127.0.0.1",
        }
        server.env = kept | settings | {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        yield server


def usage_snippet(card):
    return re.search("```python\n(.*?)```", card, re.DOTALL)[1]


@pytest.mark.slow
def test_every_method_loads_and_saves_again_without_this_package(toy_model, bare_python, hub):
    folders = [toy_model(method) for method in METHODS if method != "sgmr"]
    script = "import sys, hf_bpeatt; [hf_bpeatt.push_to_hub(path, f'me/m{n}') for n, path in enumerate(sys.argv[1:])]"
    succeed([sys.executable, "-c", script, *folders], env=hub.env)
    names = [*folders, *hub.repositories]
    assert json.loads(bare_python(ELSEWHERE, *names, env=hub.env)) == 2 * list(map(describe_here, folders))


def test_train_pushes_a_model_that_loads_by_id_and_leaks_nothing(corpus, bare_python, hub, tmp_path):
    out = tmp_path / "model"
    arguments = train_arguments(corpus, out, target_segmenter="wdpe-mass", hub_model_id="team/de-en", hub_token=TOKEN)
    hub.repositories["team/de-en"] = {"added_tokens.json": b"{}"}  # Left by an earlier upload.
    succeed([*BPEATT, *arguments, "--push-to-hub"], env=hub.env)
    files = hub.repositories["team/de-en"]
    assert {name.rpartition(".")[2] for name in files} == {"py", "json", "safetensors", "md"}
    assert "added_tokens.json" not in files
    secrets = [
        TOKEN,
        str(tmp_path.parent),
        str(ROOT),
        *read_lines(corpus / "train.de"),
        *read_lines(corpus / "train.en"),
    ]
    everything = b"".join([*files.values(), (out / "run.json").read_bytes()])
    assert [secret for secret in secrets if secret.encode() in everything] == []

    card = ModelCard(files["README.md"].decode())
    assert card.data.language == ["de", "en"]
    assert all(
        fact in card.text
        for fact in ("bpeatt", "300 training pairs", record_of(out)["scores"]["test"]["bleu_signature"])
    )
    snippet_output, described = bare_python(
        usage_snippet(card.text) + ELSEWHERE, "team/de-en", env=hub.env
    ).splitlines()
    assert snippet_output.startswith("[")
    assert json.loads(described) == [describe_here(out)]
    translated = succeed([*BPEATT, "translate", "team/de-en", "-i", corpus / "test.de", "--device", "cpu"], env=hub.env)
    assert translated == (out / "translations/test.txt").read_text()


@pytest.mark.slow
def test_the_stock_and_the_trainers_push_to_hub(toy_model, bare_python, hub, tmp_path):
    script = """
import sys, hf_bpeatt
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer
model, tokenizer = (auto.from_pretrained(sys.argv[1]) for auto in (AutoModelForSeq2SeqLM, AutoTokenizer))
model.push_to_hub("me/stock"), tokenizer.push_to_hub("me/stock")
arguments = hf_bpeatt.BpeattTrainingArguments(sys.argv[2], hub_model_id="me/trainer")
hf_bpeatt.BpeattTrainer(model, arguments, processing_class=tokenizer).push_to_hub()
"""
    succeed([sys.executable, "-c", script, toy_model("sdpe"), tmp_path / "out"], env=hub.env)
    assert "training_args.bin" not in hub.repositories["me/trainer"]
    assert json.loads(bare_python(ELSEWHERE, "me/stock", "me/trainer", env=hub.env)) == 2 * [
        describe_here(toy_model("sdpe"))
    ]


def test_an_adapter_or_a_tokenizer_leaves_the_hubs_weights_alone(toy_model, hub, tmp_path):
    script = """
import sys, torch, hf_bpeatt
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer
folder, out = sys.argv[1:]
hf_bpeatt.push_to_hub(folder, "me/base")
tokenizer = AutoTokenizer.from_pretrained(folder)
tokenizer.save_pretrained(f"{out}/tokenizer")
hf_bpeatt.push_to_hub(f"{out}/tokenizer", "me/base")

lora = LoraConfig(task_type="SEQ_2_SEQ_LM", r=2, target_modules=["q_proj"], init_lora_weights=False)
model = get_peft_model(AutoModelForSeq2SeqLM.from_pretrained(folder), lora).eval()
inputs = tokenizer("Die Frau", text_target="The woman", return_tensors="pt")
for name in ("me/base", "me/empty"):
    arguments = hf_bpeatt.BpeattTrainingArguments(f"{out}/lora", hub_model_id=name, use_cpu=True)
    hf_bpeatt.BpeattTrainer(model, arguments, processing_class=tokenizer).push_to_hub()
    torch.testing.assert_close(AutoModelForSeq2SeqLM.from_pretrained(name)(**inputs).logits, model(**inputs).logits)
"""
    folder = toy_model("bpeatt")
    succeed([sys.executable, "-c", script, folder, tmp_path], env=hub.env)
    for name in ("model.safetensors", "config.json", "shortlist.safetensors"):
        assert hub.repositories["me/base"][name] == (folder / name).read_bytes()
    for files in hub.repositories.values():
        assert "adapter_model.safetensors" in files
        assert str(folder).encode() not in b"".join(files.values())


def test_a_push_takes_its_branch_and_its_message(toy_model, corpus, hub, tmp_path):
    script = f"""
import sys, hf_bpeatt
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer
model, tokenizer = (auto.from_pretrained(sys.argv[1]) for auto in (AutoModelForSeq2SeqLM, AutoTokenizer))
arguments = hf_bpeatt.BpeattTrainingArguments(sys.argv[2], hub_model_id="me/a", hub_revision="trial", use_cpu=True)
hf_bpeatt.BpeattTrainer(model, arguments, processing_class=tokenizer).push_to_hub(commit_message="Try it")
hf_bpeatt.train(sys.argv[3], "de", "en", sys.argv[2] + "/b", push_to_hub=True, hub_revision="next", **{TOY})
"""
    succeed([sys.executable, "-c", script, toy_model("bpe"), tmp_path, corpus], env=hub.env)
    assert hub.messages[0] == "Try it"
    assert [name for name, files in hub.repositories.items() if files] == ["me/a@trial", "me/b@next"]


def test_a_folders_own_code_is_uploaded_whichever_release_saved_it(toy_model, tmp_path):
    folder = shutil.copytree(toy_model("bpe"), tmp_path / "model")
    (folder / "phrases.py").rename(folder / "older.py")
    for path in folder.glob("*.py"):
        path.write_text(path.read_text().replace("from .phrases import", "from .older import"))
    (folder / "my_notes.py").touch()
    assert {path.name for path in folder.glob("*.py")} - {path.name for path in saved_files(folder)} == {"my_notes.py"}


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "method"), [("nllb", "bpe"), ("t5", "bpeatt")])
def test_a_hub_model_is_fine_tuned_and_pushed(checkpoint, corpus, bare_python, hub, tmp_path, kind, method):
    hub.repositories["them/base"] = {path.name: path.read_bytes() for path in checkpoint(kind).iterdir()}
    settings = {"init_from": "them/base", "preset": None, "method": method, "beam": 1, "hub_model_id": "me/tuned"}
    settings["learning_rate"] = 1e-5  # A shaken model loops, and only our own search then tries again.
    succeed([*BPEATT, *train_arguments(corpus, tmp_path / "out", **settings), "--push-to-hub"], env=hub.env)
    card = ModelCard(hub.repositories["me/tuned"]["README.md"].decode())
    assert (card.data.base_model, card.data.license) == ("them/base", "cc-by-4.0")
    assert ("trust_remote_code" in card.text) == (method == "bpeatt")
    snippet = usage_snippet(card.text).replace("Your sentence here.", read_lines(corpus / "dev.de")[0])
    expected = read_lines(tmp_path / "out/translations/validation.txt")[:1]
    assert bare_python(snippet, env=hub.env).strip() == repr(expected)


@pytest.mark.slow
def test_safetensors_come_only_from_the_hubs_own_conversion_of_todays_weights(checkpoint, hub):
    files = {path.name: path.read_bytes() for path in checkpoint("marian").iterdir()} | {"pytorch_model.bin": b"new"}
    weights = {"model.safetensors": files.pop("model.safetensors")}
    hub.repositories["them/opus"] = files
    for number, (author, pickle) in enumerate(
        [("stranger", b"new"), ("SFconvertbot", b"old"), ("SFconvertbot", b"new")]
    ):
        hub.repositories[f"them/opus@refs/pr/{number}"] = files | weights | {"pytorch_model.bin": pickle}
        hub.requests[number] = author
        if number:
            command, line = [*BPEATT, "translate", "them/opus"], "Die Frau sieht den Hund."
            result = subprocess.run(command, input=line, capture_output=True, text=True, env=hub.env)
            assert result.stdout.startswith("The") if number == 2 else "never loaded" in result.stderr, result.stderr
