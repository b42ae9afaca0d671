"""Lines in, lines out: the one path behind the command line, the pipeline and validation."""

import copy
import math
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from transformers import PreTrainedConfig, PreTrainedModel

from ..documents.formats import TEXT, format_of, refuse_conversion, translate_document
from ..documents.segments import Job
from ..families.engines import open_engine
from ..families.loading import load_any_tokenizer, load_model
from ..families.registry import family_of
from ..families.search import Engine, Search
from ..feeding.tokenizer import Tokenizer
from ..files import check_line_lengths, open_output_bytes, read_lines, refuse_same_file
from ..languages import sentence_separator
from ..progress import in_proportion, progress_bar
from ..text.glossary import Glossary
from ..text.lexicon import lexicon_of
from ..text.literals import has_words
from .masking import Masker
from .sentence_translator import LINE_BREAKS, SentenceTranslator, Translation
from .sentences import split_sentences
from .stand_ins import StandIns

Terms = str | Path | Mapping[str, str | None] | Glossary


class Translator:
    """Translates lines of raw text, in batches of like length.

    Args:
        model: One of ours or a pretrained one, in evaluation mode. `Translator.load` opens one with its tokenizer.
        tokenizer: The model's tokenizer.
        beam: Hypotheses kept in search; by default the model's own number.
        length_penalty: Higher prefers longer translations; by default the model's own.
        engine: What searches; by default the model's `generate`.
        glossary: A file of terms, or a dict from each term to its translation, or to None to keep it.
        src: The source language, for a pretrained model that knows several.
        tgt: Likewise the target language.

    Example:
        ```python
        Translator.load("model").translate(["A dog runs."])  # ["Ein Hund rennt."]
        ```
    """

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: Any,
        beam: int | None = None,
        length_penalty: float | None = None,
        engine: Engine | None = None,
        glossary: Terms | None = None,
        src: str | None = None,
        tgt: str | None = None,
    ) -> None:
        family, self.config = family_of(model.config), copy.copy(model.config)
        self.tokenizer: Tokenizer = (tokenizer := family.paired(self.config, tokenizer, src, tgt))
        saved = model.generation_config
        self.beam = (saved.num_beams or 1) if beam is None else beam
        self.length_penalty = next(value for value in (length_penalty, saved.length_penalty, 1.0) if value is not None)
        if self.beam < 1:
            raise ValueError(f"the beam must be at least 1, not {self.beam}")
        self.engine = engine or family.torch_engine(model, tokenizer)
        self._glossary = None if glossary is None else as_glossary(glossary, self.config)
        self._lexicon = None if family.is_pretrained else lexicon_of(tokenizer.vocabulary)
        self.masker: Masker | StandIns | None = None
        if family.is_pretrained:
            self.masker = StandIns(tokenizer.pieces.can_spell, self._glossary)
        elif self._lexicon and tokenizer.scheme.copy_slots and self.config.slot_token_ids:
            self.masker = Masker(tokenizer.vocabulary, self._lexicon, self._glossary)
        elif glossary is not None:
            raise ValueError("a glossary needs a model that was trained with copy_slots, as the default method is")
        self._sentence_translator = SentenceTranslator(self.engine, tokenizer, self.config, self.masker, self._lexicon)

    @classmethod
    def load(
        cls,
        name: str | Path,
        beam: int | None = None,
        length_penalty: float | None = None,
        device: str | None = None,
        engine: str | None = None,
        int8: bool = False,
        shortlist: bool = False,
        glossary: Terms | None = None,
        encoding: str = "utf-8",
        src: str | None = None,
        tgt: str | None = None,
        **tokenizer_settings: object,
    ) -> "Translator":
        """Open a saved model.

        Args:
            name: A folder or a Hub id: one of our models, or Marian, M2M100, NLLB, mBART or T5.
            beam: Hypotheses kept in search; by default the model's own number.
            length_penalty: Higher prefers longer translations; by default the model's own.
            device: Such as "cpu" or "cuda:1"; by default the GPU if there is one.
            engine: "ctranslate2" or "torch"; by default the first, if it can run the model on that device.
            int8: With CTranslate2, use 8-bit weights. It is faster, and can change words.
            shortlist: With CTranslate2, score only likely pieces. Likewise.
            glossary: A file of terms, or a dict from each term to its translation, or to None to keep it.
            encoding: Of a glossary file that is not UTF-8.
            src: The source language, for a pretrained model that knows several.
            tgt: Likewise the target language.
            **tokenizer_settings: Changes to the segmentation, such as `num_candidates=0`.

        Returns:
            A translator that is ready for use.
        """
        model, tokenizer = load_model(name, device), load_any_tokenizer(name, **tokenizer_settings)
        tokenizer = family_of(model.config).paired(model.config, tokenizer, src, tgt)
        glossary = None if glossary is None else as_glossary(glossary, model.config, encoding=encoding)
        searcher = open_engine(model, tokenizer, engine, int8, shortlist, any_device=device is None)
        return cls(model, tokenizer, beam, length_penalty, searcher, glossary)

    def translate(self, lines: Iterable[str], advance: Callable[[int], object] = int) -> list[str]:
        """Translate each line.

        Args:
            lines: Sentences or paragraphs. One with no words comes back as it is.
            advance: Is called with the number of lines' worth of work just finished, for a progress bar.

        Returns:
            Exactly one line for each line.
        """
        return [best.text for (best,) in self._search(lines, Search(self.beam, self.length_penalty), advance)]

    def nbest(self, lines: Iterable[str], n: int, advance: Callable[[int], object] = int) -> list[list[Translation]]:
        """Find several translations of each line.

        Args:
            lines: As for `translate`.
            n: How many for each line. The beam widens to this if it must.
            advance: As for `translate`.

        Returns:
            For each line, `n` pairs of text and score, best first.
        """
        if n < 1:
            raise ValueError(f"an n-best list has at least 1 entry, not {n}")
        return self._search(lines, Search(max(self.beam, n), self.length_penalty, n, with_scores=True), advance)

    def translate_file(
        self,
        path: str | Path,
        output: str | Path | None,
        format: str | None = None,
        column: str | None = None,
        encoding: str = "utf-8",
    ) -> None:
        """Translate a document so that only its text changes.

        Args:
            path: Subtitles, PO, XLIFF, HTML, Markdown, a table, or plain text.
            output: The file to write, which appears only when it is complete; or None for standard output.
            format: Such as "srt", if the name of the file does not say.
            column: Of a table: its header, or its number from 1 if there is no header.
            encoding: Of a file that is not UTF-8 and declares none.

        Example:
            ```python
            translator.translate_file("film.en.srt", "film.de.srt")
            ```
        """
        name, languages = format_of(path, format, column), (self.config.source_language, self.config.target_language)
        refuse_same_file(path, output)
        refuse_conversion(name, output)
        with progress_bar("Translating", unit=" lines") as bar:
            translate = partial(self.translate, advance=bar.update)
            if name == TEXT:
                content = "".join(line + "\n" for line in translate(list(read_lines(path, encoding)))).encode()
            else:
                job = Job(Path(path), translate, languages, self.masker is not None, encoding, column)
                content = translate_document(name, job)
        with nullcontext(sys.stdout.buffer) if output is None else open_output_bytes(output) as file:
            file.write(content)

    def _search(
        self, lines: Iterable[str], search: Search, advance: Callable[[int], object]
    ) -> list[list[Translation]]:
        if isinstance(lines, str):
            raise ValueError("pass a list of lines, not one string")
        lines = list(lines)
        for number, line in enumerate(lines, start=1):
            if not isinstance(line, str):
                raise ValueError(f'line {number} is {line!r:.40}, not a string; give "" for a missing one')
        check_line_lengths(lines)
        sentences = [self._sentences_of(line) for line in lines]
        distinct = [sentence for sentence in dict.fromkeys(chain.from_iterable(sentences)) if has_words(sentence)]
        with in_proportion(advance, len(distinct), len(lines)) as advance_by_sentences:
            found = self._sentence_translator.translate(distinct, search, advance_by_sentences)

        def parts(sentence: str, rank: int) -> list[Translation]:
            return found[sentence][rank] if sentence in found else [Translation(sentence, math.nan)]

        return [
            [self._join(line, own, [parts(each, rank) for each in own]) for rank in range(search.nbest)]
            for line, own in zip(lines, sentences, strict=True)
        ]

    def _sentences_of(self, line: str) -> list[str]:
        if not has_words(line):
            return [line.strip()] if line.strip() else []
        # A tab, or a line feed in a text from Python, ends a sentence too.
        rows, glossary = re.split("[\n\t]", unicodedata.normalize("NFC", line)), self._glossary
        language = self.config.source_language
        return [each for row in rows for each in split_sentences(row.strip(), language, self._lexicon, glossary)]

    def _join(self, line: str, sentences: list[str], parts: list[list[Translation]]) -> Translation:
        """A paragraph's score is the mean of the scores of the sentences that the model translated."""
        separator = " " if self.tokenizer.scheme.pretokenized else sentence_separator(self.config.target_language)
        line, text, done = unicodedata.normalize("NFC", line), "", 0
        for sentence, own in zip(sentences, parts, strict=True):
            start = max(done, line.find(sentence, done))
            gap, is_markup = line[done:start], sentence.startswith(("<", "\\")) or text.endswith((">", "\\n"))
            text += "" if not text else gap if "\t" in gap or (is_markup and not gap) else separator
            text, done = text + separator.join(part.text for part in own), start + len(sentence)
        scores = [part.score for own in parts for part in own if not math.isnan(part.score)]
        return Translation(LINE_BREAKS.sub(" ", text), sum(scores) / max(len(scores), 1))


def as_glossary(
    terms: Terms, config: PreTrainedConfig, src: str | None = None, tgt: str | None = None, encoding: str = "utf-8"
) -> Glossary:
    if isinstance(terms, Glossary):
        return terms
    if isinstance(terms, Mapping):
        return Glossary(terms.items())
    from ..data.glossaries import read_glossary  # Its libraries take a while to import.

    src, tgt = src or getattr(config, "source_language", None), tgt or getattr(config, "target_language", None)
    languages = src or "source", tgt or "target"
    return Glossary(read_glossary(Path(terms), languages, encoding))
