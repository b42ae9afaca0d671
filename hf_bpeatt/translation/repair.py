"""After the model: every slot stands exactly once, tags nest as they did, and nothing loops."""

from collections.abc import Mapping, Sequence

import regex

from ..segmentation.vocabulary import SLOTS
from ..text.literals import TAGS, WORD, replaced
from .masking import Filling, Masked

_SLOT = regex.compile(f"[{SLOTS}]")
_SLOT_WITH_SPACE = regex.compile(f" ?([{SLOTS}])")
_UNNUMBERED = regex.compile(r"%[^$(]*[a-zA-Z@]|\{\}")  # Their order says which value goes where.
_FINAL_PUNCTUATION = regex.compile(r"(?r)\s?\p{P}*$")
_NUMBER = regex.compile(r"[0-9]+(?:[.,][0-9]+)*")
# "3 pm" may rightly become 15, and in Japanese or Chinese "3万" 30,000.
_SMALL_NUMBER = regex.compile(r"[0-9]++(?! ?(?i:[ap]\.?m\b|uhr|h\b|giờ)|[.,][0-9]|\p{Han})")
_REPEATS = regex.compile(r"(.{2,80}?)\1{2,}")
_LONG_RUN = regex.compile(r"([^\d\s] ?|\d+ |\W{2,4}?)\1{7,}")  # Fewer may be an ellipsis or a rule.
_SHORT_RUN = regex.compile(r"([^\d\s] ?|\d+ )\1{2}|(\W{2,4})\2")
_GLUED = regex.compile(rf"[{SLOTS}0-9\p{{Latin}}\p{{Cyrillic}}\p{{Greek}}]")


def filled(output: str, masked: Masked) -> str:
    """The finished translation of `masked`, from the model's."""
    source = masked.numbered().text
    fillings = dict(zip(SLOTS, masked.fillings, strict=False))
    output = _with_each_slot_once(_with_right_numbers(output, source), source, fillings)
    tags = [slot for slot, filling in fillings.items() if filling.kind in TAGS]
    if _parents([slot for slot in output if slot in tags], fillings) != _parents(tags, fillings):
        output = _in_order(output, tags)
    output = _in_order(output, [slot for slot, filling in fillings.items() if _UNNUMBERED.fullmatch(filling.text)])
    for slot, filling in fillings.items():
        output = _with_spaces_around(output, source, slot, fillings)
        if filling.kind == "term" and output.startswith(slot) and filling.text.islower():
            is_sentence = masked.before or source[0].isupper() or source[-1] in ".!?"
            fillings[slot] = (
                filling._replace(text=filling.text[0].upper() + filling.text[1:]) if is_sentence else filling
            )
    output = output.upper() if masked.was_upper else output
    return masked.before + _SLOT.sub(lambda slot: fillings[slot[0]].text, output.strip()) + masked.after


def _with_right_numbers(output: str, source: str) -> str:
    """The model spells small numbers itself. If as many are invented as are lost, it misspelled them."""
    own, written = _SMALL_NUMBER.findall(source), list(_NUMBER.finditer(output))
    lost = [number for number in own if all(match[0] != number for match in written)]
    invented = [match for match in written if match[0] not in _NUMBER.findall(source)]
    if len(lost) != len(invented):
        return output
    return replaced(output, [(*match.span(), number) for match, number in zip(invented, lost, strict=True)])


def _with_each_slot_once(output: str, source: str, fillings: Mapping[str, Filling]) -> str:
    missing = set(fillings)

    def first_only(match: regex.Match) -> str:
        is_first = match[1] in missing
        missing.discard(match[1])
        return match[0] * is_first

    output = _SLOT_WITH_SPACE.sub(first_only, output).strip()
    for slot in sorted(missing):
        # It goes between the words that are as far into the translation as it was into the source.
        end = regex.search(_FINAL_PUNCTUATION, output).start()  # type: ignore[union-attr]
        share = source.index(slot) / max(1, len(source.rstrip(" .!?")) - 1)
        gaps = [0, *(place for place, character in enumerate(output[:end]) if character == " "), end]
        place = min(gaps, key=lambda gap: abs(gap - share * end))
        output = f"{output[:place]} {slot}{output[place:]}" if place else f"{slot} {output}"
    return output.strip()


def _parents(tags: Sequence[str], fillings: Mapping[str, Filling]) -> dict[str, str | None]:
    """For each tag, the opening tag that it stands in or closes."""
    parents: dict[str, str | None] = {}
    stack: list[str] = []
    for slot in tags:
        parents[slot] = stack[-1] if stack else None
        if fillings[slot].kind == "opening":
            stack.append(slot)
        elif fillings[slot].kind == "closing":
            # One whose opening tag is in an earlier sentence must keep its place among the others.
            stack = stack[:-1] if stack and fillings[stack[-1]].kind == "opening" else [*stack, slot]
    return parents


def _in_order(output: str, slots: Sequence[str]) -> str:
    """These slots keep their places as a set, and take them in the source's order."""
    remaining = iter(slots)
    return "".join(next(remaining) if character in slots else character for character in output) if slots else output


def _with_spaces_around(output: str, source: str, slot: str, fillings: Mapping[str, Filling]) -> str:
    """Tags hug their words. Anything else that stood apart stays apart, though a name may take an ending."""
    kind, (left, _, right) = fillings[slot].kind, output.partition(slot)
    source_left, _, source_right = source.partition(slot)

    def touches(neighbour: str, in_source: str) -> bool:
        is_tag = neighbour in fillings and fillings[neighbour].kind in TAGS
        return bool(_GLUED.match(neighbour)) and not is_tag and not _GLUED.match(in_source)

    if kind == "closing":
        left = left.rstrip(" ")
    elif kind != "tag" and touches(left[-1:], source_left[-1:]):
        left += " "
    takes_ending = kind in ("name", "term", "number") and WORD.match(right) and not right[0].isdigit()
    if kind == "opening":
        right = right.lstrip(" ")
    elif kind != "tag" and not takes_ending and touches(right[:1], source_right[:1]):
        right = " " + right
    return left + slot + right


def without_loops(output: str, source: str) -> str:
    """A stretch that stands three times in a row stands once, unless the source repeats itself too.

    >>> without_loops("the man of the man of the man of the town", "der Mann der Stadt")
    'the man of the town'

    A sign or a single letter must stand eight times.

    >>> without_loops("Well...... a girl,,,,,,,,,,,,", "Nun, ein Mädchen.")
    'Well...... a girl,'
    """
    if _LONG_RUN.search(output + " ") and not _SHORT_RUN.search(source):
        output = _LONG_RUN.sub(r"\1", output + " ").strip()

    def is_loop(match: regex.Match) -> bool:
        unit = match[1]
        return len(set(unit)) > 1 and any(map(str.isalpha, unit)) and (" " in unit or len(match[0]) > 3 * len(unit))

    def has_loop(text: str) -> bool:
        return any(map(is_loop, _REPEATS.finditer(f" {text} ")))

    if not has_loop(output) or has_loop(regex.sub(r"\W+", " ", source.lower())):
        return output
    while has_loop(output):
        output = _REPEATS.sub(lambda match: match[1] if is_loop(match) else match[0], f" {output} ").strip()
    return output
