"""What depends on the language."""

import re
from collections.abc import Sequence

# Each code's English name, then its three-letter codes.
_OTHER_NAMES = {
    "bn": "bengali ben", "cs": "czech ces cze", "de": "german deu ger", "en": "english eng", "es": "spanish spa",
    "fi": "finnish fin", "fil": "filipino", "fr": "french fra fre", "hu": "hungarian hun", "id": "indonesian ind",
    "it": "italian ita", "ja": "japanese jpn", "km": "khmer khm", "ko": "korean kor", "lo": "lao", "ms": "malay msa",
    "my": "burmese mya", "nl": "dutch nld", "pl": "polish pol", "pt": "portuguese por", "ro": "romanian ron",
    "ru": "russian rus", "th": "thai tha", "tr": "turkish tur", "vi": "vietnamese vie", "zh": "chinese zho",
}  # fmt: skip
CODES = {name: code for code, names in _OTHER_NAMES.items() for name in [code, *names.split()]}

# sacrebleu's default tokenizer finds no words in these.
_BLEU_TOKENIZERS = {"zh": "zh", "ja": "ja-mecab", "th": "char", "lo": "char", "km": "char", "my": "char"}


def base_code(language: str | None) -> str:
    """`zh` for `zh-CN`, `zho` or `Chinese`."""
    first = re.split("[-_]", (language or "").lower())[0]
    return CODES.get(first, first)


def names_of(language: str) -> list[str]:
    """What a column in this language may be called, in lower case."""
    written = language.lower().replace("_", "-")
    return [written, *(name for name, code in CODES.items() if code == CODES.get(written) and name != written)]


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
