"""Finding the parts of a text that a translation must keep as they are."""

from collections.abc import Iterator
from typing import NamedTuple

import regex

from ..segmentation.vocabulary import SLOTS

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
# Letters of the scripts that put spaces between words. Only there does a letter next to a literal belong to it.
_LETTER = rf"[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]"
_ALNUM = rf"[{_LETTER}0-9_]"
_START, _END = rf"(?<!{_ALNUM})", rf"(?!{_ALNUM})"
# In Japanese, a run of katakana or of kanji is about a word.
WORD = regex.compile(rf"{_LETTER}+|[\p{{Katakana}}ー]+|\p{{Han}}+|[0-9]+", regex.V1)
WORD_OR_SIGN = regex.compile(rf"{_ALNUM}+|\S", regex.V1)
IS_LETTER = regex.compile(r"\p{L}")

_IN_LINK = rf"""[^\s<>"“”„«»`\u3000-\u303f\uff00-\uffef{_UNSPACED}\p{{Extended_Pictographic}}]"""
# A link ends before the punctuation of its sentence, and holds only its own brackets.
_LINK_REST = rf"(?:\({_IN_LINK}{{0,200}}?\)|[.,;:!?'’]*+[{_IN_LINK}--[.,;:!?'’()\[\]]])++"
_DOMAINS = "com|org|net|edu|gov|int|info|io|ai|app|dev|eu|uk|de|fr|jp|cn|ru|vn|ch|nl|au|ca"
_FILES = "pdf|docx?|xlsx?|pptx?|txt|csv|json|xml|html?|ya?ml|md|png|jpe?g|gif|svg|mp[34]|zip|exe|py|js|ts|rs|sh|cpp"
_HOST = rf"(?<![./-])(?:[{_ALNUM}-]{{1,63}}+[./]){{0,8}}[{_ALNUM}-]{{1,63}}+\."  # or the folders before a file
_PICTURE = r"[\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}]|[0-9#*]\ufe0f?\u20e3"
_CAPITALS = r"[A-Z0-9]++(?![a-z]{2})"
_ATTRIBUTES = r"(?:\s[^<>]{0,2000})?"

