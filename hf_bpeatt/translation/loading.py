"""Opening a saved model or tokenizer, from a folder or the Hub, with this package's own code."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load_file
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, PreTrainedConfig
from transformers.models.auto.tokenization_auto import get_tokenizer_config
from transformers.utils import cached_file

from ..modeling.configuration_bpeatt import BpeattConfig
from ..segmentation.tokenization_bpeatt import BpeattTokenizer

SHORTLIST_FILE = "shortlist.safetensors"
_TOKENIZERS = ("BpeattTokenizer", "SgmrTokenizer")


def load_tokenizer(name: str | Path, **settings: Any) -> BpeattTokenizer:
    """`settings` change the saved `Scheme`."""
    _check_folder(name, "tokenizer_config.json", "tokenizer")
    kind = get_tokenizer_config(str(name)).get("tokenizer_class")
    if kind not in _TOKENIZERS:
        raise ValueError(f"{name} holds no tokenizer made by `bpeatt train` or `bpeatt learn`")
    return AutoTokenizer.from_pretrained(str(name), trust_remote_code=False, **settings)


def load_shortlist(name: str | Path) -> dict[str, np.ndarray]:
    path = cached_file(str(name), SHORTLIST_FILE, _raise_exceptions_for_missing_entries=False)
    if path is None:
        raise ValueError(f"{name} has no {SHORTLIST_FILE}, which `bpeatt train` writes; leave out --shortlist")
    return load_file(path)


def load_model(name: str | Path, device: str | None = None, **settings: Any) -> Any:
    """`settings` change the saved configuration."""
    _check_folder(name, "config.json", "model")
    kind = PreTrainedConfig.get_config_dict(str(name))[0].get("model_type")
    if not str(kind).startswith(BpeattConfig.model_type):
        raise ValueError(f"{name} holds a {kind} model, not one made by `bpeatt train`")
    try:
        model, report = AutoModelForSeq2SeqLM.from_pretrained(
            str(name), use_safetensors=True, output_loading_info=True, trust_remote_code=False, **settings
        )
    except SafetensorError as error:
        raise ValueError(f"the weights in {name} are damaged ({error}); copy or download them again") from None
    if lacking := report["missing_keys"]:
        raise ValueError(f"the weights in {name} lack {min(lacking)}, so they do not match its config.json")
    return model.to(choose_device(device)).eval()


def choose_device(name: str | None) -> torch.device:
    """The named device, or else the accelerator if there is one."""
    if name is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError):
        raise ValueError(f"this machine's PyTorch has no device {name!r}; try --device cpu") from None


def _check_folder(name: str | Path, file: str, kind: str) -> None:
    path = Path(name)
    could_be_hub_id = len(path.parts) == 2 and not path.is_absolute() and not path.parent.exists()
    if not (path / file).exists() and not could_be_hub_id:
        reason = "is a run that has not finished; rerun its command" if (path / "checkpoints").exists() else None
        raise ValueError(
            f"{name} " + (reason or f"holds no {kind}; pass the --output-dir of `bpeatt train`, or a Hub id")
        )
