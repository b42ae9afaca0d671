"""Knowing a language by any code, locale or name, and what depends on the language."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache

import langcodes

# sacrebleu's own defaults for the first three. Its usual tokenizer finds no words in the others.
_BLEU_TOKENIZERS = {"zh": "zh", "ja": "ja-mecab", "ko": "ko-mecab"} | dict.fromkeys(["th", "lo", "km", "my"], "char")
_LONGEST_NAME = 50
_NO_LANGUAGES = ("src", "tgt", "trg")  # Valid codes, but people mean source and target.


@lru_cache(maxsize=4096)
def language_of(text: str | None) -> langcodes.Language | None:
    """
    >>> [str(language_of(name)) for name in ("yor", "yoruba", "en_US", "Deutsch", "English is hard")]
    ['yo', 'yo', 'en-US', 'de', 'None']
    """
    text = (text or "").strip()
    if not 1 < len(text) <= _LONGEST_NAME or text.lower() in _NO_LANGUAGES:
        return None
    with suppress(ValueError):
        if (language := langcodes.Language.get(text)).is_valid() and language.language:
            return language.prefer_macrolanguage()
    # The library also takes any longer text that begins with a name.
    words = text.split()
    named, shorter = _named(text), _named(" ".join(words[:-1]))
    return named.prefer_macrolanguage() if named and named != shorter and len(text) > 3 else None


def _named(text: str) -> langcodes.Language | None:
    with suppress(LookupError):
        return langcodes.find(text)
    return None


def base_code(language: str | None) -> str:
    """`zh` for `zh-CN`, `zho` or `Chinese`. A name that is no language's stays, in lower case."""
    known = language_of(language) or language_of(re.split("[-_]", language or "")[0])
    return str(known.language) if known else (language or "").lower()


def distance(wanted: str, found: str) -> int | None:
    """0 for the same text, 1 for the same locale, 2 if one of them is more exact, and None if they differ."""
    if wanted.lower().replace("_", "-") == found.strip().lower().replace("_", "-"):
        return 0
    ours, theirs = language_of(wanted), language_of(found)
    if ours is None or theirs is None or ours.language != theirs.language:
        return None
    if ours == theirs:
        return 1
    is_bare = any(not (each.territory or each.script) for each in (ours, theirs))
    return 2 if is_bare or ours.maximize() == theirs.maximize() else None


def closest(wanted: str, names: Iterable[str]) -> list[str]:
    """Those of `names` that are this language, and no further from it than any other."""
    distances = {name: found for name in names if (found := distance(wanted, name)) is not None}
    return [name for name in distances if distances[name] == min(distances.values())]


def is_other_language(ours: str | None, theirs: str | None) -> bool:
    """Whether both are known languages, and not the same one."""
    return bool(language_of(ours) and language_of(theirs)) and base_code(ours) != base_code(theirs)


def bleu_tokenizer(language: str | None) -> str:
    return _BLEU_TOKENIZERS.get(base_code(language), "13a")


def sentence_separator(language: str | None) -> str:
    return "" if base_code(language) in ("ja", "zh") else " "


def guess_language(lines: Sequence[str]) -> str | None:
    """The language of a text, if its script is one in which BLEU needs another tokenizer."""
    text = "".join(lines[:1000])
    # Kana first, since Japanese is written with Han too.
    scripts = {"ja": "ぁ-ヿ", "zh": "一-鿿", "th": "ก-๛", "lo": "ກ-ໟ", "km": "ក-៹", "my": "က-႟"}
    return next(
        (code for code, letters in scripts.items() if len(re.findall(f"[{letters}]", text)) > len(text) / 10), None
    )
