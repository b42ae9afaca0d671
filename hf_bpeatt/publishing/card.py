"""The model card."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict

from huggingface_hub import ModelCardData
from transformers import PreTrainedConfig

from ..data.overlap import describe_overlap
from ..evaluation.scores import METRICS
from ..families.interface import Usage
from ..families.registry import family_of
from ..feeding.tokenizer import Tokenizer
from ..languages import base_code
from ..segmentation.scheme import Scheme
from .record import DataSummary, Record, Scores

_NAME_LINE = re.compile(r'^name = ".*$', re.MULTILINE)
_USAGE = """\
```python
{imports}from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

name = "."  # this folder, or its Hub id
tokenizer = AutoTokenizer.from_pretrained(name{trust})
model = AutoModelForSeq2SeqLM.from_pretrained(name{trust})

inputs = tokenizer([{sentence}], padding=True{options}, return_tensors="pt")
print(tokenizer.batch_decode(model.generate(**inputs), skip_special_tokens=True))
```"""


def model_card(config: PreTrainedConfig, tokenizer: Tokenizer, record: Record | None = None) -> str:
    family, scheme = family_of(config), tokenizer.scheme
    base, licence = getattr(config, "base_model", None), getattr(config, "base_license", None)
    languages = [code for code in (config.source_language, config.target_language) if code]
    data_name = record["data"]["name"] if record else None
    metadata = ModelCardData(
        language=[base_code(code) for code in languages if re.fullmatch("[a-z]{2,3}", base_code(code))] or None,
        library_name="transformers",
        pipeline_tag="translation",
        base_model=base,
        license=licence,
        tags=["hf-bpeatt"],
        datasets=[data_name] if data_name and "/" in data_name else None,
    )
    segmentation = {name: value for name, value in asdict(scheme).items() if value != getattr(Scheme, name)}
    usual = "the base model's" if family.is_pretrained else "BPE on both sides"
    facts = {
        "Base model": family.is_pretrained
        and f"{base or 'a local one'}, under the licence {licence or 'that it came with'}",
        "Method": record and record["settings"]["method"],
        "Segmentation": ", ".join(f"{name}={value}" for name, value in segmentation.items()) or usual,
        "Data": record and f"{data_name or 'a local corpus'}, {record['data']['pairs']:,} training pairs",
        "Synthetic data": record and _synthetic_share(record["data"]),
        "Size": not family.is_pretrained
        and f"{config.encoder_layers}+{config.decoder_layers} layers of width {config.d_model}",
        "Training": record and f"{record['steps']:,} steps, {record['epochs']:.1f} epochs",
    }
    lines = [
        f"---\n{metadata.to_yaml()}\n---\n",
        f"# Translation: {_plain(' to '.join(languages))}\n",
        "Trained with hf-bpeatt.\n",
    ]
    lines += [f"- {name}: {_plain(fact)}" for name, fact in facts.items() if fact]
    if record and record["scores"]:
        lines += ["\n## Scores\n", _score_lines(record["scores"])]
        lines += [f"\n{_plain(finding)}" for finding in describe_overlap(record["overlap"])]
    return "\n".join([*lines, "\n## Use\n", _usage_lines(family.usage(config, tokenizer))]) + "\n"


def _synthetic_share(data: DataSummary) -> str:
    made = data.get("synthetic", {})
    total = data["pairs"] + sum(part["pairs"] for part in made.values())
    ways = {"back-translation": "translated back by", "teacher": "translated by the teacher"}
    return "; ".join(
        f"{part['pairs']:,} pairs ({part['pairs'] / total:.0%} of all) {ways[way]} {part['model'] or '(a local model)'}"
        for way, part in made.items()
    )


def _usage_lines(usage: Usage) -> str:
    *others, last = (f"`{name}`" for name in usage.needs)
    example = _USAGE.format(
        imports="import hf_bpeatt\n" * ("hf-bpeatt" in usage.needs),
        trust=", trust_remote_code=True" * usage.runs_code,
        sentence=json.dumps(f"{usage.before}Your sentence here.{usage.after}", ensure_ascii=False),
        options=", add_special_tokens=False" * bool(usage.after),
    )
    needs = " and ".join(filter(None, [", ".join(others), last]))
    return f"It needs only {needs}. Give it one sentence at a time.\n\n{example}"


def _score_lines(scores: Mapping[str, Scores]) -> str:
    rows: Mapping[str, Mapping] = scores
    return "\n".join(
        f"- {_plain(name)}: {label} {score[metric]:.2f} `{score[f'{metric}_signature']}`"
        for name, score in rows.items()
        for metric, label in METRICS.items()
        if metric in score
    )


def naming(card: str, repo_id: str) -> str:
    """The card with its example loading from the Hub."""
    return _NAME_LINE.sub(f'name = "{repo_id}"', card)


def _plain(text: object) -> str:
    """Users' names for things stay text in Markdown."""
    return re.sub(r"([\\`*\[\]<>&])", r"\\\1", " ".join(str(text).split()))
