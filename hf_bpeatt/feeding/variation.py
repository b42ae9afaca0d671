"""Fresh changes to each training pair in each epoch, which teach what a small, clean corpus does not.

They all start from *links*: places in the source and the target that are known to translate each other.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from random import Random
from typing import NamedTuple

from ..segmentation.vocabulary import SLOTS
from ..text.lexicon import Lexicon
from ..text.literals import WORD, blanked, digits_of, find_literals, replaced
from ..text.slots import Slotted, hint_for, spaced
from ..text.typos import mistyped

# Of the literals and unknown names that a pair has. The rest are spelled, which plain `generate` relies on.
_SLOTTED_SHARE = 0.8
_INVENTED_SHARE, _TERM_SHARE = 0.12, 0.1  # of pairs
_UNHINTED_SHARE = 0.2  # of pairs, which get no near words, for plain `generate` has none
_HALF_SWAPPED_COUNT = 30  # A word seen this often is swapped half as often as an unseen one.
_LONGEST_ENDING, _LONGEST_FRAGMENT = 3, 40  # characters
_CACHED_PAIRS = 50_000
_STAND_INS = ("link", "address", "handle", "placeholder", "placeholder", "code", "number")


class Link(NamedTuple):
    source: tuple[int, int]
    target: tuple[int, int]
    kind: str  # A literal's, or "name", "shared" or "translated".


class _Pair:
    """A pair with the edits that are planned for it."""

    def __init__(self, source: str, target: str, random: Random) -> None:
        self.source, self.target = source, target
        self.source_edits: list[tuple[int, int, str]] = []
        self.target_edits: list[tuple[int, int, str]] = []
        self.hints: dict[str, str] = {}
        self.first_slot = random.randrange(len(SLOTS))  # So that all slots are trained alike.

    def texts(self, link: Link) -> tuple[str, str]:
        return self.source[slice(*link.source)], self.target[slice(*link.target)]

    def has_room(self) -> bool:
        return len(self.hints) + 2 <= len(SLOTS)

    def new_slot(self, kind: str, text: str = "", translation: str | None = None) -> str:
        slot = SLOTS[(self.first_slot + len(self.hints)) % len(SLOTS)]
        self.hints[slot] = hint_for(kind, text, translation)
        return spaced(kind, slot)

    def replace(self, link: Link, text: str) -> None:
        self.source_edits.append((*link.source, text))
        self.target_edits.append((*link.target, text))

    def insert(self, link: Link, edge: int, text: str) -> None:
        """Before (edge 0) or after (edge 1) the link."""
        self.replace(Link((link.source[edge],) * 2, (link.target[edge],) * 2, link.kind), text)


@dataclass(frozen=True, eq=False)
class Variation:
    lexicon: Lexicon
    dictionary: dict[str, str]
    has_slots: bool
    swap_words: float
    text_noise: float
    short_lines: float
    _known_links: dict[tuple[str, str], list[Link]] = field(default_factory=dict, repr=False)

    def __call__(self, source: str, target: str, seed: int) -> Iterator[tuple[Slotted, str]]:
        """The pair with its changes, and now and then a short pair that is cut out of it."""
        random = Random(seed)
        if (links := self._known_links.get((source, target))) is None:
            links = self._links(source, target)
            if len(self._known_links) < _CACHED_PAIRS:
                self._known_links[source, target] = links
        pair = _Pair(source, target, random)
        if links and random.random() < self.short_lines:
            yield self._fragment(pair, links, random)

        free = [link for link in links if not self._slot_or_swap(pair, link, random)]
        random.shuffle(free)
        if self.has_slots and random.random() < _TERM_SHARE:
            for link in [link for link in free if link.kind == "translated"][: random.choice((1, 1, 2, 3))]:
                if pair.has_room():
                    pair.replace(link, pair.new_slot("term", *pair.texts(link)))
                    free.remove(link)
        if self.has_slots and random.random() < _INVENTED_SHARE:
            for _ in range(random.choice((1, 1, 2, 3))):
                if pair.has_room():
                    self._invent_literal(pair, free, random)

        source, target = replaced(source, pair.source_edits), replaced(target, pair.target_edits)
        if random.random() < self.text_noise:
            source, target = _with_noise(source, target, self.lexicon.has_lower_case, random)
        yield Slotted(source, pair.hints, random.random() > _UNHINTED_SHARE), target

    def _links(self, source: str, target: str) -> list[Link]:
        literals, links = list(find_literals(source)), []
        others = list(find_literals(target)) if literals else []
        unmatched = list(others)
        for own in literals:
            form = digits_of if own.kind == "number" else str
            wanted = form(source[own.start : own.end])
            if other := next((span for span in unmatched if form(target[span.start : span.end]) == wanted), None):
                unmatched.remove(other)
                links.append(Link(own[:2], other[:2], own.kind))

        names = {span[:2] for span in self.lexicon.find_names(source, literals)}
        words, rest = list(WORD.finditer(blanked(source, literals))), blanked(target, others)
        counts, taken = Counter(match[0] for match in words), set()
        target_words = {match.start(): match[0] for match in WORD.finditer(rest)}
        for match in words:
            word = match[0]
            for kind, wanted in [("shared", word), ("translated", self.dictionary.get(word, ""))]:
                if not wanted or counts[word] > 1 or (start := rest.find(wanted)) not in target_words:
                    continue
                # What follows in the target's word is an ending, which the model learns to put after a slot.
                ending = len(target_words[start]) - len(wanted)
                is_whole = ending == 0 or (0 < ending <= _LONGEST_ENDING < len(wanted))
                is_chance = kind == "shared" and word.islower() and len(word) <= _LONGEST_ENDING  # "in", "die"
                if is_whole and not is_chance and start not in taken and rest.count(wanted) == 1:
                    taken.add(start)
                    links.append(
                        Link(match.span(), (start, start + len(wanted)), "name" if match.span() in names else kind)
                    )
                    break
        return sorted(links)

    def _slot_or_swap(self, pair: _Pair, link: Link, random: Random) -> bool:
        """Whether the link was used up."""
        text, translation = pair.texts(link)
        is_literal = link.kind not in ("shared", "translated")
        if is_literal and self.has_slots and pair.has_room() and random.random() < _SLOTTED_SHARE:
            pair.replace(link, pair.new_slot(link.kind, text))
            return True
        rarity = _HALF_SWAPPED_COUNT / (_HALF_SWAPPED_COUNT + self.lexicon.words.get(text, 0))
        if text == translation and text.isalnum() and random.random() < self.swap_words * rarity:
            pair.replace(link, self._fresh_word(text, random))
            return True
        return is_literal

    @cached_property
    def _rare_words(self) -> dict[bool, list[str]]:
        """By whether they have a capital."""
        rare = [word for word, count in self.lexicon.words.items() if count < 5 and len(word) > 2]
        return {capital: [word for word in rare if word[0].isupper() == capital] for capital in (False, True)}

    def _fresh_word(self, old: str, random: Random) -> str:
        """A word that only copying can get right: a rare one, two of those spliced, or a random number."""
        if old.isdigit():
            return str(random.randrange(10 ** (len(old) - 1), 10 ** len(old))) if len(old) < 30 else old
        first, second = random.choices(self._rare_words[old[0].isupper()] or [old], k=2)
        if random.random() < 0.7:
            first = first[: random.randint(2, len(first))] if len(first) > 1 else first
            ending = second[random.randrange(len(second)) :]
            first += ending.lower() if self.lexicon.has_lower_case else ending
        return first.upper()[: len(old) + 1] if old.isupper() and len(old) > 1 else first

    def _invent_literal(self, pair: _Pair, free: list[Link], random: Random) -> None:
        """Few corpora have links, placeholders, emoji or tags. The model sees only their kind, so no text is needed."""
        whole = Link((0, len(pair.source)), (0, len(pair.target)), "whole")
        kind = random.choice((*_STAND_INS, "emoji", "opening", "opening", "opening", "tag"))
        digits = str(random.randrange(100, 10 ** random.randint(3, 9)))
        if not free or (kind != "opening" and random.random() < 0.25):
            edge = int(random.random() < 0.7)
            slot = pair.new_slot("placeholder" if kind == "opening" else kind, digits)
            pair.insert(whole, edge, f" {slot}" if edge else f"{slot} ")
            return
        link = free.pop()
        if kind == "opening":
            # Up to a near link that follows on both sides, or else around the one word.
            last = next((other for other in free if _follows(link, other)), link)
            if last is not link:
                free.remove(last)
            pair.insert(link, 0, pair.new_slot("opening"))
            pair.insert(last, 1, pair.new_slot("closing"))
        elif kind in _STAND_INS and random.random() < 0.6:
            pair.replace(link, pair.new_slot(kind, digits))
        elif kind == "number":
            pair.insert(link, 0, f"{pair.new_slot(kind, digits)} ")
        else:
            pair.insert(link, 1, f" {pair.new_slot(kind)}")

    def _fragment(self, pair: _Pair, links: list[Link], random: Random) -> tuple[Slotted, str]:
        """A word, or a few from one link to a near one. Without these a model answers a short line with nothing."""
        first = random.choice(links)
        last = next((other for other in reversed(links) if _follows(first, other)), first)
        if random.random() < 0.5:
            last = first
        source, target = pair.source[first.source[0] : last.source[1]], pair.target[first.target[0] : last.target[1]]
        if random.random() < 0.3 and source[0].islower():
            source, target = source[0].upper() + source[1:], target[0].upper() + target[1:]
        return Slotted(source), target


def _follows(first: Link, second: Link) -> bool:
    gaps = second.source[0] - first.source[1], second.target[0] - first.target[1]
    return all(0 < gap <= _LONGEST_FRAGMENT // 2 for gap in gaps)


def _with_noise(source: str, target: str, changes_case: bool, random: Random) -> tuple[str, str]:
    """The target stays clean, except that a headline's missing full stop is missing on both sides."""
    choice, words = random.random(), list(WORD.finditer(source))
    if choice < 0.15 and source[-1:] in ".。" and target[-1:] in ".。" and len(source) > 1 < len(target):
        return source[:-1].rstrip(), target[:-1].rstrip()
    if changes_case and choice < 0.25:
        return source.lower(), target
    chosen = random.sample(words, min(len(words), random.randint(1, 3)))
    is_of_case = changes_case and choice < 0.4
    change = random.choice((str.upper, str.capitalize)) if is_of_case else partial(mistyped, random=random)
    return replaced(source, [(*match.span(), change(match[0])) for match in chosen]), target
