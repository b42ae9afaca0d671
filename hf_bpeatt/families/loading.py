"""Opening a saved model or tokenizer, from a folder or the Hub, with this package's own code."""

from pathlib import Path

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, PreTrainedModel
from transformers.utils import cached_file

from ..segmentation.tokenization_bpeatt import BpeattTokenizer
from ..storage import check_intact, read_json
from .registry import FAMILIES, family_of

ADVICE = "copy or download it again"


def load_tokenizer(name: str | Path, **settings: object) -> BpeattTokenizer:
    """`settings` change the saved `Scheme`."""
    path = _main_file(name, "tokenizer_config.json", "tokenizer")
    if read_json(path, ADVICE).get("tokenizer_class") not in [family.tokenizer_class.__name__ for family in FAMILIES]:
        raise ValueError(f"{path} describes no tokenizer made by `bpeatt train` or `bpeatt learn`")
    check_intact(filter(None, [find_file(name, "config.json"), find_file(name, "added_tokens.json")]), ADVICE)
    return AutoTokenizer.from_pretrained(str(name), trust_remote_code=False, **settings)


def load_model(name: str | Path, device: str | None = None, **settings: object) -> PreTrainedModel:
    """`settings` change the saved configuration."""
    path = _main_file(name, "config.json", "model")
    family_of(read_json(path, ADVICE), path)
    # Without its generation config a model would load, and search with a beam of 1.
    search, weights = (find_file(name, file) or Path(name, file) for file in ("generation_config.json", _weights(name)))
    check_intact([search, weights], ADVICE)
    model, report = AutoModelForSeq2SeqLM.from_pretrained(
        str(name),
        use_safetensors=True,
        trust_remote_code=False,
        output_loading_info=True,
        ignore_mismatched_sizes=True,  # To report them below, in one line.
        **settings,
    )
    if wrong := [*report["missing_keys"], *report["unexpected_keys"], *(key for key, *_ in report["mismatched_keys"])]:
        raise ValueError(f"{weights} does not match {path} in {min(wrong)}; {ADVICE}")
    return model.to(choose_device(device)).eval()


def check_pair(model: PreTrainedModel, tokenizer: BpeattTokenizer) -> None:
    """Another model's vocabulary would give gibberish."""
    is_other = model.config.vocabulary_digest not in (None, tokenizer.vocabulary.digest)
    if is_other or tokenizer.vocab_size > model.config.vocab_size:
        vocabulary = Path(tokenizer.name_or_path, tokenizer.vocab_files_names["vocab_file"])
        raise ValueError(f"{vocabulary} is not the vocabulary that this model was trained with")


def choose_device(name: str | None) -> torch.device:
    """The named device, or else the accelerator if there is one."""
    if name is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError):
        raise ValueError(f"this machine's PyTorch has no device {name!r}; try --device cpu") from None


def find_file(name: str | Path, file: str) -> Path | None:
    """A file of a folder or of a Hub repository, if it has one."""
    path = cached_file(str(name), file, _raise_exceptions_for_missing_entries=False)
    return None if path is None else Path(path)


def _weights(name: str | Path) -> str:
    index = "model.safetensors.index.json"  # of weights that were saved in shards
    return index if not find_file(name, "model.safetensors") and find_file(name, index) else "model.safetensors"


def _main_file(name: str | Path, file: str, kind: str) -> Path:
    path = Path(name)
    could_be_hub_id = len(path.parts) == 2 and not path.is_absolute() and not path.parent.exists()
    if (path.is_dir() or could_be_hub_id) and (found := find_file(name, file)):
        return found
    if (path / "checkpoints").exists():
        raise ValueError(f"{name} is a run that has not finished; rerun its command")
    raise ValueError(
        f"{name} holds no {kind}, for it has no {file}; pass the --output-dir of `bpeatt train`, or a Hub id"
    )
