"""Which columns of a table hold the two sides, and whether its first rows are a header."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple, cast

from ..languages import distance, language_of
from ..progress import log
from .lines import Pair, Reading

HEADER_WITHIN = 10  # rows, which leaves room for a title
_ROLES = ({"source", "src"}, {"target", "tgt", "trg"})
_FILLERS = {"text", "texts", "sentence", "sentences", "segment", "translation", "original", "term", *set.union(*_ROLES)}
_TAGS = {"lang", "language", "locale", "lng"}
_PAIR_IN_NAME = re.compile(r"(?<![a-z])([a-z]{2})-([a-z]{2})(?![a-z])")
_SCORE = re.compile(r"[0-9]+\.[0-9]+")
_ADVICE = "name the two with --columns SOURCE TARGET, by header or by number"


class Layout(NamedTuple):
    skipped: int  # rows before the data
    width: int
    source: int
    target: int | None  # None in a test set without references.
    tags: tuple[int, ...] = ()  # The columns that give each row's two languages.

    def read(self, row: Sequence[str]) -> list[str]:
        """The two sides, then any tags. A cell that the row lacks is empty."""
        columns = self.source, self.target, *self.tags
        return [row[column] if column is not None and column < len(row) else "" for column in columns]


def names_pair(path: Path, languages: Sequence[str]) -> bool:
    """Whether the file is named like `news.en-zh.tsv` for these languages in this order."""
    parts = re.findall(r"(?=(?<![a-z])([a-z]+)[-_]([a-z]+))", path.name.lower())
    written = rf"(?<![a-z]){'[-_]'.join(map(re.escape, languages))}(?![a-z])"
    return bool(re.search(written, path.name, re.IGNORECASE)) or any(
        None not in map(distance, languages, pair) for pair in parts
    )


def find_columns(header: Sequence[str], reading: Reading) -> tuple[int, int | None] | None:
    """The columns that `--columns` names, or else those named for the languages, or else for their roles."""
    names = [name.strip().lower() for name in header]
    if reading.columns:
        wanted = [column.strip().lower() for column in reading.columns]
        return (
            (names.index(wanted[0]), names.index(wanted[1])) if all(names.count(name) == 1 for name in wanted) else None
        )
    sides = [[_match(name, language) for name in names] for language in reading.languages]
    return _best_pair(*sides) or _role_columns(names) or (_lone(sides[0]) if reading.may_lack_targets else None)


def tag_columns(header: Sequence[str], columns: tuple[int, int | None], reading: Reading) -> tuple[int, ...]:
    """Such as `source_lang` and `target_lang`. They count only where the sides are known by their roles."""
    names = [name.strip().lower() for name in header]
    is_by_role = not reading.columns and _role_columns(names) == columns
    return (is_by_role and _role_columns(names, of_tags=True)) or ()


def _role_columns(names: Sequence[str], of_tags: bool = False) -> tuple[int, int] | None:
    def match(name: str, role: set[str]) -> tuple[str, int] | None:
        words = re.findall(r"[^\W_]+", name)
        rest = " ".join(word for word in words if word not in _FILLERS)
        if not role & set(words) or of_tags != bool(_TAGS & set(words)):
            return None
        return ("", len(words)) if of_tags else None if language_of(rest) or " " in rest else (rest, len(words))

    return _best_pair(*([match(name, role) for name in names] for role in _ROLES))


def _match(name: str, language: str) -> tuple[str, int] | None:
    """If a column's name holds the language: what else it says, and how far it is from just that language."""
    words = re.findall(r"[^\s_.:/()\[\]-]+", name)
    if len(words) > 5:
        return None
    found = []
    for start in range(len(words)):
        for end in range(start + 1, len(words) + 1):
            gaps = (distance(language, joint.join(words[start:end])) for joint in "- ")
            if (gap := next((gap for gap in gaps if gap is not None), None)) is not None:
                others = [*words[:start], *words[end:]]
                rest = [word for word in others if word not in _FILLERS and distance(language, word) is None]
                found.append((" ".join(rest), gap + 3 * len(others)))
    return min(found, key=lambda match: (len(match[0]), match[1]), default=None)


def _best_pair(*sides: Sequence[tuple[str, int] | None]) -> tuple[int, int] | None:
    """The two plainest names, if they say the same besides the side, as `de_raw` and `en_raw` do."""
    pairs = sorted(
        (len(source[0]), source[1] + target[1], first, second)
        for first, source in enumerate(sides[0])
        for second, target in enumerate(sides[1])
        if source and target and first != second and source[0] == target[0] and " " not in source[0]
    )
    return pairs[0][2:] if pairs and (len(pairs) == 1 or pairs[1][:2] != pairs[0][:2]) else None


