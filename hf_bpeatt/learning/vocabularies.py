"""Learning a vocabulary from word counts, or importing one from subword-nmt or fastBPE."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from ..config.plan import VocabularySize
from ..files import read_lines
from ..segmentation.vocabulary import RESERVED_TOKENS, SLOTS, WORD_END, WORD_START, Vocabulary

# These stay bytes: no piece holds a line break, and ▁ in a piece always means a space. Slots are added apart.
NEVER_LEARNED = set("\0\n\v\f\r\x1c\x1d\x1e\x85\u2028\u2029" + WORD_START + SLOTS)
# The trainers take running text, so the counts of a larger corpus are scaled down to this many words.
_MOST_RUNNING_WORDS = 10_000_000
_LONGEST_PIECE = 32


def learn_vocabulary(counts: Mapping[str, int], size: VocabularySize, unigram: bool = False) -> Vocabulary:
    """BPE's pieces and merges, or the pieces of a Unigram model (Kudo 2018)."""
    alphabet = _alphabet(counts, size)
    total = size.vocab_size or len(alphabet) + (size.merges or 0)
    text = _running_words(counts, alphabet)
    trainer: trainers.Trainer
    merges: list[tuple[str, str]] = []
    if unigram:
        trainer = trainers.UnigramTrainer(vocab_size=total, initial_alphabet=alphabet, show_progress=False)
        # This trainer considers only strings that two distinct words share, so a common word would never be a
        # piece. Each gets a twin that ends in a character of no piece.
        twins = _running_words({word: 1 for word, count in counts.items() if count > 1}, alphabet, ending="\f\n")
        found = _train(models.Unigram(), trainer, chain(text, twins))["vocab"]
        learned = {piece for piece, _ in found if "\f" not in piece}
        pieces = [*alphabet, *sorted(learned - {*alphabet, *RESERVED_TOKENS})]
    else:
        trainer = trainers.BpeTrainer(
            vocab_size=total,
            min_frequency=2,
            initial_alphabet=alphabet,
            max_token_length=_LONGEST_PIECE,
            show_progress=False,
        )
        learned_merges = [(left, right) for left, right in _train(models.BPE(), trainer, text)["merges"]]
        pieces, merges = _reachable(alphabet, learned_merges[: size.merges])
    word_counts = {piece: counts[word] for piece in pieces if (word := piece.replace(WORD_START, " ")) in counts}
    return Vocabulary(pieces, merges, word_counts)


def import_codes(path: str | Path, encoding: str = "utf-8", counts: Mapping[str, int] | None = None) -> Vocabulary:
    """A codes file's merges. The characters of `counts`, if given, join the alphabet."""
    merges = []
    for number, line in enumerate(read_lines(path, encoding), start=1):
        cells = [cell for cell in line.split(" ") if cell]
        if not line.strip() or (number == 1 and line.startswith("#version")):
            continue
        if len(cells) < 2 or not re.fullmatch(r"\d*", "".join(cells[2:])):
            raise ValueError(f"{path}, line {number}: expected two pieces with a space between, as subword-nmt writes")
        if cells[1] == WORD_END:
            raise ValueError(
                f"{path}, line {number}: these are version 0.1 codes; learn them again with subword-nmt 0.2+"
            )
        merges.append((cells[0], cells[1]))
    if not merges:
        raise ValueError(f"{path} holds no merges")
    characters = {character for merge in merges for character in "".join(merge).removesuffix(WORD_END)}
    characters |= set("".join(counts or ())) - NEVER_LEARNED - {" "}
    pieces, merges = _reachable([character + end for character in sorted(characters) for end in ("", WORD_END)], merges)
    word_counts = {word[1:] + WORD_END: count for word, count in (counts or {}).items()}
    return Vocabulary(pieces, merges, {piece: word_counts[piece] for piece in pieces if piece in word_counts}, True)


def _alphabet(counts: Mapping[str, int], size: VocabularySize) -> list[str]:
    """The commonest characters, leaving at least half of the vocabulary for longer pieces."""
    characters: Counter[str] = Counter()
    for word, count in counts.items():
        for character in word:
            characters[character] += count
    ranked = sorted(
        characters.keys() - NEVER_LEARNED - {" "}, key=lambda character: (-characters[character], character)
    )
    return sorted([WORD_START, *ranked][: size.vocab_size and size.vocab_size // 2])


def _running_words(counts: Mapping[str, int], alphabet: list[str], ending: str = "\n") -> Iterator[str]:
    """Each word as often as it occurs, a line each. A character outside the alphabet parts a word in two."""
    scale = min(1, _MOST_RUNNING_WORDS / max(1, sum(counts.values())))
    outside = re.compile(f"[^ {re.escape(''.join(alphabet).replace(WORD_START, ''))}]")
    for word, count in sorted(counts.items()):
        yield (outside.sub("\n", word).replace(" ", WORD_START) + ending) * max(1, round(count * scale))


def _train(model: models.Model, trainer: trainers.Trainer, text: Iterator[str]) -> dict:
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.CharDelimiterSplit("\n")
    tokenizer.train_from_iterator(text, trainer)
    return json.loads(tokenizer.to_str())["model"]


def _reachable(alphabet: list[str], merges: list[tuple[str, str]]) -> tuple[list[str], list[tuple[str, str]]]:
    """The pieces and merges that remain when no piece may be spelled like a special token or a byte."""
    pieces, kept, reserved = dict.fromkeys(alphabet), [], set(RESERVED_TOKENS)
    for left, right in merges:
        if left in pieces and right in pieces and left + right not in reserved:
            pieces[left + right] = None
            kept.append((left, right))
    return list(pieces), kept
