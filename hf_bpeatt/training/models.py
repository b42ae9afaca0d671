"""The model that a run starts from."""

from pathlib import Path
from typing import Any

from transformers import GenerationConfig
from transformers.activations import ACT2FN

from ..modeling.configuration_bpeatt import BpeattConfig
from ..modeling.modeling_bpeatt import BpeattForConditionalGeneration
from ..segmentation.tokenization_bpeatt import BpeattTokenizer
from ..segmentation.vocabulary import EOS, PAD
from ..translation.loading import load_model
from .settings import DROPOUTS, MODEL_SETTINGS, SWITCHES, Recipe, Settings
from .spelling import Spelling


def model_shape(settings: Settings) -> dict[str, Any]:
    """The settings that belong to the model's configuration, checked."""
    shape = {name: settings.values[name] for name in MODEL_SETTINGS if name in settings.values}
    for name, value in shape.items():
        if name == "activation_function":
            is_valid = value in ACT2FN
        elif name in DROPOUTS:
            is_valid = 0 <= value < 1
        else:
            is_valid = value >= (0 if name in ("fusion_layers", *SWITCHES) else 1)
        if not is_valid:
            raise ValueError(f"{name} cannot be {value}")
    BpeattConfig(**shape)
    return shape


def initial_model(settings: Settings, tokenizer: BpeattTokenizer, init_from: str | Path | None) -> Any:
    has_candidates = tokenizer.scheme.num_candidates > 0
    if init_from is None:
        shape = {"fusion_layers": int(has_candidates)} | model_shape(settings)
        model = BpeattForConditionalGeneration(BpeattConfig(vocab_size=len(tokenizer), longest_source=0, **shape))
        if weight := settings.values.get("shared_spelling"):
            Spelling(tokenizer.vocabulary.pieces, model.get_input_embeddings().weight, weight).initialize()
    else:
        if fixed := settings.given.keys() & (set(MODEL_SETTINGS) - set(DROPOUTS)):
            raise ValueError(f"{min(fixed)} cannot change when training starts from --init-from")
        model = load_model(
            init_from, "cpu", **{name: settings.given[name] for name in DROPOUTS if name in settings.given}
        )
        if has_candidates and not model.config.fusion_layers:
            raise ValueError(f"{init_from} has no fusion layer, so it cannot use candidates; choose another --method")
        saved = {"beam": model.generation_config.num_beams, "length_penalty": model.generation_config.length_penalty}
        kept = {name: value for name, value in saved.items() if value is not None and name not in settings.given}
        settings = Settings(settings.values | kept, settings.given)
    model.generation_config = generation_config(settings, model.config)
    return model


def generation_config(settings: Settings, config: BpeattConfig) -> GenerationConfig:
    recipe = settings.group(Recipe)
    return GenerationConfig(
        decoder_start_token_id=PAD,
        pad_token_id=PAD,
        eos_token_id=EOS,
        max_length=config.max_position_embeddings,
        num_beams=recipe.beam,
        # Stopping once `beam` hypotheses have ended is fairseq's rule, which the papers used.
        **({"length_penalty": recipe.length_penalty, "early_stopping": True} if recipe.beam > 1 else {}),
    )
