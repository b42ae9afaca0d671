"""Finding and guarding the files of models and checkpoints."""

import json
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
from safetensors import SafetensorError, safe_open
from transformers.utils import cached_file

FETCH_AGAIN = "copy or download it again"
_LOCK = ".bpeatt.lock"


@contextmanager
def locked(folder: str | Path) -> Iterator[None]:
    """Keep other runs out of `folder`. The lock ends with its process, and leaves no empty folder behind."""
    lock_file = Path(folder).resolve() / _LOCK
    if lock_file.parent.is_file():
        raise ValueError(f"{folder} is a file; --output-dir takes a folder")
    created = [parent for parent in lock_file.parents if not parent.exists()]
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(lock_file).acquire(timeout=0)
    except filelock.Timeout:
        raise ValueError(f"another run is using {folder}; wait for it, or choose another --output-dir") from None
    try:
        with lock:
            yield
    finally:
        with suppress(OSError):
            lock_file.unlink(missing_ok=True)
            for parent in created:
                parent.rmdir()


def find_file(name: str | Path, file: str, revision: str | None = None) -> Path | None:
    """A file of a folder or of a Hub repository, if it has one."""
    path = cached_file(str(name), file, revision=revision, _raise_exceptions_for_missing_entries=False)
    return None if path is None else Path(path)


def find_weights(name: str | Path, revision: str | None = None) -> Path | None:
    """A model's safetensors, or the index of their shards."""
    return find_file(name, "model.safetensors", revision) or find_file(name, "model.safetensors.index.json", revision)


def read_json(path: Path, advice: str) -> dict:
    """The object in a file. `advice` says what to do if it is damaged."""
    with _naming_damage(path, advice):
        return dict(json.loads(path.read_text("utf-8")).items())


def check_intact(paths: Iterable[Path], advice: str) -> None:
    """Refuse a file that is missing or cut short, by name. The libraries that read these would not say which."""
    for path in paths:
        if not path.is_file():
            raise ValueError(f"{path} is missing; {advice}")
        with _naming_damage(path, advice):
            if path.suffix == ".json":
                json.loads(path.read_text("utf-8")).items()
            elif path.suffix == ".safetensors":
                safe_open(path, "np")
            elif path.suffix in (".pt", ".pth"):
                zipfile.ZipFile(path).close()


@contextmanager
def _naming_damage(path: Path, advice: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, AttributeError, SafetensorError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is damaged ({error}); {advice}") from None


@contextmanager
def saving_tensors(path: Path) -> Iterator[None]:
    """torch and safetensors report a failed write with errors of their own, which name no file."""
    try:
        yield
    except (RuntimeError, SafetensorError) as error:
        raise OSError(None, f"it could not be written; is the disk full? ({error})", str(path)) from None
