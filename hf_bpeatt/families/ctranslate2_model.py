"""Loading a model into CTranslate2, whose tokens are named by their ids.

It takes no source embeddings as input. But a fused vector depends on its word alone, so each can be a row of the
source table. A model whose table changes is written once; only those bytes are replaced before each load.
"""

import mmap
import os
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

import ctranslate2
import numpy as np
import torch
from ctranslate2.specs import TransformerSpec

from ..feeding.tokenizer import Frame
from ..files import writing

_FEWEST_ROWS = 256


class Loader:
    """`spec_for` describes the model, given its source tables. Those of several features add up."""

    def __init__(
        self, spec_for: Callable[[list[np.ndarray]], TransformerSpec], frame: Frame, device: torch.device, int8: bool
    ) -> None:
        self.spec_for, self.frame, self.device, self.int8 = spec_for, frame, device, int8
        self._folder, self._lock = tempfile.TemporaryDirectory(), threading.Lock()
        self._rows = self._table_offset = 0

    def load(self, tables: list[np.ndarray]) -> ctranslate2.Translator:
        with tempfile.TemporaryDirectory() as folder:
            self._write(tables, folder)
            return self._open(folder)

    def load_again(self, table: np.ndarray, vocabulary_map: str | None = None) -> ctranslate2.Translator:
        """For one table after another."""
        path, rows = Path(self._folder.name, "model.bin"), max(_FEWEST_ROWS, len(table))
        with self._lock:
            if not rows <= self._rows <= 4 * rows:
                room, mark = np.zeros((2 * rows, table.shape[1]), np.float32), os.urandom(16)
                room.reshape(-1).view(np.uint8)[: len(mark)] = list(mark)
                for old in path.parent.iterdir():  # The names of the vocabulary files depend on their sizes.
                    old.unlink()
                self._write([room], self._folder.name)
                with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                    self._rows, self._table_offset = len(room), content.find(mark)
            with path.open("r+b") as saved:
                saved.seek(self._table_offset)
                saved.write(table.astype(np.float32).tobytes())
            if vocabulary_map is not None:
                path.with_name("vmap.txt").write_text(vocabulary_map)
            return self._open(self._folder.name)

    def _write(self, tables: list[np.ndarray], folder: str) -> None:
        spec = self.spec_for(tables)
        for table in tables:
            spec.register_source_vocabulary(list(map(str, range(len(table)))))
        spec.register_target_vocabulary(list(map(str, range(len(spec.decoder.projection.weight)))))
        spec.config.unk_token = spec.config.bos_token = str(self.frame.end)  # It would add any that a table lacks.
        spec.config.decoder_start_token, spec.config.eos_token = str(self.frame.start), str(self.frame.end)
        spec.validate()
        with writing(folder):
            spec.save(folder)

    def _open(self, folder: str) -> ctranslate2.Translator:
        return ctranslate2.Translator(
            folder,
            self.device.type,
            device_index=self.device.index or 0,
            compute_type="int8" if self.int8 else "float32",
            # One batch on each core is faster than all cores on one batch.
            inter_threads=torch.get_num_threads() if self.device.type == "cpu" else 1,
            intra_threads=1,
        )