# Each kind's patterns. The first that matches at a place wins.
_KINDS = {
    "closing": [
        r"</[\w:.-]{1,40}\s*>",
        rf"<ept{_ATTRIBUTES}>[^<>]{{0,2000}}</ept>",  # XLIFF and TMX
        r"\]\((?:[^()]|\([^()]{0,200}\)){0,2000}\)|(?<=[^\s*(])\*\*(?![\w*])",  # Markdown
    ],
    "tag": [
        rf"<[A-Za-z0-9][\w:.-]{{0,40}}{_ATTRIBUTES}/>|<(?i:br|hr|img){_ATTRIBUTES}>|<!--.{{0,2000}}?-->",
        r"\\[nt]",
    ],
    "placeholder": [
        rf"<(?:code|kbd|tt|ph|it){_ATTRIBUTES}>[^<>]{{0,2000}}</(?:code|kbd|tt|ph|it)>|`[^`]{{1,500}}`|&#?\w{{2,8}};",
        r"[$%#]?\{(?:[^{}]|\{(?:[^{}]|\{[^{}]{0,99}\}){0,200}\}){0,500}\}",
        r"<%.{0,200}?%>|\$\(\w{1,40}\)|\[\[[\w.]{1,40}\]\]|__[A-Z]\w{0,40}__|%[A-Z_]{2,40}%|%#@\w{1,40}@|%%",
        r"(?<![0-9])%(?:(?:[0-9]{1,2}\$|\(\w{1,40}\))?[-+#]?[0-9]{0,3}(?:\.[0-9]{1,2})?[lhz]{0,2}[sdifuxXeg@]|[0-9]{1,2})",
        rf"{_START}\$[A-Za-z_]\w{{1,40}}|[{SLOTS[0]}-{SLOTS[-1]}]",
    ],
    "opening": [
        rf"<bpt{_ATTRIBUTES}>[^<>]{{0,2000}}</bpt>",
        rf"<(?:[a-z]|[A-Z](?=[\w:.-]{{0,40}}>|[^<>]{{0,2000}}=))[\w:.-]{{0,40}}{_ATTRIBUTES}>|<[0-9]{{1,3}}>",
        r"!?\[(?=[^\[\]]{0,500}\]\()|(?<![\w*])\*\*(?=[^\s*])",
    ],
    "address": [
        rf"(?<![\w.+%-])(?:mailto:)?{_ALNUM}[{_ALNUM}.+%'-]{{0,63}}@(?:[{_ALNUM}-]{{1,63}}\.){{1,8}}{_LETTER}{{2,24}}"
    ],
    "link": [
        rf"{_START}(?i:[a-z]{{2,12}}://|www\.){_LINK_REST}",
        rf"{_START}{_HOST}(?:[a-z]{{2,6}}(?=/\w){_LINK_REST}|(?:{_DOMAINS}|{_FILES}){_END}(?:(?=\?\w){_LINK_REST}|/)?)",
        rf"{_START}(?:[A-Z]:\\|(?<![\w/])[~.]?/(?=[\w.-]{{1,63}}/)){_LINK_REST}",
    ],
    "handle": [rf"{_START}[@#](?=[0-9_]*+{_LETTER}){_ALNUM}++(?:[.@-]{_ALNUM}++)*"],
    "emoji": [rf"(?:{_PICTURE})(?:{_PICTURE}|[\ufe0f\u200d\U000e0020-\U000e007f])*"],
    "code": [
        f"{_START}(?:{pattern}){_END}"
        for pattern in (
            r"[A-Z]{2}[0-9]{2}(?: [A-Z0-9]{4}){2,7}(?: [0-9]{1,3})?|[0-9]{4}(?: [0-9]{4}){2,4}",  # accounts and cards
            r"(?:[0-9]{1,3}\.){3}[0-9]{1,3}(?::[0-9]+)?|v[0-9]+(?:\.[0-9]+)+",
            r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[A-Za-z0-9]++(?:_++[A-Za-z0-9]++)+",
            r"(?=[a-zA-Z]*+[0-9]++[a-zA-Z]++[0-9])[a-zA-Z0-9]++(?![-/.:#][A-Z0-9])",
            rf"(?=[A-Z/.:#-]{{0,40}}+[0-9])(?=[0-9/.:#-]{{0,40}}+[A-Z](?![a-z]{{2}})){_CAPITALS}(?:[-/.:#]{_CAPITALS})*[a-z]?",
            r"[A-Za-z][a-z]?-?[0-9]{2,}+[a-z]{0,2}(?:[-/][A-Za-z0-9]{1,4}\b)*",
        )
    ],
    "number": [
        # Telephone numbers, then all others.
        r"(?<![0-9])(?:\+[0-9]{1,3}|\(0?[0-9]{2,4}\)|0[0-9]{2,4}|[0-9]{3}(?= [0-9]{3} [0-9]{4}))"
        r"(?:[ /-]?\(?[0-9]{1,8}\)?){1,5}(?<=[0-9]{2})(?![0-9]|[.,][0-9])",
        r"(?:(?<![^\s(])[-−+])?(?<![0-9])(?:[0-9]{1,3}(?:[ \u00a0\u202f'][0-9]{3}(?![0-9]))++|[0-9]++)"
        r"(?:[-–.,:/][0-9]++)*+",
    ],
}
_LITERAL = regex.compile("|".join(f"(?P<{kind}>{'|'.join(ways)})" for kind, ways in _KINDS.items()), regex.V1)
# Trying every kind at every place is slow, and most sentences have no character that a literal needs.
_MAY_HAVE_ONE = regex.compile(rf"[0-9<@#{{%$&`_/*\[\\{SLOTS[0]}-{SLOTS[-1]}]|\.[a-z]|{_PICTURE}")
_LEAST_DIGITS = 3  # Smaller whole numbers are words: "2" may become "zwei", and "3 pm" "15 Uhr".

TAGS = ("opening", "closing", "tag")


class Span(NamedTuple):
    start: int
    end: int
    kind: str
    translation: str | None = None  # Of a term. Anything else is its own translation.


def find_literals(text: str) -> Iterator[Span]:
    """
    >>> text = "Send XK-4471/B (2 kg) to <b>{name}</b> at https://example.org/a?b=1."
    >>> [text[start:end] for start, end, *_ in find_literals(text)]
    ['XK-4471/B', '<b>', '{name}', '</b>', 'https://example.org/a?b=1']
    """
    for match in _LITERAL.finditer(text) if _MAY_HAVE_ONE.search(text) else ():
        if match.lastgroup != "number" or len(match[0]) >= _LEAST_DIGITS or not match[0].isdigit():
            yield Span(*match.span(), str(match.lastgroup))


def digits_of(text: str) -> str:
    return "".join(filter(str.isdigit, text))


def blanked(text: str, spans: list[Span], fill: str = " ") -> str:
    """`text` with each span filled in, so that every other character keeps its place."""
    return replaced(text, [(span.start, span.end, fill * (span.end - span.start)) for span in spans])


def replaced(text: str, edits: list[tuple[int, int, str]]) -> str:
    """Apply edits of (start, end, new text), which must not overlap."""
    parts, done = [], 0
    for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
        parts += [text[done:start], new]
        done = end
    return "".join([*parts, text[done:]])


def has_words(text: str) -> bool:
    """
    >>> has_words("12:30"), has_words("<b>www.example.org</b>"), has_words("Yes")
    (False, False, True)
    """
    return bool(IS_LETTER.search(blanked(text, list(find_literals(text)))))
