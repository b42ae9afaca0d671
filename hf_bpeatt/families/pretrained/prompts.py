"""Telling a pretrained model its languages.

| Model             | Source                            | The decoder begins with |
|-------------------|-----------------------------------|-------------------------|
| Marian            | [>>deu<<] text </s>               | <pad>                   |
| M2M100, NLLB      | eng_Latn text </s>                | </s> deu_Latn           |
| mBART-50          | en_XX text </s>                   | </s> de_DE              |
| mBART             | text </s> en_XX                   | de_DE                   |
| T5                | translate English to German: text </s> | <pad>              |
"""

import re

from langcodes.data_dicts import MACROLANGUAGES
from transformers import PreTrainedConfig

from ...feeding.tokenizer import Frame
from ...languages import base_code, is_other_language, language_of
from .pieces import Pieces

_NEEDS_LANGUAGES = "this model knows several languages; say which with --src and --tgt"


def architecture(config: PreTrainedConfig) -> str:
    """marian, m2m_100, mbart, t5 or mt5, with or without fusion."""
    return config.model_type.removeprefix("bpeatt-")


def is_t5(config: PreTrainedConfig) -> bool:
    return architecture(config) in ("t5", "mt5")


def note_languages(config: PreTrainedConfig, pieces: Pieces, src: str | None, tgt: str | None) -> None:
    """Set the languages of `config`. Without them it keeps its own, or takes those of a Marian tokenizer."""
    for side, wanted in [("source", src), ("target", tgt)]:
        named = getattr(pieces.stock, f"{side}_lang", None)
        own = getattr(config, f"{side}_language", None) or (named if _is_one_language(named) else None)
        is_fixed = architecture(config) == "marian" and not (side == "target" and pieces.codes)
        if is_fixed and is_other_language(wanted, own) and not _are_kin(wanted, own):
            raise ValueError(f"this model's {side} language is {own}, not {wanted}; --init-from can teach it another")
        setattr(config, f"{side}_language", wanted or own)


def _is_one_language(code: str | None) -> bool:
    """OPUS-MT also has groups, such as `gmw`, `mul` and `ROMANCE`."""
    known = language_of(code)
    return bool(known and len(str(code)) <= 3 and "languages" not in known.language_name())


def _are_kin(first: str | None, second: str | None) -> bool:
    """Whether one is the macrolanguage of the other, as Norwegian is of Bokmål."""
    one, other = base_code(first), base_code(second)
    return MACROLANGUAGES.get(one) == other or MACROLANGUAGES.get(other) == one


def coded_languages(config: PreTrainedConfig, pieces: Pieces, src: str, tgt: str) -> list[str]:
    """Those of the two that this model wants a code for."""
    if architecture(config) in ("m2m_100", "mbart"):
        return [src, tgt]
    return [tgt] if pieces.codes else []


def frame_for(config: PreTrainedConfig, pieces: Pieces) -> Frame:
    stock, src, tgt = pieces.stock, config.source_language, config.target_language
    end, start = stock.eos_token_id, getattr(config, "decoder_start_token_id", None)
    frame = Frame((), (end,), config.pad_token_id if start is None else start, (), end, config.pad_token_id)
    positions = frame.positions if is_t5(config) else config.max_position_embeddings
    frame = frame._replace(positions=positions, unknown=stock.unk_token_id)
    codes = [_known_code(pieces, language) for language in coded_languages(config, pieces, src, tgt)]
    if is_t5(config):
        prompt = stock(codes[0] if codes else instruction(config), add_special_tokens=False)["input_ids"]
        return frame._replace(before_source=tuple(prompt))
    if architecture(config) == "marian":
        return frame._replace(before_source=tuple(pieces.ids[code] for code in codes))
    source, target = (pieces.ids[code] for code in codes)
    if stock.prefix_tokens:
        return frame._replace(before_source=(source,), start=end, before_target=(target,))
    if architecture(config) == "mbart":
        return frame._replace(after_source=(end, source), start=target)
    return frame._replace(after_source=(end, source), start=end, before_target=(target,))  # NLLB's legacy behaviour.


def find_code(pieces: Pieces, language: str) -> str | None:
    """The code itself, or else the one of that language with its script and region."""
    if language in pieces.codes:
        return language
    exact = [code for code, name in pieces.codes.items() if name.lower() == language.lower().replace("-", "_")]
    if exact or not (wanted := language_of(language)):
        return exact[0] if exact else None

    def distance(code: str) -> tuple[bool, ...]:
        own = language_of(pieces.codes[code]) or wanted
        return own.maximize().script != wanted.maximize().script, own.territory != wanted.territory, not own.script

    kin = [code for code, name in pieces.codes.items() if base_code(name) == wanted.language]
    kin = kin or [code for code, name in pieces.codes.items() if _are_kin(name, language)]
    nearest = sorted(code for code in kin if distance(code) == min(map(distance, kin)))
    if len(nearest) > 1:
        raise ValueError(f"this model has several codes for {language}; name one of {', '.join(nearest)}")
    return nearest[0] if nearest and not (wanted.script and distance(nearest[0])[0]) else None


def new_code(pieces: Pieces, language: str) -> str:
    """A code for a language that the model lacks, written as its others are."""
    known, example = language_of(language), min(pieces.codes, default="en_XX")
    if known is None:
        raise ValueError(f"this model needs a code for {language}, so name it by its ISO 639 code, or by qaa to qtz")
    if re.fullmatch("[a-z]+_[A-Z][a-z]{3}", example):
        return f"{known.to_alpha3()}_{known.maximize().script or 'Zyyy'}"
    templates = {">": ">>{}<<", "_": "__{}__", "<": "<2{}>"}
    return templates.get(example[0], "{}_XX").format(known.language)


def task_name(config: PreTrainedConfig) -> str:
    return f"translation_{base_code(config.source_language)}_to_{base_code(config.target_language)}"


def usual_instruction(config: PreTrainedConfig) -> str:
    codes = (config.source_language, config.target_language)
    names = [known.language_name() if (known := language_of(code)) else code for code in codes]
    return "translate {} to {}: ".format(*names)


def instruction(config: PreTrainedConfig) -> str:
    """T5's prefix. The first T5 models answer in German whatever else they are asked, so they must list the pair."""
    if not (config.source_language and config.target_language):
        raise ValueError(_NEEDS_LANGUAGES)
    tasks = getattr(config, "task_specific_params", None) or {}
    pairs = [name.removeprefix("translation_").replace("_", " ") for name in tasks if name.startswith("translation_")]
    if task_name(config) not in tasks and pairs and not config.is_gated_act:
        raise ValueError(f"this model translates only {', '.join(pairs)}; --init-from can teach it another pair")
    return tasks.get(task_name(config), {}).get("prefix", usual_instruction(config))


def _known_code(pieces: Pieces, language: str | None) -> str:
    if language is None:
        raise ValueError(_NEEDS_LANGUAGES)
    if (code := find_code(pieces, language)) is None:
        raise ValueError(f"this model has no code for {language}; --init-from can teach it that language")
    return code
