"""Sentence pairs as padded batches of ids, with a fresh draw for each (seed, epoch, example)."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute
import torch
import xxhash
from datasets import Dataset
from torch import Tensor

from ..data.cache import batches, cached, digest
from ..modeling.loss import IGNORED
from ..segmentation.ragged import Ragged
from ..segmentation.scheme import Side
from ..segmentation.seeds import mix
from ..segmentation.tokenization_bpeatt import BpeattTokenizer
from ..text.slots import segment_slotted
from .parts import TAGGED
from .tokenizer import Tokenizer, frame_of
from .variation import Variation

ID_LISTS = pa.list_(pa.int32())
_SIDES: tuple[Side, Side] = ("source", "target")
_TWIN_KEY = 1


class Batch(NamedTuple):
    """Which pairs, and how to segment them. A draw is a random segmentation."""

    rows: np.ndarray
    epoch: int | None  # None outside training, where the segmentation is deterministic.
    is_drawn: bool = True  # False makes it deterministic in training too.


class Examples(torch.utils.data.Dataset):
    """Indexed by `Batch`. `pairs` has the columns `source` and `target`, and may bring `labels` and tags.

    With `twins`, a training batch holds its pairs twice over: the same targets, and a second draw of the sources.
    A row holds its sentence `streams` times, in as many vocabularies, and a batch's size counts one of them.
    """

    def __init__(self, pairs: Dataset, tokenizer: Tokenizer, seed: int, twins: bool = False, streams: int = 1) -> None:
        if missing := [side for side in _SIDES if side not in pairs.column_names]:
            raise ValueError(f"the dataset has no {missing[0]} column of raw text; `load_corpus` makes such datasets")
        self.pairs, self.tokenizer, self.seed = pairs.with_format("arrow"), tokenizer, seed
        self.twins, self.streams, self.frame = twins, streams, frame_of(tokenizer)
        self.variation: Variation | None = None  # For training batches.
        self.fixed = _segment_once(pairs, tokenizer).with_format("arrow")
        # Without candidates, and with the frame.
        around = len(self.frame.before_source + self.frame.after_source), len(self.frame.before_target) + 1
        self.source_lengths, self.target_lengths = (
            pyarrow.compute.list_value_length(self.fixed.data[side]).to_numpy() + extra
            for side, extra in zip(_SIDES, around, strict=True)
        )

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, batch: Batch) -> dict[str, Tensor]:
        # A process whose share of a batch is empty still has to take part in the step.
        rows = batch.rows if len(batch.rows) else np.zeros(1, np.int64)
        seeds = mix(self.seed, batch.epoch, rows) if batch.epoch is not None and batch.is_drawn else None
        ids_of: Callable[[Side, np.ndarray | None], Ragged] = partial(self._ids, rows)
        origins = rows
        if self.variation and batch.epoch is not None:
            ids_of, seeds, origins = self._varied(rows, mix(self.seed, batch.epoch, rows), batch.is_drawn)
        sources, targets = (ids_of(side, seeds) for side in _SIDES)
        if self.twins and batch.epoch is not None:
            twins = sources if seeds is None else ids_of("source", mix(seeds, _TWIN_KEY))
            sources, targets = Ragged.stack([sources, twins]), Ragged.stack([targets, targets])
        if TAGGED in self.pairs.column_names:
            is_tagged = np.resize(self.pairs[origins][TAGGED].to_numpy(), len(sources))  # Twins repeat the rows.
            sources = Ragged.side_by_side(
                [Ragged.from_lengths(np.full(is_tagged.sum(), self.frame.unknown), is_tagged), sources]
            )
        input_ids = torch.from_numpy(self.frame.sources(sources).padded(self.frame.pad))
        labels = torch.from_numpy(self.frame.labels(targets).padded(IGNORED))
        if not len(batch.rows):
            labels.fill_(IGNORED)
        return {"input_ids": input_ids, "attention_mask": input_ids != self.frame.pad, "labels": labels}

    def sample(self, most: int, side: Side) -> Ragged:
        """One side's deterministic pieces, of at most `most` pairs, evenly spaced."""
        step = -(-len(self) // most)
        return from_arrow((self.fixed[:] if step == 1 else self.fixed[np.arange(0, len(self), step)])[side])

    def _varied(
        self, rows: np.ndarray, seeds: np.ndarray, is_drawn: bool
    ) -> tuple[Callable[[Side, np.ndarray | None], Ragged], np.ndarray | None, np.ndarray]:
        """What segments the changed pairs, the seeds for their draws, and their rows. A pair may have become two."""
        assert self.variation is not None
        texts = self.pairs[rows].to_pydict()
        originals = zip(texts["source"], texts["target"], seeds.tolist(), rows, strict=True)
        changed = [
            (*new, seed, row) for old, target, seed, row in originals for new in self.variation(old, target, seed)
        ]
        sources, targets, new_seeds, origins = zip(*changed, strict=True)

        def ids_of(side: Side, draws: np.ndarray | None) -> Ragged:
            if side == "source":
                return segment_slotted(cast(BpeattTokenizer, self.tokenizer), sources, draws).sentences
            return self.tokenizer.segment(targets, side, draws, [source.text for source in sources]).sentences

        return ids_of, np.array(new_seeds) if is_drawn else None, np.array(origins)

    def _ids(self, rows: np.ndarray, side: Side, seeds: np.ndarray | None) -> Ragged:
        scheme = self.tokenizer.scheme
        if side == "target" and "labels" in self.pairs.column_names:
            given = self.pairs[rows]["labels"]  # Null in the parts that bring none.
            has_labels = np.flatnonzero(given.is_valid().to_numpy())
            return from_arrow(self.fixed[rows][side]).replace(has_labels, from_arrow(given.drop_null()))
        if not scheme.has_candidates(side) and not (scheme.samples(side) and seeds is not None):
            return from_arrow(self.fixed[rows][side])
        texts = self.pairs[rows].to_pydict()
        return self.tokenizer.segment(texts[side], side, seeds, texts["source"]).sentences


def collate(
    collator: Callable[[list[dict[str, list[int]]]], Mapping[str, Tensor]] | None, batches: list[dict[str, Tensor]]
) -> Mapping[str, Tensor]:
    """The one batch as it is, or as a user's own collator makes it from the rows without their padding."""
    (batch,) = batches
    if collator is None:
        return batch
    sides = zip(batch["input_ids"], batch["attention_mask"], batch["labels"], strict=True)
    rows = [(ids[mask].tolist(), labels[labels != IGNORED].tolist()) for ids, mask, labels in sides]
    return collator(
        [{"input_ids": ids, "attention_mask": [1] * len(ids), "labels": labels or [IGNORED]} for ids, labels in rows]
    )


def _segment_once(pairs: Dataset, tokenizer: Tokenizer) -> Dataset:
    """Both sides' deterministic pieces, in the narrowest type that holds them."""
    plain = tokenizer.with_settings(num_candidates=0)
    ids = pa.list_(pa.uint16()) if len(tokenizer) <= 2**16 else ID_LISTS
    schema = pa.schema(dict.fromkeys(_SIDES, ids))

    def make() -> Iterator[pa.Table]:
        for table in batches(pairs, "Segmenting", rows=2000):
            texts = {side: table[side].to_pylist() for side in _SIDES}
            sides = [plain.segment(texts[side], side, sources=texts["source"]).sentences for side in _SIDES]
            yield pa.table([to_arrow(side).cast(ids) for side in sides], schema=schema)

    return cached(("ids", digest(pairs.select_columns(list(_SIDES))), tokenizer_digest(plain)), schema, make)


def tokenizer_digest(tokenizer: Tokenizer) -> str:
    parts: Sequence[bytes] = [
        *tokenizer.serialize().values(),
        repr((tokenizer.scheme, tokenizer.added_tokens_encoder)).encode(),
    ]
    return xxhash.xxh3_128_hexdigest(b"".join(parts))


def to_arrow(ids: Ragged) -> pa.Array:
    return pa.ListArray.from_arrays(ids.offsets.astype(np.int32), ids.values.astype(np.int32))


def from_arrow(column: pa.ChunkedArray) -> Ragged:
    lists = column.combine_chunks()
    return Ragged.from_lengths(lists.flatten().to_numpy().astype(np.int64), lists.value_lengths().to_numpy())
