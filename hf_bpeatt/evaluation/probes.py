"""How a system copes with real text. Dev sentences are given links, tags, numbers, odd case and typing errors."""

import re
from collections.abc import Callable, Container, Sequence
from itertools import chain
from random import Random
from statistics import fmean
from string import ascii_lowercase, ascii_uppercase
from typing import NamedTuple

import numpy as np
from sacrebleu.metrics import CHRF

from ..text.literals import WORD
from ..text.typos import mistyped

_TYPO_SHARE = 0.15  # of words
_WORDLESS = ("12:30", "-", "🙂", "42", "...", "3.14 %", "* * *", "(1)", "2024-03-12", "€ 9.99")
_NAMES = (
    "Szczęśniak", "Þórðardóttir", "Çağlayan", "Øverlæng", "Dvořáček", "Grzegórzecka", "Şükrüoğlu", "Kővágó",
    "Žižkūnas", "Mäkäräinen", "Ōtsukawa", "Ngũgĩwa",
)  # fmt: skip


class Probe(NamedTuple):
    line: str
    is_kept: Callable[[str], bool]


def _letters(random: Random, count: int, alphabet: str = ascii_lowercase) -> str:
    return "".join(random.choices(alphabet, k=count))


def _link(random: Random) -> str:
    word, number = _letters(random, 7), random.randrange(1000)
    kinds = [f"https://{word}.org/{_letters(random, 4)}?id={number}", f"www.{word}.com", f"{word}.{number}@example.net"]
    return random.choice([*kinds, f"@{word}_{number}", random.choice("😀🎉🚀🍕") + random.choice(("", "👍🏽"))])


def _placeholder(random: Random) -> str:
    return random.choice([f"{{{_letters(random, 5)}}}", "%1$s", "%s", "{0}", f"{{{{{_letters(random, 4)}}}}}", "%(n)d"])


def _code(random: Random) -> str:
    return (
        f"{_letters(random, 2, ascii_uppercase)}-{random.randrange(1000, 9999)}/{_letters(random, 1, ascii_uppercase)}"
    )


def _holding(make: Callable[[Random], str]) -> Callable[[list[str], Random], Probe]:
    def probe(words: list[str], random: Random) -> Probe:
        literal, place = make(random), random.randint(1, len(words))
        return Probe(" ".join([*words[:place], literal, *words[place:]]), lambda output: output.count(literal) == 1)

    return probe


def _with_number(words: list[str], random: Random) -> Probe:
    number, place = random.randrange(10**5, 10 ** random.randint(6, 12)), random.randrange(len(words))
    line = " ".join([*words[:place], random.choice((f"{number}", f"{number:,}")), *words[place:]])
    return Probe(line, lambda output: str(number) in re.sub(r"(?<=\d)[,. ](?=\d{3})", "", output))


def _with_tags(words: list[str], random: Random) -> Probe:
    """A link around a few words, and bold type on one of those."""
    first, bold, last = sorted(random.choices(range(len(words)), k=3))
    tags = [f'<a href="/{_letters(random, 5)}">', "<b>", "</b>", "</a>"]
    words[bold] = f"<b>{words[bold]}</b>"
    words[first] = tags[0] + words[first]
    words[last] += tags[3]
    return Probe(" ".join(words), lambda output: re.findall(r"<[^<>]+>", output) == tags)


_KEPT = {
    "links, addresses, handles, emoji": _holding(_link),
    "placeholders": _holding(_placeholder),
    "tags, well nested": _with_tags,
    "long numbers": _with_number,
    "codes": _holding(_code),
    "foreign names": _holding(lambda random: random.choice(_NAMES)),
}


def _with_typos(line: str, random: Random) -> str:
    return WORD.sub(lambda word: mistyped(word[0], random) if random.random() < _TYPO_SHARE else word[0], line)


_CHANGES: dict[str, Callable[[str, Random], str]] = {
    "ALL CAPS": lambda line, _: line.upper(),
    "Title Case": lambda line, _: " ".join(word[:1].upper() + word[1:] for word in line.split()),
    "lower case": lambda line, _: line.lower(),
    "typing errors": _with_typos,
}


def probe(
    translate: Callable[[list[str]], list[str]], sources: Sequence[str], references: Sequence[str], size: int = 100
) -> dict[str, float]:
    """The share of each kind of literal that is kept, then chrF on each kind of changed text over that on clean text.

    Each kind is tried on the same `size` sentences, evenly spaced. ALL CAPS is scored without regard to case.
    """
    usable = [row for row, source in enumerate(sources) if source.strip()]
    rows = [usable[place] for place in np.unique(np.linspace(0, len(usable) - 1, size).astype(int))] if usable else []
    clean, references, random = [sources[row] for row in rows], [references[row] for row in rows], Random(0)
    probes = {kind: [make(line.split(), random) for line in clean] for kind, make in _KEPT.items() if clean}
    probes["lines with no word"] = [Probe(line, line.__eq__) for line in _WORDLESS]
    changed = {kind: [change(line, random) for line in clean] for kind, change in _CHANGES.items() if clean}
    # In one call, so that the engine's batches are full.
    lines = [*(each.line for each in chain(*probes.values())), *clean, *chain(*changed.values())]
    outputs = dict(zip(lines, translate(lines), strict=True))

    rates = {kind: fmean(each.is_kept(outputs[each.line]) for each in found) for kind, found in probes.items()}
    for kind, own in changed.items():
        chrf = CHRF(lowercase=kind == "ALL CAPS")
        ours, usual = (chrf.corpus_score([outputs[line] for line in each], [references]).score for each in (own, clean))
        rates[f"chrF of {kind}"] = ours / usual if usual else 0.0
    return rates


def copied_share(
    sources: Sequence[str], references: Sequence[str], outputs: Sequence[str], seen: Container[str]
) -> float | None:
    """Of the words that training never had and that both source and reference have, the share in the output."""
    outcomes = [
        word in WORD.findall(output)
        for source, reference, output in zip(sources, references, outputs, strict=True)
        for word in set(WORD.findall(source)) & set(WORD.findall(reference))
        if word not in seen
    ]
    return sum(outcomes) / len(outcomes) if outcomes else None
