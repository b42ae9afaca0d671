"""Finding a checkpoint's weights as safetensors. The other format is a pickle, which can run any code."""

from pathlib import Path

from huggingface_hub import HfApi, get_hf_file_metadata, hf_hub_url

from ...storage import find_weights
from ..interface import Weights

_CONVERTER, _PICKLE = "SFconvertbot", "pytorch_model.bin"


def find_safetensors(name: str | Path) -> Weights:
    if found := find_weights(name):
        return Weights(found)
    revision = None if Path(name).is_dir() else _conversion_of(str(name))
    if revision and (found := find_weights(name, revision)):
        return Weights(found, revision)
    raise ValueError(
        f"{name} has no model.safetensors, and a pickled {_PICKLE} is never loaded. If you trust it, open it with "
        "transformers, call save_pretrained(FOLDER) on the model and the tokenizer, and pass that folder"
    )


def _conversion_of(repo_id: str) -> str | None:
    """The pull request in which the Hub's own bot converted today's weights.

    transformers looks there too. But where it finds none, it sends the user's token to a service that opens one.
    """

    def pickle_hash(revision: str | None) -> str | None:
        return get_hf_file_metadata(hf_hub_url(repo_id, _PICKLE, revision=revision)).etag

    try:
        requests = HfApi().get_repo_discussions(repo_id, author=_CONVERTER, discussion_type="pull_request")
        revisions = (request.git_reference for request in requests if request.author == _CONVERTER)
        return next((revision for revision in revisions if pickle_hash(revision) == pickle_hash(None)), None)
    except Exception as error:  # The client's network errors have no common base.
        raise ValueError(f"{repo_id} has no model.safetensors, and its conversions cannot be read ({error})") from None
