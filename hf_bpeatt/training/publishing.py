"""The model card, and uploading a model folder to the Hub."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, ModelCardData

from ..languages import base_code
from ..modeling.configuration_bpeatt import BpeattConfig
from ..segmentation.scheme import Scheme

CARD = "README.md"
CARD_MARK = "Trained with hf-bpeatt."  # A README without this is the user's own.
_PACKAGE = Path(__file__).parents[1]
_CODE_FILES = {path.name for folder in ("modeling", "segmentation") for path in (_PACKAGE / folder).glob("[!_]*.py")}
_DATA_FILES = {
    "config.json", "generation_config.json", "model.safetensors",
    "tokenizer_config.json", "added_tokens.json", "vocabulary.json", "segmenters.safetensors",
    "shortlist.safetensors", "unigram_vocabulary.json", "unigram_segmenters.safetensors",
}  # fmt: skip
# Everything that a saved model consists of. Nothing else is ever uploaded.
MODEL_FILES = {CARD, *_DATA_FILES, *_CODE_FILES}

_NAME_LINE = re.compile(r'^name = ".*$', re.MULTILINE)
_USAGE = """\
```python
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

name = "."  # this folder, or its Hub id
tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=True)
model = AutoModelForSeq2SeqLM.from_pretrained(name, trust_remote_code=True)

inputs = tokenizer(["Your sentence here."], padding=True, return_tensors="pt")
print(tokenizer.batch_decode(model.generate(**inputs), skip_special_tokens=True))
```"""


def write_model_card(folder: Path, config: BpeattConfig, scheme: Scheme, record: Mapping[str, Any]) -> None:
    """`record` is the run's record; whatever it lacks is left out."""
    languages = [code for code in (config.source_language, config.target_language) if code]
    data = record.get("data", {})
    metadata = ModelCardData(
        language=[base_code(code) for code in languages if re.fullmatch("[a-z]{2,3}", base_code(code))] or None,
        library_name="transformers",
        pipeline_tag="translation",
        tags=["hf-bpeatt"],
        datasets=[data["name"]] if "/" in (data.get("name") or "") else None,
    )
    segmentation = {name: value for name, value in asdict(scheme).items() if value != getattr(Scheme, name)}
    facts = {
        "Method": record.get("settings", {}).get("method"),
        "Segmentation": ", ".join(f"{name}={value}" for name, value in segmentation.items()) or "BPE on both sides",
        "Data": data and f"{data['name'] or 'a local corpus'}, {data['pairs']:,} training pairs",
        "Size": f"{config.encoder_layers}+{config.decoder_layers} layers of width {config.d_model}",
        "Training": "steps" in record and f"{record['steps']:,} steps, {record['epochs']:.1f} epochs",
    }
    lines = [
        f"---\n{metadata.to_yaml()}\n---\n",
        f"# Translation: {_plain(' to '.join(languages))}\n",
        f"{CARD_MARK}\n",
    ]
    lines += [f"- {name}: {_plain(fact)}" for name, fact in facts.items() if fact]
    if scores := record.get("scores"):
        lines += ["\n## Scores\n"]
        for name, score in scores.items():
            lines += [
                f"- {_plain(name)}: {label} {score[key]:.2f} `{score[key + '_signature']}`"
                for key, label in [("bleu", "BLEU"), ("chrf", "chrF")]
            ]
    needs = "`torch`, `transformers` and `icu4py`" if scheme.dictionary_breaks else "`torch` and `transformers`"
    usage = _USAGE
    if config.model_type != BpeattConfig.model_type:  # SGMR's code does not travel with it.
        needs, usage = "`hf-bpeatt`", usage.replace("from transformers", "import hf_bpeatt\nfrom transformers")
    lines += ["\n## Use\n", f"It needs only {needs}. Give it one sentence at a time.\n", usage]
    (folder / CARD).write_text("\n".join(lines) + "\n", "utf-8")


def _plain(text: object) -> str:
    """Users' names for things stay text in Markdown."""
    return re.sub(r"([\\`*\[\]<>&])", r"\\\1", " ".join(str(text).split()))


def create_repository(repo_id: str, private: bool | None = None, token: str | None = None) -> str:
    """The repository's full id. Called before training too, so that a missing login costs no hours."""
    try:
        return HfApi(token=token).create_repo(repo_id, private=private, exist_ok=True).repo_id
    except Exception as error:  # The client's network errors have no common base.
        raise ValueError(f"cannot create {repo_id} on the Hub; try `hf auth login` ({error})") from None


def push_to_hub(folder: str | Path, repo_id: str, private: bool | None = None, token: str | None = None) -> str:
    """Upload the model, tokenizer, code and card in `folder` as one commit, and return the repository's full id."""
    files = {path.name: path for path in sorted(Path(folder).iterdir()) if path.name in MODEL_FILES}
    if "tokenizer_config.json" not in files:
        raise ValueError(f"{folder} holds no finished model or tokenizer")
    repo_id = create_repository(repo_id, private, token)
    with tempfile.TemporaryDirectory() as scratch:
        if CARD in files:
            card = _NAME_LINE.sub(f'name = "{repo_id}"', files[CARD].read_text("utf-8"))
            files[CARD] = Path(scratch, CARD)
            files[CARD].write_text(card, "utf-8")
        hub = HfApi(token=token)
        # An earlier upload's segmenters would otherwise load with this vocabulary.
        stale = _DATA_FILES.intersection(hub.list_repo_files(repo_id)) - files.keys()
        operations: list[Any] = [
            *map(CommitOperationDelete, sorted(stale)),
            *map(CommitOperationAdd, files, files.values()),
        ]
        hub.create_commit(repo_id, operations, commit_message="Upload the model")
    return repo_id
