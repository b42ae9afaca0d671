"""The model that a run starts from."""

from pathlib import Path
from typing import Any

from transformers import GenerationConfig

from ..modeling.configuration_bpeatt import BpeattConfig
from ..modeling.modeling_bpeatt import BpeattForConditionalGeneration
from ..segmentation.tokenization_bpeatt import BpeattTokenizer
from ..segmentation.vocabulary import EOS, FIRST_BYTE, PAD, UNK
from ..translation.loading import load_model
from .examples import Examples
from .settings import DROPOUTS, MODEL_SETTINGS, Recipe, Settings

_NEVER_GENERATED = [PAD, UNK, *(FIRST_BYTE + byte for byte in b"\n\v\f\r\x1c\x1d\x1e")]


def model_config(settings: Settings, vocab_size: int, has_candidates: bool) -> BpeattConfig:
    shape = {name: settings.values[name] for name in MODEL_SETTINGS if name in settings.values}
    for name, value in shape.items():
        lowest = 0 if name in (*DROPOUTS, "fusion_layers") else 1
        if not isinstance(value, str | bool) and (value < lowest or (name in DROPOUTS and value >= 1)):
            raise ValueError(f"{name} cannot be {value}")
    return BpeattConfig(vocab_size=vocab_size, **{"fusion_layers": int(has_candidates)} | shape)


def initial_model(settings: Settings, tokenizer: BpeattTokenizer, init_from: str | Path | None) -> Any:
    has_candidates = tokenizer.scheme.num_candidates > 0
    if init_from is None:
        model = BpeattForConditionalGeneration(model_config(settings, len(tokenizer), has_candidates))
        model.config.longest_source = 0
    else:
        if fixed := settings.given.keys() & (set(MODEL_SETTINGS) - set(DROPOUTS)):
            raise ValueError(f"{min(fixed)} cannot change when training starts from --init-from")
        model = load_model(
            init_from, "cpu", **{name: settings.given[name] for name in DROPOUTS if name in settings.given}
        )
        if has_candidates and not model.config.fusion_layers:
            raise ValueError(
                f"{init_from} has no fusion layer, so it cannot learn from candidates; choose another --method"
            )
    recipe = settings.group(Recipe)
    model.generation_config = GenerationConfig(
        decoder_start_token_id=PAD,
        pad_token_id=PAD,
        eos_token_id=EOS,
        max_length=model.config.max_position_embeddings,
        suppress_tokens=_NEVER_GENERATED,
        num_beams=recipe.beam,
        # Stopping once `beam` hypotheses have ended is fairseq's rule, which the papers used.
        **({"length_penalty": recipe.length_penalty, "early_stopping": True} if recipe.beam > 1 else {}),
    )
    return model


def record_lengths(config: BpeattConfig, examples: Examples) -> None:
    """Translation uses these to split paragraphs and to stop a model that loops."""
    config.longest_source = max(config.longest_source, int(examples.source_lengths.max()))
    config.length_ratio = round(float(examples.target_lengths.sum() / examples.source_lengths.sum()), 2)
