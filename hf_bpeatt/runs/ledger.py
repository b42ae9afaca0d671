"""Which of a folder's cards, translations and reports we wrote. Any other, or one edited since, is the user's."""

import json
from collections.abc import Iterable
from pathlib import Path

import xxhash

from ..files import staged
from ..storage import read_json

_LEDGER = ".bpeatt-files.json"
_SECONDS_TO_WRITE = 10


class Ledger:
    """Files are named by their paths within the folder."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / _LEDGER

    def is_users(self, name: str) -> bool:
        path = self.folder / name
        return path.exists() and (path.is_dir() or _digest(path.read_bytes()) not in self._digests().get(name, ()))

    def check(self, names: Iterable[str]) -> None:
        """Refuse, before the work is done, to replace any of these that is the user's."""
        for name in filter(self.is_users, names):
            raise ValueError(
                f"this would replace {self.folder / name}, which is yours or has your edits; "
                "move it away, or choose another --output-dir"
            )

    def write(self, name: str, text: str) -> None:
        self.check([name])
        # The ledger comes first and keeps the earlier digest, so a kill between the two leaves the file ours.
        digests = self._digests()
        self._save(digests | {name: [*digests.get(name, ())[-1:], _digest(text.encode())]})
        with staged(self.folder / name) as draft:
            draft.write_bytes(text.encode())

    def clear(self) -> None:
        """Remove the files that are still as we wrote them."""
        for name in self._digests():
            if (self.folder / name).resolve().is_relative_to(self.folder.resolve()) and not self.is_users(name):
                (self.folder / name).unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)

    def adopt(self, names: Iterable[str], written_with: str) -> None:
        """In a folder from before there were ledgers, count these as ours unless they changed later than that file."""
        latest = (self.folder / written_with).stat().st_mtime + _SECONDS_TO_WRITE
        found = {name: path for name in names if (path := self.folder / name).is_file()}
        self._save(
            {name: [_digest(path.read_bytes())] for name, path in found.items() if path.stat().st_mtime <= latest}
        )

    def _digests(self) -> dict[str, list[str]]:
        return read_json(self.path, "delete it") if self.path.exists() else {}

    def _save(self, digests: dict[str, list[str]]) -> None:
        with staged(self.path) as draft:
            draft.write_text(json.dumps(digests, indent=1), "utf-8")


def _digest(content: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(content)
