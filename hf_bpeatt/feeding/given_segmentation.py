"""Labels from a target segmentation made elsewhere: for another language pair (DPE-ms), or by another tool."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from datasets import Dataset, concatenate_datasets

from ..data.cache import batches, cached, digest, file_digest
from ..files import read_lines
from ..progress import log
from ..segmentation.joiners import without_joiners
from ..segmentation.ragged import Ragged
from ..segmentation.tokenization_bpeatt import BpeattTokenizer
from ..segmentation.vocabulary import RESERVED_TOKENS
from .examples import ID_LISTS, to_arrow, tokenizer_digest


def with_given_labels(pairs: Dataset, tokenizer: BpeattTokenizer, path: str | Path, encoding: str) -> Dataset:
    """Add a `labels` column that cuts each target where the `@@` text in `path` does.

    Sentences are matched by their text, so the file's order does not matter. BPE splits any piece that this
    vocabulary lacks, and any sentence that the file lacks.
    """
    if tokenizer.vocabulary.marks_word_ends:
        raise ValueError("a given target segmentation cannot be combined with imported codes")
    schema = pa.schema({"labels": ID_LISTS})

    def make() -> Iterator[pa.Table]:
        lines = (unicodedata.normalize("NFC", line.strip()) for line in read_lines(path, encoding))
        given = {"".join(pieces)[1:]: pieces for pieces in map(without_joiners, lines)}
        matched, plain = 0, tokenizer.with_settings(target_segmenter="bpe")
        for table in batches(pairs, "Applying the given segmentation"):
            targets = table["target"].to_pylist()
            rows = [row for row, target in enumerate(targets) if target in given]
            matched += len(rows)
            labels = plain.segment(targets, "target").sentences
            yield pa.table(
                [to_arrow(labels.replace(rows, _encode([given[targets[row]] for row in rows], tokenizer)))],
                schema=schema,
            )
        if matched < len(pairs) / 2:
            raise ValueError(
                f"{path} holds only {matched:,} of the {len(pairs):,} training targets; segment that same text"
            )
        log.info("%s segments %s of the %s training targets", path, f"{matched:,}", f"{len(pairs):,}")

    key = ("given", digest(pairs), tokenizer_digest(tokenizer), file_digest([Path(path)]), encoding)
    return concatenate_datasets([pairs, cached(key, schema, make)], axis=1)


def _encode(sentences: list[list[str]], tokenizer: BpeattTokenizer) -> Ragged:
    vocabulary = tokenizer.vocabulary
    pieces = [piece for sentence in sentences for piece in sentence]
    words = vocabulary.spell_words(pieces)
    split = tokenizer.splitter.bpe.split(words.types).take(words.tokens).tolist()
    ids = {vocabulary.bytes_by_id[index]: index for index in range(len(RESERVED_TOKENS), len(vocabulary))}
    rows = [
        [ids[piece.encode()]] if piece.encode() in ids else parts for piece, parts in zip(pieces, split, strict=True)
    ]
    return Ragged.from_lists(rows).regroup(Ragged.from_lengths(words.tokens, list(map(len, sentences))).offsets)
