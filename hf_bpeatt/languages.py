"""What depends on the language."""

import re
from collections.abc import Sequence

NAMES = {
    "bn": "bengali", "cs": "czech", "de": "german", "en": "english", "es": "spanish", "fi": "finnish",
    "fil": "filipino", "fr": "french", "hu": "hungarian", "id": "indonesian", "it": "italian", "ja": "japanese",
    "km": "khmer", "ko": "korean", "lo": "lao", "ms": "malay", "my": "burmese", "nl": "dutch", "pl": "polish",
    "pt": "portuguese", "ro": "romanian", "ru": "russian", "th": "thai", "tr": "turkish", "vi": "vietnamese",
    "zh": "chinese",
}  # fmt: skip

# sacrebleu's default tokenizer finds no words in these.
_BLEU_TOKENIZERS = {"zh": "zh", "ja": "ja-mecab", "th": "char", "lo": "char", "km": "char", "my": "char"}
_THREE_LETTER_CODES = {"zho": "zh", "jpn": "ja", "tha": "th", "lao": "lo", "khm": "km", "mya": "my"}


def base_code(language: str | None) -> str:
    """`zh` for `zh-CN`, `zho` or `Chinese`."""
    first = re.split("[-_]", (language or "").lower())[0]
    return (_THREE_LETTER_CODES | {name: code for code, name in NAMES.items()}).get(first, first)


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
