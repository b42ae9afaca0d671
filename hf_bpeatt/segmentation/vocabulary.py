"""The pieces a model knows, and how text is spelled in the smallest of them."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .ragged import Ragged
from .words import Words, code_points, index_words, word_starts

SPECIAL_TOKENS = ("<pad>", "</s>", "<unk>", "<word>", "<alt>", "</word>")
PAD, EOS, UNK, OPEN, SEPARATOR, CLOSE = range(len(SPECIAL_TOKENS))
FIRST_BYTE = len(SPECIAL_TOKENS)
RESERVED_TOKENS = (*SPECIAL_TOKENS, *(f"<0x{byte:02X}>" for byte in range(256)))

WORD_START = "▁"
WORD_END = "</w>"
# The characters of copy slots. Unicode keeps them for a program's own use.
SLOTS = "".join(map(chr, range(0xFDD0, 0xFDE0)))

# Codes beyond Unicode, for what is not an ordinary character.
_WORD_FINAL = 0x110000  # plus a code point: that character with WORD_END attached
_ABSORBED = 2 * _WORD_FINAL  # a character that its neighbour stands for
_ADDED = _ABSORBED + 1  # plus an id: a token from `add_tokens`


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Special tokens, then the 256 bytes, then the learned pieces.

    A *symbol* is a piece that is not made of others: a known character, or one byte of an unknown character.
    """

    pieces: list[str]
    merges: list[tuple[str, str]] = field(default_factory=list)
    # How often each piece was a whole word of the training text.
    word_counts: dict[str, int] = field(default_factory=dict)
    # subword-nmt's convention: words end in WORD_END instead of beginning with WORD_START.
    marks_word_ends: bool = False
    # What `Translator` knows of the source's words, if the method needs that.
    lexicon: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, path: str | Path) -> "Vocabulary":
        try:
            saved = json.loads(Path(path).read_text("utf-8"))
            return cls(**saved | {"merges": [tuple(merge) for merge in saved["merges"]]})
        except (ValueError, TypeError, KeyError) as error:
            raise ValueError(f"{path} is damaged ({error}); copy or download it again") from None

    def to_json(self) -> str:
        return json.dumps({item.name: getattr(self, item.name) for item in fields(self)}, ensure_ascii=False)

    def __reduce__(self) -> tuple[type, tuple]:
        # Without the lazy tables below, whose presence would change a `datasets` fingerprint.
        return type(self), tuple(getattr(self, item.name) for item in fields(self))

    def __len__(self) -> int:
        return len(RESERVED_TOKENS) + len(self.pieces)

    @property
    def is_unigram(self) -> bool:
        """Whether its longer pieces come from no merges."""
        return not self.merges and any(len(piece.removesuffix(WORD_END)) > 1 for piece in self.pieces)

    @cached_property
    def digest(self) -> str:
        """Other files keep this, to tell whether they were made for these ids."""
        return hashlib.sha256(json.dumps(self.pieces).encode()).hexdigest()[:16]

    @cached_property
    def tokens(self) -> list[str]:
        return [*RESERVED_TOKENS, *self.pieces]

    @cached_property
    def ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}

    @cached_property
    def slot_ids(self) -> list[int]:
        return [self.ids[slot + end] for slot in SLOTS for end in ("", WORD_END) if slot + end in self.ids]

    @cached_property
    def counts_by_id(self) -> np.ndarray:
        return np.array([self.word_counts.get(token, 0) for token in self.tokens])

    @cached_property
    def bytes_by_id(self) -> list[bytes]:
        """The UTF-8 text that each id stands for."""
        if self.marks_word_ends:
            texts = [re.sub(f"{WORD_END}$", " ", piece) for piece in self.pieces]
        else:
            texts = [piece.replace(WORD_START, " ") for piece in self.pieces]
        return [*map(str.encode, SPECIAL_TOKENS), *(bytes([byte]) for byte in range(256)), *map(str.encode, texts)]

    @cached_property
    def bytes_of_text(self) -> dict[int, bytes]:
        """The same, without the special tokens."""
        return dict(enumerate(self.bytes_by_id[FIRST_BYTE:], FIRST_BYTE))

    def symbols_of(self, piece: str) -> list[int]:
        names = list(piece)
        if self.marks_word_ends and piece.endswith(WORD_END):
            names = [*piece[: -len(WORD_END) - 1], piece[-len(WORD_END) - 1 :]]
        return [self.ids[name] for name in names]

    def spell(
        self,
        texts: Sequence[str],
        pretokenized: bool,
        dictionary_breaks: bool,
        added: Mapping[str, int],
        marks: str = "",
    ) -> Words:
        """Cut `texts` into words and write each in symbols. `added` maps texts that stay whole to their ids."""
        if self.marks_word_ends:
            texts = ["".join(word + " " for word in text.strip("\r\n ").split(" ") if word) for text in texts]
        else:
            texts = [" " + text if text else "" for text in texts]
        text = "".join(texts)
        codes = code_points(text).copy()
        if self.marks_word_ends:
            starts = np.roll(codes == ord(" "), 1) | (word_starts(text, pretokenized=True) & (codes != ord(" ")))
        else:
            starts = word_starts(text, pretokenized, dictionary_breaks, marks)
        if added:
            _protect_added_tokens(texts, codes, starts, added)
        return self._spell_codes(codes, starts, [len(text) for text in texts])

    def spell_words(self, words: Sequence[str]) -> Words:
        """Write words, each with the space before it if it had one, in symbols. Each is a sentence of its own."""
        if self.marks_word_ends:
            words = [word.removeprefix(" ") + " " for word in words]
        codes = code_points("".join(words)).copy()
        return self._spell_codes(codes, np.zeros(len(codes), bool), [len(word) for word in words])

    def text_of(self, utf8: bytes) -> str:
        """Undo the space that `spell` adds. A model may emit bytes that are not text; they become U+FFFD."""
        text = utf8.decode("utf-8", "replace")
        return text.removesuffix(" ") if self.marks_word_ends else text.removeprefix(" ")

    def _spell_codes(self, codes: np.ndarray, starts: np.ndarray, sentence_lengths: list[int]) -> Words:
        if self.marks_word_ends:
            finals = np.flatnonzero((codes[1:] == ord(" ")) & (codes[:-1] != ord(" ")) & (codes[:-1] < _WORD_FINAL))
            codes[finals] += _WORD_FINAL
            codes[finals + 1], starts[finals + 1] = _ABSORBED, False
        words = index_words(codes, starts, sentence_lengths)
        alphabet, letters = np.unique(words.types.values, return_inverse=True)
        spellings = Ragged.from_lists([self._spell_code(code) for code in alphabet.tolist()])
        return Words(spellings.take(letters).regroup(words.types.offsets), words.sentences, words.keys)

    def _spell_code(self, code: int) -> list[int]:
        if code >= _ABSORBED:
            return [code - _ADDED] if code >= _ADDED else []
        text = name = chr(code % _WORD_FINAL)
        if code >= _WORD_FINAL:
            text, name = text + " ", name + WORD_END
        elif not self.marks_word_ends:
            name = {" ": WORD_START, WORD_START: ""}.get(text, text)  # A literal ▁ is spelled in bytes.
        return [self.ids[name]] if name in self.ids else [FIRST_BYTE + byte for byte in text.encode()]


def _protect_added_tokens(
    texts: Sequence[str], codes: np.ndarray, starts: np.ndarray, added: Mapping[str, int]
) -> None:
    """Make each added token one symbol and a word of its own."""
    pattern = re.compile("|".join(map(re.escape, sorted(added, key=len, reverse=True))))
    offset = 0
    for text in texts:
        for match in pattern.finditer(text):
            start, end = offset + match.start(), offset + match.end()
            codes[start:end], starts[start:end] = _ABSORBED, False
            codes[start], starts[start], starts[end : end + 1] = _ADDED + added[match.group()], True, True
        offset += len(text)
