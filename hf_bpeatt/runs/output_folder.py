"""A run's output folder: what may be overwritten, what can be resumed, and how the finished model moves in."""

import json
import shutil
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import cast

from datasets import Dataset

from ..config.plan import Settings
from ..config.settings import all_settings
from ..data.cache import batches, written
from ..feeding.tokenizer import Tokenizer
from ..files import open_output, staged
from ..publishing.contents import (
    ADAPTER_FILES,
    CARD,
    CODE_FILES,
    MODEL_FILES,
    STOCK_TOKENIZER_FILES,
    TOKENIZER_FILES,
    saved_files,
    stock_tokenizer_files,
)
from ..publishing.record import RECORD, Record, SyntheticSummary
from ..storage import check_intact, read_json
from ..training.checkpoints import complete_checkpoints
from .ledger import Ledger

RETRAIN = "restore it, or pass --overwrite to train again"
_TENSORBOARD_LOGS = "runs"
_SAVING = "saving"  # In the checkpoints, from the moment that the model starts to move in.
_PREPARED = "prepared"  # Likewise, once the tokenizer and any synthetic pairs are there.
_SAVED_NAMES = {RECORD, *TOKENIZER_FILES, *MODEL_FILES, *ADAPTER_FILES, *CODE_FILES}


def translations_file(split: str) -> str:
    return f"translations/{Path(split).name}.txt"


