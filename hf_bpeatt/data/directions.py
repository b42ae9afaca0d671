"""Tables whose rows each say which languages they hold."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from ..languages import is_other_language
from ..progress import log
from .lines import Pair


def in_direction(rows: Iterable[Sequence[str]], languages: Pair, origin: object) -> Iterator[Pair]:
    """A row is its two sides, then their languages if the table has them. Those of another pair are left out."""

    @cache
    def fits(*tags: str) -> bool:
        return not any(map(is_other_language, languages, tags))

    has_pairs, others = False, Counter[str]()
    for source, target, *tags in rows:
        if (is_forward := fits(*tags)) or fits(*tags[::-1]):
            has_pairs = True
            yield (source, target) if is_forward else (target, source)
        else:
            others[" to ".join(tags)] += 1
    if others and not has_pairs:
        raise ValueError(f"{origin} is for {others.most_common(1)[0][0]}, not {' to '.join(languages)}")
    if others:
        log.info("%s: left out %s rows in other languages", origin, f"{others.total():,}")
