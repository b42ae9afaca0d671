"""A run's output folder: what may be overwritten, what can be resumed, and how the finished model moves in."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..files import open_output, staged
from .checkpoints import sealed_checkpoints
from .publishing import CARD, CARD_MARK, MODEL_FILES

RECORD = "run.json"
_TRANSLATIONS = "translations"
_TENSORBOARD_LOGS = "runs"
RECORD_FORMAT_VERSION = 1


class OutputFolder:
    """While training, all state is in `checkpoints/`. `run.json` is written last and marks a finished run."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.checkpoints = self.path / "checkpoints"
        self.tokenizer = self.checkpoints / "tokenizer"
        if self.path.exists() and not self.path.is_dir():
            raise ValueError(f"{path} is a file; --output-dir takes a folder")

    def saved_record(self) -> dict[str, Any]:
        path = self.path / RECORD
        return json.loads(path.read_text("utf-8")) if path.exists() else {}

    def finished_record(self, identity: Mapping[str, Any]) -> dict[str, Any] | None:
        """The record of this very run if it has finished here. Refuses another run's model."""
        record = self.saved_record()
        if "identity" not in record or not (self.path / "config.json").exists():
            return None
        if changes := differences(record["identity"], identity):
            raise ValueError(
                f"{self.path} already holds a model with other settings ({changes}); "
                "choose another --output-dir, or pass --overwrite"
            )
        return record

    def protect(self, overwrite: bool) -> None:
        """Refuse to replace a model unless `overwrite`, and the user's own files in any case."""
        card = self.path / CARD
        if card.exists() and CARD_MARK.encode() not in card.read_bytes():
            raise ValueError(f"the model card would replace {card}; choose another --output-dir")
        if any(self.checkpoints.glob("*")) and not (self.checkpoints / RECORD).exists():
            raise ValueError(f"{self.checkpoints} holds another program's files; choose another --output-dir")
        found = [path.name for path in self.path.glob("*") if path.name in {*MODEL_FILES, RECORD}]
        if "tokenizer_config.json" in found and not overwrite:
            raise ValueError(
                f"{self.path} already holds a model or tokenizer; choose another --output-dir, or pass --overwrite"
            )
        is_ours = "tokenizer_config.json" in found or (self.checkpoints / RECORD).exists()
        if found and not (is_ours and overwrite):
            raise ValueError(f"saving would replace {self.path / min(found)}; choose another --output-dir")

    def can_resume(self, identity: Mapping[str, Any], overwrite: bool) -> bool:
        """Whether an unfinished run with this identity is here. Refuses to lose any other work unless `overwrite`."""
        if sealed_checkpoints(self.checkpoints) and (self.checkpoints / RECORD).exists():
            changes = differences(self._started()["identity"], identity)
            if not changes:
                return True
            if not overwrite:
                raise ValueError(
                    f"{self.path} holds an unfinished run with other settings ({changes}); "
                    "rerun its command to resume it, or pass --overwrite"
                )
        self.protect(overwrite)
        return False

    def start(self, identity: Mapping[str, Any], tokenizer: Any, tokenizer_seconds: float) -> None:
        self.remove_checkpoints()
        self.checkpoints.mkdir(parents=True)
        started = {"identity": identity, "tokenizer_seconds": tokenizer_seconds}
        (self.checkpoints / RECORD).write_text(json.dumps(started), "utf-8")
        tokenizer.save_pretrained(self.tokenizer)

    def tokenizer_seconds(self) -> float:
        return self._started()["tokenizer_seconds"]

    def _started(self) -> dict[str, Any]:
        return json.loads((self.checkpoints / RECORD).read_text("utf-8"))

    @contextmanager
    def replacing_model(self) -> Iterator[Path]:
        """A folder to save into. Its files replace an earlier model's only once all are written."""
        with staged(self.path) as draft:
            draft.mkdir()
            yield draft
            for weights in draft.glob("*.safetensors"):
                shutil.copymode(draft / "tokenizer_config.json", weights)  # safetensors lets only its owner read.
            for name in self.saved_record().get("scores", ()):
                self.translations(name).unlink(missing_ok=True)
            for name in (RECORD, *MODEL_FILES):
                (self.path / name).unlink(missing_ok=True)

    def translations(self, split: str) -> Path:
        return self.path / _TRANSLATIONS / f"{Path(split).name}.txt"

    def save_translations(self, split: str, lines: Iterable[str]) -> None:
        with open_output(self.translations(split)) as file:
            file.writelines(line + "\n" for line in lines)

    def finish(self, record: Mapping[str, Any]) -> None:
        with open_output(self.path / RECORD) as file:
            json.dump({"format_version": RECORD_FORMAT_VERSION, **record}, file, indent=1, ensure_ascii=False)
        if (self.checkpoints / RECORD).exists():
            self.remove_checkpoints()

    def remove_checkpoints(self) -> None:
        if (self.checkpoints / _TENSORBOARD_LOGS).exists():
            shutil.copytree(self.checkpoints / _TENSORBOARD_LOGS, self.path / _TENSORBOARD_LOGS, dirs_exist_ok=True)
        for seal_holder in sealed_checkpoints(self.checkpoints).values():
            seal_holder.rename(seal_holder.with_name(f"removed-{seal_holder.name}"))  # No half of one may look whole.
        for leftover in [*self.checkpoints.glob("*/"), self.checkpoints, *self.path.glob(".partial-*")]:
            shutil.rmtree(leftover, ignore_errors=True)


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    """Names what changed between two runs' identities, or is empty."""
    new = json.loads(json.dumps(new))

    def describe(name: str) -> str:
        if name.endswith("_digest"):
            return f"the {name.removesuffix('_digest').replace('_', ' ')} changed"
        return f"{name} was {old.get(name, 'unset')}, now {new.get(name, 'unset')}"

    return "; ".join(describe(name) for name in sorted(old.keys() | new.keys()) if old.get(name) != new.get(name))
