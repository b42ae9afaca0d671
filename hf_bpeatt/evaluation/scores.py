"""BLEU, chrF and chrF++ by sacrebleu, with their signatures."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import batched
from typing import Any, TypedDict, cast

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from ..languages import bleu_tokenizer
from ..segmentation.ragged import Ragged
from ..segmentation.scheme import Scheme
from . import ngrams

METRICS = {"bleu": "BLEU", "chrf": "chrF", "chrf++": "chrF++"}
TextScores = TypedDict(
    "TextScores",
    {
        "bleu": float,
        "chrf": float,
        "chrf++": float,
        "bleu_signature": str,
        "chrf_signature": str,
        "chrf++_signature": str,
    },
)
# For each metric, [line, count]. `Scorer.score_of` turns any sum of rows into a score.
Counts = dict[str, np.ndarray]


def in_words(scores: Mapping) -> str:
    return ", ".join(f"{label} {scores[metric]:.2f}" for metric, label in METRICS.items() if metric in scores)


def normalized(lines: Sequence[str]) -> list[str]:
    """To sacrebleu a decomposed accent makes another word."""
    return [unicodedata.normalize("NFC", line).rstrip() for line in lines]


class Scorer:
    """Scores outputs against `references`: one list of lines for each reference translation."""

    def __init__(
        self,
        references: Sequence[Sequence[str]],
        language: str | None = None,
        tokenize: str | None = None,
        lowercase: bool = False,
    ) -> None:
        lengths = {len(reference) for reference in references}
        if len(lengths) != 1 or 0 in lengths:
            raise ValueError(f"the references must have equally many lines, and some, but have {sorted(lengths)}")
        self.references = [normalized(reference) for reference in references]
        if tokenize is not None and tokenize not in BLEU.TOKENIZERS:
            raise ValueError(f"BLEU's tokenizer must be one of {', '.join(BLEU.TOKENIZERS)}, not {tokenize!r}")
        first = [reference[:1] for reference in self.references]  # From them a signature learns their number.
        try:
            bleu = BLEU(lowercase, True, tokenize or bleu_tokenizer(language), references=first)
        except RuntimeError as error:  # It says which of its extras to install.
            raise ImportError(str(error)) from None
        chrf, with_words = (CHRF(word_order=order, lowercase=lowercase, references=first) for order in (0, 2))
        self.metrics: dict[str, Any] = {"bleu": bleu, "chrf": chrf, "chrf++": with_words}

    @classmethod
    def for_model(
        cls, references: Sequence[Sequence[str]], language: str | None, scheme: Scheme, tokenize: str | None = None
    ) -> "Scorer":
        """With the BLEU tokenizer and the case that suit the text that a model writes."""
        return cls(references, language, tokenize or ("none" if scheme.pretokenized else None), scheme.lowercase)

    def count(self, outputs: Sequence[Sequence[str]]) -> list[Counts]:
        for lines in outputs:
            if len(lines) != len(self.references[0]):
                raise ValueError(f"got {len(lines)} translations for {len(self.references[0])} references")
        return self.count_rows(zip(*self.references, *outputs, strict=True))

    def count_rows(self, rows: Iterable[Sequence[str]]) -> list[Counts]:
        """A row has a line of each reference, and then of each output. Only the counts stay in memory."""
        rows, blocks, references = iter(rows), [], len(self.references)
        for block in batched(rows, ngrams.MOST_LINES):
            texts = list(map(normalized, zip(*block, strict=True)))
            count = self._count_with_one_reference if references == 1 else self._count_with_several
            blocks.append({name: table.astype(np.int32) for name, table in count(texts).items()})
        tables = {name: np.concatenate([block[name] for block in blocks], axis=1) for name in METRICS}
        return [dict(zip(tables, own, strict=True)) for own in zip(*tables.values(), strict=True)]

    def _count_with_several(self, texts: list[list[str]]) -> Counts:
        references, outputs = texts[: len(self.references)], texts[len(self.references) :]
        return {
            name: np.array([metric._extract_corpus_statistics(lines, references) for lines in outputs])
            for name, metric in self.metrics.items()
        }

    def _count_with_one_reference(self, texts: list[list[str]]) -> Counts:
        bleu, chrf = self.metrics["bleu"], self.metrics["chrf++"]
        texts = [list(map(str.lower, lines)) for lines in texts] if bleu.lowercase else texts

        def tokens(line: str) -> list[str]:
            if bleu.tokenizer_signature != "13a":
                return bleu.tokenizer(line).split()
            # It treats each word alone, and leaves letters as they are.
            return " ".join([word if word.isalpha() else bleu.tokenizer(word) for word in line.split()]).split()

        def overlaps(symbols: Callable[[list[str]], Ragged], longest: int) -> np.ndarray:
            reference, *outputs = map(symbols, texts)
            return ngrams.overlaps(reference, outputs, longest)

        of_bleu = overlaps(lambda lines: ngrams.words(list(map(tokens, lines))), bleu.max_ngram_order)
        of_words = overlaps(lambda lines: ngrams.words(list(map(chrf._remove_punctuation, lines))), chrf.word_order)
        of_chrf = np.concatenate([overlaps(ngrams.characters, chrf.char_order), of_words], axis=2)
        of_chrf[..., 0] *= of_chrf[..., 1] > 0  # An order that the reference lacks does not count.
        flat = of_chrf.reshape(*of_chrf.shape[:2], -1)
        return {
            "bleu": np.concatenate([of_bleu[:, :, 0, :2], of_bleu[..., 2], of_bleu[..., 0]], axis=2),
            "chrf": flat[..., : 3 * chrf.char_order],
            "chrf++": flat,
        }

    def score_of(self, counts: np.ndarray, metric: str = "bleu") -> float:
        return self.metrics[metric]._compute_score_from_stats(counts.tolist()).score

    def scores(self, counts: Counts) -> TextScores:
        scores = {name: self.score_of(counts[name].sum(0), name) for name in METRICS}
        signatures = {f"{name}_signature": metric.get_signature().format() for name, metric in self.metrics.items()}
        return cast(TextScores, scores | signatures)

    def __call__(self, hypotheses: Sequence[str]) -> TextScores:
        return self.scores(self.count([hypotheses])[0])
