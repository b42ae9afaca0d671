"""Sentences in, sentences out: what is hidden from the model, cut for it, and mended after it."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, pairwise
from typing import NamedTuple, cast

import numpy as np
from transformers import PreTrainedConfig

from ..families.search import Engine, Hypothesis, Search, length_limits
from ..feeding.tokenizer import Tokenizer, frame_of
from ..segmentation.splitter import Segmentation
from ..segmentation.tokenization_bpeatt import BpeattTokenizer
from ..text.lexicon import Lexicon
from ..text.literals import IS_LETTER
from ..text.slots import Slotted, segment_slotted
from .masking import Masked, Masker
from .repair import filled, without_loops
from .stand_ins import StandIns, keeps_literals, with_slots, with_stand_ins

LINE_BREAKS = re.compile("[\n\v\f\r\x1c-\x1e\x85\u2028\u2029]+")  # A model can spell any of them in bytes.


class Translation(NamedTuple):
    text: str
    score: float


class SentenceTranslator:
    def __init__(
        self,
        engine: Engine,
        tokenizer: Tokenizer,
        config: PreTrainedConfig,
        masker: Masker | StandIns | None,
        lexicon: Lexicon | None,
    ) -> None:
        self.engine, self.tokenizer, self.config = engine, tokenizer, config
        self.masker, self._lexicon = masker, lexicon
        # Measures a sentence as the encoder sees it.
        self._plain = tokenizer.with_settings(num_candidates=0) if tokenizer.scheme.num_candidates else tokenizer

    def translate(
        self, sentences: list[str], search: Search, advance: Callable[[int], object]
    ) -> dict[str, list[list[Translation]]]:
        """For each sentence and rank, the finished translations of its parts."""
        if not isinstance(masker := self.masker, StandIns):
            return self._translate(sentences, masker, search, advance)
        found = self._translate([each for each in sentences if not masker.are_needed(each)], None, search, advance)
        kept = {each for each, ranks in found.items() if keeps_literals(each, " ".join(p.text for p in ranks[0]))}
        return found | self._translate([each for each in sentences if each not in kept], masker, search, int)

    def _translate(
        self, sentences: list[str], masker: Masker | StandIns | None, search: Search, advance: Callable[[int], object]
    ) -> dict[str, list[list[Translation]]]:
        parts = self._parts_of(list(map(masker or Masked, sentences)))
        wanted = [part for part in dict.fromkeys(chain.from_iterable(parts)) if IS_LETTER.search(part.text)]
        outputs = dict(zip(wanted, self._run_model(wanted, search, advance), strict=True))

        def finished(part: Masked, rank: int) -> Translation:
            text, score = outputs[part][rank] if part in outputs else (part.numbered().text, math.nan)
            return Translation(filled(text, part) if masker else text, score)

        return {
            sentence: [[finished(part, rank) for part in own] for rank in range(search.nbest)]
            for sentence, own in zip(sentences, parts, strict=True)
        }

    def _parts_of(self, masked: list[Masked], slack: int = 1) -> list[list[Masked]]:
        """What the model is to read of each sentence: one part, unless it is longer than any in training."""
        counts = self._count_pieces([each.text for each in masked])
        longest = slack * self.config.longest_source
        parts = [list(each.in_parts(math.ceil(count / longest))) for each, count in zip(masked, counts, strict=True)]
        # The cuts go by characters, so a stretch in another script can leave one part far too long.
        return [list(chain.from_iterable(self._parts_of(own, slack=2))) if len(own) > 1 else own for own in parts]

    def _run_model(
        self, parts: list[Masked], search: Search, advance: Callable[[int], object]
    ) -> list[list[Translation]]:
        """Its answers, with their slots. One that loops, is empty or has an <unk> gets a second try."""
        if not parts:
            return []
        sources, uses_stand_ins = [part.numbered() for part in parts], isinstance(self.masker, StandIns)
        if uses_stand_ins:
            sources = [Slotted(with_stand_ins(source.text)) for source in sources]
        limits = length_limits(np.array(self._count_pieces([each.text for each in sources])), self.config.length_ratio)
        search, unknown = replace(search, with_slots=isinstance(self.masker, Masker)), frame_of(self.tokenizer).unknown

        def run(rows: list[int], search: Search, advance: Callable[[int], object]) -> list[list[Hypothesis]]:
            return self.engine.search(self._segment([sources[row] for row in rows]), limits[rows], search, advance)

        def mended(hypothesis: Hypothesis, source: str) -> tuple[Translation, bool]:
            text = self.tokenizer.decode(hypothesis.ids, skip_special_tokens=True).strip()
            text = LINE_BREAKS.sub(" ", text)
            may_loop = len(set(pairwise(hypothesis.ids))) < len(hypothesis.ids) - 1
            sound = (without_loops(text, source) if may_loop else text) if any(map(str.isalnum, text)) else source
            return Translation(sound, hypothesis.score or 0.0), sound == text and unknown not in hypothesis.ids

        found = run(list(range(len(parts))), search, advance)
        results = [
            [mended(each, source.text) for each in ranked] for ranked, source in zip(found, sources, strict=True)
        ]
        if faulty := [row for row, ranked in enumerate(results) if not ranked[0][1]]:
            for row, (best,) in zip(
                faulty, run(faulty, replace(search, beam=1, nbest=1, is_retry=True), int), strict=True
            ):
                results[row][0] = mended(best, sources[row].text)
        return [
            [
                each._replace(text=with_slots(each.text)) if uses_stand_ins and part.fillings else each
                for each, _ in ranked
            ]
            for part, ranked in zip(parts, results, strict=True)
        ]

    def _segment(self, sources: list[Slotted]) -> Segmentation:
        if self._lexicon:
            return segment_slotted(cast(BpeattTokenizer, self.tokenizer), sources)
        return self.tokenizer.segment([source.text for source in sources])

    def _count_pieces(self, sentences: list[str]) -> list[int]:
        return self._plain.segment(sentences).sentences.lengths.tolist()
