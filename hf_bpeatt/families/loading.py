"""Opening a saved model or tokenizer, from a folder or the Hub. No code of the checkpoint's own is run."""

from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForSeq2SeqLM, PreTrainedConfig, PreTrainedModel

from ..feeding.tokenizer import Tokenizer, single_stream
from ..segmentation.tokenization_bpeatt import BpeattTokenizer
from ..storage import FETCH_AGAIN, check_intact, find_file, read_json
from .interface import Family
from .registry import family_of, family_of_tokenizer


def saved_family(name: str | Path) -> Family:
    """Of a saved tokenizer. On the Hub, that of a pretrained model often names no class, or has no settings at all."""
    settings, config = (_find(name, file) for file in ("tokenizer_config.json", "config.json"))
    if family := settings and family_of_tokenizer(read_json(settings, FETCH_AGAIN)):
        return family
    if config and (family := family_of(read_json(config, FETCH_AGAIN), config)).is_pretrained:
        return family
    path = _main_file(name, "tokenizer_config.json", "tokenizer")
    raise ValueError(f"{path} describes no tokenizer made by `bpeatt train` or `bpeatt learn`")


def load_any_tokenizer(name: str | Path, **settings: object) -> Tokenizer:
    """`settings` change the saved `Scheme`."""
    family = saved_family(name)
    check_intact(filter(None, [find_file(name, "config.json"), find_file(name, "added_tokens.json")]), FETCH_AGAIN)
    return family.load_tokenizer(name, **settings)


def load_tokenizer(name: str | Path, **settings: object) -> BpeattTokenizer:
    """One of our own."""
    if not isinstance(tokenizer := load_any_tokenizer(name, **settings), BpeattTokenizer):
        raise ValueError(f"{name} has a pretrained model's tokenizer, and this needs one of `bpeatt train` or `learn`")
    return tokenizer


def load_single_stream(name: str | Path, **settings: object) -> BpeattTokenizer:
    return single_stream(load_tokenizer(name, **settings))


def load_config(name: str | Path, **settings: object) -> PreTrainedConfig:
    path = _main_file(name, "config.json", "model")
    family_of(read_json(path, FETCH_AGAIN), path)
    return AutoConfig.from_pretrained(str(name), trust_remote_code=False, **settings)


def load_model(name: str | Path, device: str | None = None, **settings: object) -> PreTrainedModel:
    """`settings` change the saved configuration."""
    config = load_config(name, **settings)
    weights = (family := family_of(config)).weights(name)
    check_intact([weights.file], FETCH_AGAIN)
    model, report = AutoModelForSeq2SeqLM.from_pretrained(
        str(name),
        config=config,
        revision=weights.revision,
        dtype=torch.float32,
        use_safetensors=True,
        trust_remote_code=False,
        output_loading_info=True,
        ignore_mismatched_sizes=True,  # To report them below, in one line.
    )
    spare = () if family.is_pretrained else report["unexpected_keys"]
    if wrong := [*report["missing_keys"], *spare, *(key for key, *_ in report["mismatched_keys"])]:
        raise ValueError(
            f"{weights.file} does not match {find_file(name, 'config.json')} in {min(wrong)}; {FETCH_AGAIN}"
        )
    return model.to(choose_device(device)).eval()


def choose_device(name: str | None) -> torch.device:
    """The named device, or else the accelerator if there is one."""
    if name is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError):
        raise ValueError(f"this machine's PyTorch has no device {name!r}; try --device cpu") from None


def _find(name: str | Path, file: str) -> Path | None:
    """It asks the Hub only about a name that looks like one of its ids, and not like a mistyped path."""
    path = Path(name)
    could_be_hub_id = len(path.parts) == 2 and not path.is_absolute() and not path.parent.exists()
    return find_file(name, file) if path.is_dir() or could_be_hub_id else None


def _main_file(name: str | Path, file: str, kind: str) -> Path:
    if found := _find(name, file):
        return found
    if Path(name, "checkpoints").exists():
        raise ValueError(f"{name} is a run that has not finished; rerun its command")
    raise ValueError(
        f"{name} holds no {kind}, for it has no {file}; pass the --output-dir of `bpeatt train`, "
        "or a Hub id such as google-t5/t5-small"
    )