class OutputFolder:
    """An attempt at a run keeps all its state in `checkpoints/` until its model is saved and scored.

    `run.json` marks a saved model. `checkpoints/run.json` says which attempt the checkpoints belong to.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.checkpoints = self.path / "checkpoints"
        self.tokenizer = self.checkpoints / "tokenizer"
        self.ledger = Ledger(self.path)

    def record(self) -> Record | None:
        """That of the saved model. Another program's `run.json` is none."""
        record = read_json(self.path / RECORD, RETRAIN) if (self.path / RECORD).exists() else {}
        return cast(Record, record) if "identity" in record else None

    def attempt(self) -> dict:
        """What `start` noted, or nothing if no attempt is under way."""
        return read_json(self.checkpoints / RECORD, RETRAIN) if (self.checkpoints / RECORD).exists() else {}

    def is_from_this_attempt(self, record: Record) -> bool:
        return bool(attempt := self.attempt()) and record.get("attempt") == attempt.get("attempt", "")

    def adopt_released_run(self) -> None:
        """Format 3 kept no ledger. Its record names the translations."""
        with suppress(ValueError):
            if (record := self.record()) and "attempt" not in record and not self.ledger.path.exists():
                self.ledger.adopt([*map(translations_file, record["scores"]), CARD], written_with=RECORD)

    def protect(self, overwrite: bool, tokenizer_files: Collection[str] = ()) -> None:
        """Refuse to replace a model unless `overwrite`, and the user's own files in any case."""
        is_under_way = (self.checkpoints / RECORD).exists()
        if any(self.checkpoints.glob("[!.]*")) and not is_under_way:
            raise ValueError(f"{self.checkpoints} holds another program's files; choose another --output-dir")
        found = {path.name for path in self.path.glob("*")} & {*_SAVED_NAMES, *tokenizer_files}
        if strays := found - self._own_files():
            raise ValueError(
                f"saving would replace {self.path / min(strays)}; move it away, or choose another --output-dir"
            )
        if found and not overwrite and not (self.checkpoints / _SAVING).exists():
            raise ValueError(
                f"{self.path} already holds a model or tokenizer; choose another --output-dir, or pass --overwrite"
            )

    def _own_files(self) -> set[str]:
        """Those that are part of a model or tokenizer here, rather than the user's files of the same names."""
        if (self.checkpoints / _SAVING).exists():
            return _SAVED_NAMES | STOCK_TOKENIZER_FILES
        if self.ledger.path.exists():
            return _SAVED_NAMES | stock_tokenizer_files(self.path)
        if not (self.path / "tokenizer_config.json").exists():
            return set()
        names = {path.name for path in saved_files(self.path)}
        return names | {RECORD} if any(self.path.glob("*model*.safetensors")) else names - MODEL_FILES

    def can_resume(self, identity: Settings, overwrite: bool) -> bool:
        """Whether an unfinished run with this identity is here. Refuses to lose another one unless `overwrite`."""
        has_trained = complete_checkpoints(self.checkpoints)
        if not ((has_trained or (self.checkpoints / _PREPARED).exists()) and (self.checkpoints / RECORD).exists()):
            return False
        with suppress(*[ValueError] * (overwrite or not has_trained)):
            if changes := differences(self.attempt()["identity"], identity):
                raise ValueError(
                    f"{self.path} holds an unfinished run with other settings ({changes}); "
                    "rerun its command to resume it, or pass --overwrite"
                )
            check_intact([self.tokenizer / "tokenizer_config.json"], RETRAIN)
            return True
        return False

    def start(
        self,
        identity: Settings,
        tokenizer: Tokenizer,
        tokenizer_seconds: float,
        synthetic: Mapping[str, tuple[Dataset, SyntheticSummary]],
    ) -> None:
        self.remove_checkpoints()
        attempt = {"attempt": uuid.uuid4().hex, "identity": identity, "tokenizer_seconds": tokenizer_seconds}
        attempt["synthetic"] = {way: summary for way, (_, summary) in synthetic.items()}
        with open_output(self.checkpoints / RECORD) as file:
            json.dump(attempt, file)
        with staged(self.tokenizer) as draft:
            tokenizer.save_pretrained(draft)
        for way, (pairs, _) in synthetic.items():  # Other machines, and a resumed run, may not have this one's cache.
            written(self.checkpoints / f"{way}.arrow", pairs.data.schema, batches(pairs, "Saving the synthetic pairs"))
        (self.checkpoints / _PREPARED).touch()

    def synthetic(self) -> dict[str, Dataset]:
        """The pairs that `start` was given."""
        paths = {way: self.checkpoints / f"{way}.arrow" for way in self.attempt().get("synthetic", {})}
        check_intact(paths.values(), RETRAIN)
        return {way: Dataset.from_file(str(path)) for way, path in paths.items()}

    @contextmanager
    def replacing_model(self) -> Iterator[Path]:
        """A folder to save into. Its files replace an earlier model's only once all are written."""
        with staged(self.path) as draft:
            draft.mkdir()
            yield draft
            for weights in draft.glob("*.safetensors"):
                shutil.copymode(draft / "tokenizer_config.json", weights)  # safetensors lets only its owner read.
            if self.checkpoints.exists():
                (self.checkpoints / _SAVING).touch()
            # The record goes first and comes last, so that it never vouches for a mixture of two models.
            (self.path / RECORD).unlink(missing_ok=True)
            self.ledger.clear()
            with suppress(ValueError):  # A damaged configuration names no code.
                for path in saved_files(self.path):
                    path.unlink()
            for name in _SAVED_NAMES:
                (self.path / name).unlink(missing_ok=True)

    def save_record(self, record: Record) -> None:
        with open_output(self.path / RECORD) as file:
            json.dump(record, file, indent=1, ensure_ascii=False)

    def remove_checkpoints(self) -> None:
        if (self.checkpoints / _TENSORBOARD_LOGS).exists():
            shutil.copytree(self.checkpoints / _TENSORBOARD_LOGS, self.path / _TENSORBOARD_LOGS, dirs_exist_ok=True)
        (self.checkpoints / _PREPARED).unlink(missing_ok=True)
        for checkpoint in complete_checkpoints(self.checkpoints).values():
            checkpoint.rename(checkpoint.with_name(f"removed-{checkpoint.name}"))  # No half of one may look whole.
        for leftover in [*self.checkpoints.glob("*/"), self.checkpoints, *self.path.glob(".partial-*")]:
            shutil.rmtree(leftover, ignore_errors=True)


def differences(old: Settings, new: Settings) -> str:
    """Names what changed between two runs' identities, or is empty."""
    new = json.loads(json.dumps(new))

    def differs(name: str) -> bool:
        """A setting that is off, and is off by default, is the same as one that is not named."""
        is_off_by_default = name in all_settings() and not all_settings()[name].default
        return old.get(name) != new.get(name) and bool(old.get(name) or new.get(name) or not is_off_by_default)

    def describe(name: str) -> str:
        if name.endswith("_digest"):
            return f"the {name.removesuffix('_digest').replace('_', ' ')} changed"
        return f"{name} was {old.get(name, 'unset')}, now {new.get(name, 'unset')}"

    return "; ".join(describe(name) for name in sorted(old.keys() | new.keys()) if differs(name))
