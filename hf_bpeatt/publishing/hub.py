"""Uploading a saved model, tokenizer or adapter to the Hub."""

import copy
import json
import tempfile
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete, HfApi
from transformers import PreTrainedModel

from ..feeding.tokenizer import Tokenizer
from ..progress import log
from ..storage import check_intact, read_json
from .card import model_card, naming
from .contents import (
    ADAPTER,
    ADAPTER_FILES,
    CARD,
    MODEL_FILES,
    TOKENIZER_FILES,
    WEIGHTS,
    saved_files,
    stock_tokenizer_files,
)

_ADVICE = "save or copy it again"


def create_repository(
    repo_id: str, private: bool | None = None, token: str | None = None, revision: str | None = None
) -> str:
    """The repository's full id. Called before training too, so that a missing login costs no hours."""
    hub = HfApi(token=token)
    try:
        repo_id = hub.create_repo(repo_id, private=private, exist_ok=True).repo_id
        if revision not in (None, "main") and not revision.startswith("refs/pr/"):
            hub.create_branch(repo_id, branch=revision, exist_ok=True)
    except Exception as error:  # The client's network errors have no common base.
        raise ValueError(f"cannot create {repo_id} on the Hub; try `hf auth login` ({error})") from None
    return repo_id


def push_to_hub(
    folder: str | Path,
    repo_id: str,
    private: bool | None = None,
    token: str | None = None,
    *,
    revision: str | None = None,
    commit_message: str | None = None,
) -> str:
    """Upload the model, tokenizer or adapter in a folder, with its code and card, as one commit.

    Each replaces only its own kind: a tokenizer or an adapter leaves the repository's weights alone.

    Args:
        folder: The output of `train`, `bpeatt learn` or `save_pretrained`.
        repo_id: Such as "your-name/en-de". It is created if need be.
        private: Whether a new repository is private.
        token: By default that of `hf auth login`.
        revision: The branch, which is created if need be; by default main.
        commit_message: By default "Upload the model".

    Returns:
        The repository's full id.

    Example:
        ```python
        hf_bpeatt.push_to_hub("model", "your-name/en-de", private=True)
        ```
    """
    folder = Path(folder)
    paths = saved_files(folder)
    files: dict[str, Path | bytes] = {path.name: path for path in paths}
    if "tokenizer_config.json" not in files:
        raise ValueError(f"{folder} holds no finished model or tokenizer")
    check_intact([*paths, *([folder / WEIGHTS] if "config.json" in files else [])], _ADVICE)

    hub, repo_id = HfApi(token=token), create_repository(repo_id, private, token, revision)
    there = set(hub.list_repo_files(repo_id, revision=revision))
    # An earlier upload's segmenters would load with this vocabulary, and its adapter on top of these weights.
    of_tokenizer = TOKENIZER_FILES | stock_tokenizer_files(folder)
    replaced = of_tokenizer | (MODEL_FILES | ADAPTER_FILES if WEIGHTS in files else set())
    is_whole_model = WEIGHTS in files and ADAPTER not in files
    if (folder / CARD).exists() and (is_whole_model or CARD not in there):
        files[CARD] = naming((folder / CARD).read_text("utf-8"), repo_id).encode()
    if ADAPTER in files:
        files["adapter_config.json"] = _adapter_config(folder, repo_id)
        if WEIGHTS in there:
            log.warning("%s already has weights. They stay, and the adapter loads on top of them.", repo_id)
            files = {name: file for name, file in files.items() if name not in MODEL_FILES}
            replaced = of_tokenizer

    stale = sorted(replaced & there - files.keys())
    operations: list[CommitOperation] = [
        *map(CommitOperationDelete, stale),
        *map(CommitOperationAdd, files, files.values()),
    ]
    hub.create_commit(repo_id, operations, revision=revision, commit_message=commit_message or "Upload the model")
    return repo_id


def push_trained(model: PreTrainedModel, tokenizer: Tokenizer, repo_id: str, **options: Any) -> str:
    """Upload a model that is in memory. `options` are those of `push_to_hub`."""
    with tempfile.TemporaryDirectory() as folder:
        if has_adapter(model):
            copy.deepcopy(model).unload().save_pretrained(folder)
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        Path(folder, CARD).write_text(model_card(model.config, tokenizer), "utf-8")
        return push_to_hub(folder, repo_id, **options)


def has_adapter(model: PreTrainedModel) -> bool:
    return hasattr(model, "unload")


def _adapter_config(folder: Path, repo_id: str) -> bytes:
    """A base model that is a local folder would mean nothing on the Hub, so the repository itself is the base."""
    config = read_json(folder / "adapter_config.json", _ADVICE)
    base = Path(config.get("base_model_name_or_path") or "")
    if base.exists() or base.is_absolute():
        config["base_model_name_or_path"] = repo_id
    return json.dumps(config, indent=2).encode()