def _lone(side: Sequence[tuple[str, int] | None]) -> tuple[int, None] | None:
    plain = [column for column, match in enumerate(side) if match and not match[0]]
    return (plain[0], None) if len(plain) == 1 else None


def names_a_side(cell: str) -> bool:
    """Three letters are too often an ordinary word to be taken for a language's code."""
    rest = " ".join(word for word in re.findall(r"[^\s_()]+", cell.lower()) if word not in _FILLERS)
    is_language = any(language_of(text) and len(text) != 3 for text in (rest, cell.partition("(")[0].strip()))
    return bool(cell.strip()) and (not rest or is_language) and rest not in ("no", "ja", "si", "da", "hi", "so", "oh")


def named_layout(head: Sequence[Sequence[str]], reading: Reading) -> Layout | None:
    """From the first row that names the sides. Of two such rows in a row, the one with the languages decides."""
    for number, row in enumerate(head):
        if (columns := find_columns(row, reading)) is None:
            continue
        below = head[number + 1] if number + 1 < len(head) else []
        same = sum(row[columns[0]] in cells[columns[0] : columns[0] + 1] for cells in head)
        if same > 2 or _SCORE.fullmatch(row[0]):
            return None  # These are the language tags that every row of a mined corpus has.
        skipped, cells = number + 1, [below[column] for column in columns if column is not None and column < len(below)]
        (source, target), tags = columns, tag_columns(row, columns, reading)
        if len(cells) == 2 and ((order := find_columns(cells, reading)) or all(map(names_a_side, cells))):
            skipped += 1
            if _role_columns([name.lower() for name in row]) == columns and not reading.columns:
                if order not in ((0, 1), (1, 0)):
                    return None
                if order == (1, 0):
                    source, target = cast(int, target), source
        return Layout(skipped, max(place for place, name in enumerate(row, 1) if name.strip()), source, target, tags)
    return None


def unnamed_layout(head: Sequence[Sequence[str]], path: Path, reading: Reading, needs_header: bool) -> Layout:
    """Of a table in which no row names the sides."""
    number, first = next((number, row) for number, row in enumerate(head, 1) if "".join(row).strip())
    place, below = f"{path}, header in line {number}", [row for row in head[number:] if len(row) > 1]
    width = max(2, *(column for row in head for column, cell in enumerate(row, 1) if cell.strip()))
    if reading.columns:
        if not all(column.isdecimal() and 0 < int(column) <= width for column in reading.columns):
            raise missing_language(place, first, reading)
        source, target = (int(column) - 1 for column in reading.columns)
        is_header = len(first) > max(source, target) and names_a_side(first[source]) and names_a_side(first[target])
        return Layout(number * is_header, width, source, target)

    # Mined corpora such as WikiMatrix put a score first, and may put language tags last.
    is_mined = len(first) in (3, 5) and all(_SCORE.fullmatch(row[0]) for row in [first, *below])
    if not is_mined and (needs_header or len(first) != 2 or _may_be_header(first, below, path, reading.languages)):
        raise missing_language(place, first, reading)
    languages = reading.languages
    is_reversed = names_pair(path, languages[::-1])
    if not is_reversed and not names_pair(path, languages):
        if (pair := _PAIR_IN_NAME.search(path.name.lower())) and all(map(language_of, pair.groups())):
            raise ValueError(
                f"{path} is named for {pair[0]}, not {'-'.join(languages)}; add a header row, or rename it"
            )
        is_reversed = len(first) == 5 and None not in map(distance, languages[::-1], first[3:])
    log.info("%s has no header: reading its columns as %s, then %s", path, *languages[:: -1 if is_reversed else 1])
    return Layout(0, len(first), is_mined + is_reversed, is_mined + (not is_reversed))


def _may_be_header(first: Sequence[str], below: Sequence[Sequence[str]], path: Path, languages: Pair) -> bool:
    if any(map(names_a_side, first)):
        return True
    is_label = all(re.fullmatch(r"[^\W\d][\w'’-]{0,24}(?: \(?[\w-]{1,24}\)?)?", cell.strip()) for cell in first)
    over_sentences = len(below) > 2 and median(max(len(cell.split()) for cell in row) for row in below) >= 5
    return is_label and over_sentences and not (names_pair(path, languages) or names_pair(path, languages[::-1]))


def missing_language(place: str, names: Sequence[str], reading: Reading, advice: str = _ADVICE) -> ValueError:
    found = ", ".join(repr(name[:30]) for name in names[:15])
    wanted = " and ".join(reading.columns or reading.languages)
    return ValueError(f"{place}: found {found}, but need one each of {wanted}; {advice}")
