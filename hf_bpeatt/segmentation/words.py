"""Cutting text into words. A word owns the space before it, so the words of a text join back into it."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from .kernel import Kernel
from .ragged import Ragged

# BPE's time is quadratic in a word's length, so longer runs of letters are cut.
MAX_WORD_LENGTH = 256

# Thai and Lao, Myanmar, Khmer, kana, and Han: scripts written without spaces between words.
UNSPACED_RUN = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff"
    "\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003134f]+"
)

UNCLASSIFIED, SPACE, LETTER, FIRST_LETTER, MARK, JOINER, OTHER = range(7)


@dataclass(frozen=True, eq=False)
class Words:
    """A batch of sentences in which each distinct word is stored once."""

    types: Ragged  # The spelling of each distinct word.
    sentences: Ragged  # The words of each sentence, as rows of `types`.
    keys: np.ndarray  # A hash of each distinct word.

    @property
    def tokens(self) -> np.ndarray:
        """Every running word, as a row of `types`."""
        return self.sentences.values

    def only(self, tokens: np.ndarray) -> "Words":
        """These rows of `types`, each as a sentence of its own."""
        used, renumbered = np.unique(tokens, return_inverse=True)
        return Words(self.types.take(used), Ragged.column(renumbered), self.keys[used])


def code_points(text: str) -> np.ndarray:
    try:
        return np.frombuffer(text.encode("utf-32-le"), np.int32)
    except UnicodeEncodeError as error:
        raise ValueError(f"the text holds {text[error.start]!r}, a lone surrogate, which is not Unicode") from None


def word_starts(text: str, pretokenized: bool = False, dictionary_breaks: bool = True, marks: str = "") -> np.ndarray:
    """Mark the characters of `text` at which a word begins. The punctuation in `marks` counts as letters.

    >>> np.flatnonzero(word_starts(" It's  ok"))
    array([0, 3, 4, 5, 6])
    """
    codes = code_points(text)
    if pretokenized:
        return _starts(np.where(codes == ord(" "), SPACE, LETTER).astype(np.int8))
    kinds = _kinds(codes)
    if marks:
        kinds[np.isin(codes, code_points(marks))] = LETTER
    if dictionary_breaks:
        breaks = np.array(_dictionary_breaks(text), np.int64)
        breaks = breaks[breaks < len(text)]
        kinds[breaks[kinds[breaks] == LETTER]] = FIRST_LETTER
    return _starts(kinds)


def index_words(codes: np.ndarray, starts: np.ndarray, sentence_lengths: Sequence[int]) -> Words:
    """Collect the distinct words of sentences that lie end to end in `codes`."""
    sentence_offsets = Ragged.from_lengths(codes, sentence_lengths).offsets
    is_bound = np.append(starts, True)
    is_bound[sentence_offsets] = True
    running = Ragged(codes, np.flatnonzero(is_bound))
    tokens, first_seen, keys = _deduplicate(running.values, running.offsets)
    return Words(running.take(first_seen), Ragged(tokens, np.searchsorted(running.offsets, sentence_offsets)), keys)


def distinct_rows(rows: Ragged) -> tuple[Ragged, np.ndarray]:
    """The distinct rows, and which of them each row is."""
    which, first_seen, _ = _deduplicate(rows.values, rows.offsets)
    return rows.take(first_seen), which


def split_words(texts: Sequence[str], pretokenized: bool = False, marks: str = "") -> tuple[list[str], Ragged]:
    """The distinct words of `texts`, and each text as indices into them.

    >>> split_words(["to be, to go"])[0]
    [' to', ' be', ',', ' go']
    """
    spaced = [" " + text if text else "" for text in texts]
    text = "".join(spaced)
    words = index_words(code_points(text), word_starts(text, pretokenized, marks=marks), [len(text) for text in spaced])
    spellings = words.types.values.tobytes().decode("utf-32-le")
    return [spellings[start:end] for start, end in pairwise(words.types.offsets.tolist())], words.sentences


@cache
def _kind_table() -> np.ndarray:
    return np.zeros(0x110000, np.int8)


def _kinds(codes: np.ndarray) -> np.ndarray:
    table = _kind_table()
    kinds = table.take(codes)
    if kinds.all():
        return kinds
    for code in np.flatnonzero(np.bincount(codes[kinds == UNCLASSIFIED])):
        table[code] = _kind(chr(code))
    return table.take(codes)


def _kind(character: str) -> int:
    category = unicodedata.category(character)
    is_skin_tone = "\U0001f3fb" <= character <= "\U0001f3ff"
    if character == " ":
        return SPACE
    if character == "\N{ZERO WIDTH JOINER}":
        return JOINER
    if category[0] == "M" or is_skin_tone or (category == "Cf" and character != "\N{ZERO WIDTH SPACE}"):
        return MARK
    return LETTER if category[0] in "LN" else OTHER


def _dictionary_breaks(text: str) -> list[int]:
    try:
        from icu4py.breakers import WordBreaker
    except ImportError:
        raise ImportError("this tokenizer's language needs ICU to find words: pip install icu4py") from None

    breaks = []
    for run in UNSPACED_RUN.finditer(text):
        breaks.append(run.start())
        # ICU's own offsets count UTF-16 units.
        for word in WordBreaker(run.group(), "und"):
            breaks.append(breaks[-1] + len(word))
    return breaks


def _starts(kinds: np.ndarray) -> np.ndarray:
    _mark_starts(kinds, starts := np.zeros(len(kinds), bool))
    return starts


@Kernel
def _mark_starts(kinds: np.ndarray, starts: np.ndarray) -> None:
    previous, length, joined = OTHER, 0, False
    for place in range(len(kinds)):
        kind = kinds[place]
        attaches = (kind == MARK) | (kind == JOINER)
        continues = attaches or joined or previous == SPACE or (kind == LETTER and previous == LETTER)
        if kind == SPACE or not continues or length >= MAX_WORD_LENGTH * (2 if attaches else 1):
            starts[place], length = True, 0
        if not attaches:
            previous = LETTER if kind == FIRST_LETTER else kind
        length, joined = length + 1, kind == JOINER


def _deduplicate(codes: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each word its type; for each type its first word and its hash."""
    count = len(offsets) - 1
    tokens, first_seen, keys = np.empty((3, count), np.int64)
    types = _find_types(codes, offsets, np.full(2 << count.bit_length(), -1, np.int32), tokens, first_seen, keys)
    return tokens, first_seen[:types], keys[:types]


@Kernel
def _find_types(
    codes: np.ndarray,
    offsets: np.ndarray,
    table: np.ndarray,
    tokens: np.ndarray,
    first_seen: np.ndarray,
    keys: np.ndarray,
) -> int:
    """Fills the last four, of which `table` is a hash table, and returns the number of types."""
    types, size = 0, len(table)
    for word in range(len(tokens)):
        start, length = offsets[word], offsets[word + 1] - offsets[word]
        key = 0
        for place in range(start, start + length):
            key = ((key + int(codes[place])) * 1_103_515_245 + (key >> 15)) & 0x7FFFFFFF
        slot = (key ^ (key >> 13)) & (size - 1)
        while table[slot] >= 0:
            other = first_seen[table[slot]]
            if keys[table[slot]] == key and offsets[other + 1] - offsets[other] == length:
                same = 0
                while same < length and codes[start + same] == codes[offsets[other] + same]:
                    same += 1
                if same == length:
                    break
            slot = (slot + 1) & (size - 1)
        if table[slot] < 0:
            table[slot], first_seen[types], keys[types] = types, word, key
            types += 1
        tokens[word] = table[slot]
    return types
