"""Copy slots: a literal, unknown name or term goes through the model as one symbol, and is put back afterwards.

    text        Write to  anna@example.org                    today
    MGS         ▁Write ▁to <word> ▁ ⟨0⟩ <alt> ▁ @ </word>     ▁today
    output      ▁Schreiben ▁Sie ▁heute ▁an ▁ ⟨0⟩

A slot's candidate, its *hint*, says what it stands for, and Dynamic Self-Attention fuses that into the slot. An unknown
word's hint is a known word that is spelled nearly alike.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..segmentation.mgs import MAX_GROUP_SIZE, drop_candidates
from ..segmentation.ragged import Ragged
from ..segmentation.splitter import Segmentation
from ..segmentation.tokenization_bpeatt import BpeattTokenizer
from ..segmentation.vocabulary import CLOSE, OPEN, SEPARATOR
from .lexicon import lexicon_of

# Only its kind matters to the grammar around such a literal, so all of a kind look alike to the model.
KIND_HINTS = {
    "link": "/", "address": "@", "handle": "#", "placeholder": "{", "code": "=", "emoji": "*",
    "opening": "<", "closing": ">", "tag": "|",
}  # fmt: skip
_LONGEST_HINT = 12  # pieces


class Slotted(NamedTuple):
    """A source as the model reads it."""

    text: str
    hints: Mapping[str, str] = {}  # By the slot's character.
    has_near_words: bool = True


def hint_for(kind: str, text: str, translation: str | None = None) -> str:
    """A term's is its translation first, since that decides the article before it."""
    return KIND_HINTS.get(kind) or (text if translation in (None, text) else f"{translation} {text}")


def spaced(kind: str, slot: str) -> str:
    """A word that touches a tag would lose its leading space, and so be other pieces than the model knows."""
    return {"opening": f"{slot} ", "closing": f" {slot}"}.get(kind, slot)


def segment_slotted(
    tokenizer: BpeattTokenizer, sources: Sequence[Slotted], seeds: np.ndarray | None = None
) -> Segmentation:
    """The Mixed Granularity Sequence of each source, with its hints as candidates."""
    plain = tokenizer.segment([source.text for source in sources], "source", seeds)
    words, vocabulary = plain.words, tokenizer.vocabulary
    lexicon = lexicon_of(vocabulary) if tokenizer.scheme.near_words else None
    has_hint = np.zeros(len(words), bool) if lexicon is None else words.lengths > 1
    has_hint[words.rows[np.isin(words.values, vocabulary.slot_ids)]] = True
    rows = np.flatnonzero(has_hint)
    sentences = np.searchsorted(plain.sentence_offsets, rows, side="right") - 1

    found: dict[int, tuple[list[int], str]] = {}
    for row, sentence, ids in zip(rows.tolist(), sentences.tolist(), words.take(rows).tolist(), strict=True):
        own, source = drop_candidates(ids) if ids[0] == OPEN else ids, sources[sentence]
        word = b"".join(map(tokenizer.bytes_of, own)).decode(errors="replace").strip()
        hint = " ".join(source.hints[slot] for slot in source.hints if slot in word)
        if not hint and lexicon and source.has_near_words:
            hint = lexicon.near_word(word) or ""
        if hint and len(own) + _LONGEST_HINT + 3 <= MAX_GROUP_SIZE:
            found[row] = own, hint
    hints = tokenizer.segment([hint for _, hint in found.values()]).sentences.tolist()
    groups = [
        [OPEN, *own, SEPARATOR, *drop_candidates(hint)[:_LONGEST_HINT], CLOSE]
        for (own, _), hint in zip(found.values(), hints, strict=True)
    ]
    return Segmentation(words.replace(list(found), Ragged.from_lists(groups)), plain.sentence_offsets)
