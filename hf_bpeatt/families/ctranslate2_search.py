"""Searching with CTranslate2. Its tokens are named by their ids."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import ctranslate2
import numpy as np

from ..feeding.tokenizer import Frame
from ..segmentation.ragged import Ragged
from .search import RETRY_LENGTH, RETRY_NGRAM, Hypothesis, Search, length_batches

_BETWEEN_FEATURES = "\N{HALFWIDTH FORMS LIGHT VERTICAL}"
_CPU_SENTENCES, _SHORTLIST_SENTENCES, _GPU_SENTENCES = 32, 16, 256  # A batch's shortlist joins its sentences'.


def search_with(
    translator: ctranslate2.Translator,
    sentences: Sequence[Ragged],
    frame: Frame,
    limits: np.ndarray,
    search: Search,
    advance: Callable[[int], object],
    forbidden: list[list[int]],
    **options: object,
) -> list[list[Hypothesis]]:
    """`sentences` are framed, and have the rows of each source table.

    `forbidden` holds sequences of ids, and `options` are for `translate_batch`.
    """
    names = list(map(_BETWEEN_FEATURES.join, zip(*(map(str, rows.values.tolist()) for rows in sentences), strict=True)))
    tokens = [names[start:end] for start, end in pairwise(sentences[0].offsets.tolist())]
    prefix = list(map(str, frame.before_target))
    limits = (limits + len(prefix)).clip(max=frame.positions)
    on_cpu = translator.device == "cpu"
    size = _GPU_SENTENCES if not on_cpu else _SHORTLIST_SENTENCES if options.get("use_vmap") else _CPU_SENTENCES
    options = {"min_decoding_length": 0, **options}
    if search.is_retry:
        options |= {"min_decoding_length": RETRY_LENGTH + len(prefix), "no_repeat_ngram_size": RETRY_NGRAM}
        forbidden = [*forbidden, [frame.unknown]]

    def submit(rows: np.ndarray) -> list:
        return translator.translate_batch(
            [tokens[row] for row in rows],
            [prefix] * len(rows) if prefix else None,
            asynchronous=True,
            beam_size=search.beam,
            num_hypotheses=search.nbest,
            length_penalty=search.length_penalty,
            return_scores=search.with_scores,
            max_input_length=0,
            max_decoding_length=int(limits[rows].max()),
            suppress_sequences=[list(map(str, sequence)) for sequence in forbidden],
            **options,
        )

    pending: list[tuple[int, ctranslate2.AsyncTranslationResult]] = []
    for rows in length_batches(limits, min(size, -(-len(limits) // translator.num_translators))):
        pending += zip(rows, submit(rows), strict=True)  # Waits while the workers' queue is full.
        advance(len(rows))
    results: list[list[Hypothesis]] = [[] for _ in limits]
    for row, future in pending:
        found = future.result()
        for names, score in zip(found.hypotheses, found.scores or [None] * search.nbest, strict=True):
            results[row].append(Hypothesis(list(map(int, names[len(prefix) : limits[row] - 1])), score))
    return results
