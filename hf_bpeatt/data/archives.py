"""Zip files: a corpus as OPUS publishes it, and the limit on how far any may expand."""

import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..files import check_ratio, staged

_LARGEST_CORPUS, LARGEST_SHEET = 200 * 10**9, 500 * 10**6  # bytes, unpacked


def check_expansion(path: Path, most_bytes: int) -> None:
    """Python's reader stops at the sizes that the archive declares, so those can be trusted."""
    with opened(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > most_bytes:
        raise ValueError(f"{path} expands to {size // 10**6:,} MB, and the limit is {most_bytes // 10**6:,} MB")
    check_ratio(path, size)


def unpack(path: Path, folder: Path) -> Path:
    """Its files go into `folder` under their bare names, so that none can land elsewhere."""
    check_expansion(path, _LARGEST_CORPUS)
    if folder.exists():
        return folder
    with opened(path) as archive, staged(folder) as draft:
        draft.mkdir()
        for member in archive.infolist():
            name = member.filename.replace("\\", "/").rpartition("/")[2]
            if not name or name.startswith(".") or ":" in name:
                continue
            if (draft / name).exists():
                raise ValueError(f"{path} holds several files named {name}; unpack it, and name the folder to read")
            with archive.open(member) as packed, (draft / name).open("wb") as file:
                shutil.copyfileobj(packed, file)
    return folder


@contextmanager
def opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise ValueError(f"{path} is not a complete, unlocked zip file ({error}); fetch or save it again") from None
