"""More pieces for a vocabulary: the copy slots, and a new script that it could only spell in bytes."""

from collections import Counter
from dataclasses import replace

from ..config.plan import VocabularySize
from ..config.presets import pieces_for
from ..progress import log
from ..segmentation.vocabulary import SLOTS, WORD_END, WORD_START, Vocabulary
from .vocabularies import NEVER_LEARNED, learn_vocabulary

_LEAST_SHARE = 0.005  # of running words. A stray symbol is better left in bytes than given an untrained vector.


def extended(vocabulary: Vocabulary, counts: Counter[str]) -> Vocabulary:
    """`vocabulary` itself, or one with further pieces after its own.

    Every new piece holds a new character, so the words that the model knew keep their ids.
    """
    unknown = set("".join(counts)) - set(vocabulary.pieces) - NEVER_LEARNED - {" "}
    foreign = Counter({word: count for word, count in counts.items() if not unknown.isdisjoint(word)})
    if foreign.total() < _LEAST_SHARE * counts.total() or not foreign:
        return vocabulary
    size = pieces_for(sum(len(word.encode()) * count for word, count in foreign.items()))
    learned = learn_vocabulary(foreign, VocabularySize(size), vocabulary.is_unigram)
    if vocabulary.marks_word_ends:
        learned = _with_word_ends(learned, unknown)

    pieces, merges = dict.fromkeys(vocabulary.pieces), list(vocabulary.merges)
    products = {left + right for left, right in learned.merges}
    for piece in learned.pieces:
        is_spelled = all(character in pieces or character in unknown for character in piece.removesuffix(WORD_END))
        if piece not in products and is_spelled and not unknown.isdisjoint(piece.removesuffix(WORD_END)):
            pieces[piece] = None
    for left, right in learned.merges:
        if left in pieces and right in pieces and not unknown.isdisjoint(left + right):
            pieces[left + right] = None
            merges.append((left, right))
    log.info(
        "The text has characters that the model lacks: added %s pieces", f"{len(pieces) - len(vocabulary.pieces):,}"
    )
    word_counts = {piece: count for piece, count in learned.word_counts.items() if piece in pieces}
    return replace(vocabulary, pieces=list(pieces), merges=merges, word_counts=word_counts | vocabulary.word_counts)


def with_slots(vocabulary: Vocabulary) -> Vocabulary:
    ends = ("", WORD_END) if vocabulary.marks_word_ends else ("",)
    new = [slot + end for slot in SLOTS for end in ends if slot + end not in vocabulary.ids]
    return replace(vocabulary, pieces=[*vocabulary.pieces, *new]) if new else vocabulary


def _with_word_ends(learned: Vocabulary, unknown: set[str]) -> Vocabulary:
    """subword-nmt marks a word's last character and not its first, so only the merges within words carry over."""
    characters = [piece + end for piece in learned.pieces if piece in unknown for end in ("", WORD_END)]
    return Vocabulary(characters, [merge for merge in learned.merges if WORD_START not in merge[0]])
