"""What an engine is asked and what it answers, and the engine that calls `generate`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from transformers import LogitsProcessor, LogitsProcessorList, PreTrainedModel, SuppressTokensLogitsProcessor

from ..feeding.tokenizer import Frame
from ..segmentation.ragged import Ragged
from ..segmentation.splitter import Segmentation

_CPU_BEAMS_PER_BATCH, _GPU_BEAMS_PER_BATCH = 256, 2048
_ORDINARY_LIMIT = 100
RETRY_NGRAM, RETRY_LENGTH = 3, 2


class Hypothesis(NamedTuple):
    ids: list[int]
    score: float | None  # The log-probability, divided by length ** length_penalty.


@dataclass(frozen=True)
class Search:
    beam: int
    length_penalty: float
    nbest: int = 1
    with_scores: bool = False
    with_slots: bool = False
    is_retry: bool = False  # Write at least two pieces, no three in a row twice, and no <unk>.


def length_limits(source_lengths: np.ndarray, length_ratio: float) -> np.ndarray:
    """Far more than a translation needs. It stops a model that loops, at the same point in any batch."""
    return np.ceil(2 * max(length_ratio, 1) * source_lengths).astype(np.int64) + 16


def length_batches(limits: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Rows of like length, the longest first: `size` at a time, or fewer if they are long."""
    rows = np.argsort(-limits, kind="stable")
    while len(rows):
        batch, rows = np.split(rows, [max(1, int(size * min(1, _ORDINARY_LIMIT / limits[rows[0]])))])
        yield batch


class Engine(Protocol):
    def search(
        self, sources: Segmentation, limits: np.ndarray, search: Search, advance: Callable[[int], object]
    ) -> list[list[Hypothesis]]:
        """The best hypotheses for each source, none longer than its limit. `advance` is told of finished sources."""


class TorchEngine:
    def __init__(
        self,
        model: PreTrainedModel,
        frame: Frame,
        max_length: int | None = None,
        max_new_tokens: int | None = None,
        **options: object,
    ) -> None:
        """The keywords are `generate`'s."""
        self.model, self.frame, self.options = model, frame, options
        self.most_pieces = max_new_tokens or (max_length or 2**31) - 1  # max_length counts the start token.

    def search(
        self, sources: Segmentation, limits: np.ndarray, search: Search, advance: Callable[[int], object]
    ) -> list[list[Hypothesis]]:
        frame = self.frame
        ids = frame.sources(sources.sentences)
        limits = (limits + len(frame.before_target)).clip(max=min(self.most_pieces, frame.positions))
        results: list[list[Hypothesis]] = [[] for _ in limits]
        beams = _CPU_BEAMS_PER_BATCH if self.model.device.type == "cpu" else _GPU_BEAMS_PER_BATCH
        if search.with_scores:
            beams //= 4  # `generate` then keeps every step's distribution.
        for rows in length_batches(limits, beams // search.beam):
            for row, hypotheses in zip(rows, self._in_memory(ids.take(rows), limits[rows], search), strict=True):
                results[row] = hypotheses
            advance(len(rows))
        return results

    def _in_memory(self, ids: Ragged, limits: np.ndarray, search: Search) -> list[list[Hypothesis]]:
        """A batch that does not fit the device is searched in halves."""
        try:
            return self._generate(ids, limits, search)
        except torch.OutOfMemoryError:
            if len(limits) == 1:
                raise MemoryError("one sentence does not fit the device's memory; try --device cpu") from None
        halves = np.array_split(np.arange(len(limits)), 2)
        return [found for rows in halves for found in self._in_memory(ids.take(rows), limits[rows], search)]

    @torch.inference_mode()
    def _generate(self, ids: Ragged, limits: np.ndarray, search: Search) -> list[list[Hypothesis]]:
        frame, forced = self.frame, len(self.frame.before_target)
        input_ids = torch.from_numpy(ids.padded(frame.pad)).to(self.model.device)
        uses_beams = search.beam > 1
        retrying = (
            {"no_repeat_ngram_size": RETRY_NGRAM, "min_new_tokens": RETRY_LENGTH + forced} if search.is_retry else {}
        )
        slots = {"with_slots": True} if search.with_slots else {}
        rules = [_EndAtLimit(limits.repeat(search.beam), frame.end, input_ids.device)]
        rules += [SuppressTokensLogitsProcessor([frame.unknown], input_ids.device)] if search.is_retry else []
        output = self.model.generate(
            input_ids=input_ids,
            attention_mask=input_ids != frame.pad,
            decoder_start_token_id=frame.start,
            forced_bos_token_id=frame.before_target[0] if forced else None,
            max_length=int(limits.max()) + 1,
            logits_processor=LogitsProcessorList(rules),
            use_cache=True,
            num_beams=search.beam,
            num_return_sequences=search.nbest,
            length_penalty=search.length_penalty if uses_beams else 1.0,
            return_dict_in_generate=True,
            output_scores=search.with_scores and uses_beams,
            output_logits=search.with_scores and not uses_beams,
            **{"do_sample": False, "early_stopping": uses_beams} | retrying | slots | self.options,
        )
        written = output.sequences[:, 1 + forced :].tolist()
        sequences = [row[: row.index(frame.end)] if frame.end in row else row for row in written]
        if not search.with_scores:
            scores = [None] * len(sequences)
        elif uses_beams:
            scores = output.sequences_scores.tolist()
        else:
            steps = self.model.compute_transition_scores(
                output.sequences, output.logits, normalize_logits=True
            ).tolist()
            scores = [
                sum(row[forced : forced + len(ids) + 1]) / (len(ids) + 1) ** search.length_penalty
                for row, ids in zip(steps, sequences, strict=True)
            ]
        hypotheses = list(map(Hypothesis, sequences, scores))
        return [hypotheses[start : start + search.nbest] for start in range(0, len(hypotheses), search.nbest)]


class _EndAtLimit(LogitsProcessor):
    def __init__(self, limits: np.ndarray, end: int, device: torch.device) -> None:
        self.limits, self.first_limit, self.end = torch.from_numpy(limits).to(device), limits.min(), end

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if input_ids.shape[1] < self.first_limit:
            return scores
        ended = scores.masked_fill((self.limits <= input_ids.shape[1])[:, None], -torch.inf)
        ended[:, self.end] = scores[:, self.end]
        return ended
