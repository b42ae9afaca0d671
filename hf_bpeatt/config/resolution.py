"""From what the user gave, the size of the corpus and any starting model, to a plan.

Each layer overrides those before it: the preset, the method, what a starting tokenizer or model was made with, and
the user's own values.
"""

from dataclasses import replace

from transformers.activations import ACT2FN

from ..data.cleaning import Cleaning
from ..modeling.configuration_bpeatt import BpeattConfig
from ..segmentation.network import NetworkConfig
from ..segmentation.scheme import Scheme
from .arguments import VARIATIONS, BpeattTrainingArguments
from .hardware import device_defaults
from .inputs import Inputs
from .methods import METHODS, default_method
from .plan import Adaptation, Decoding, Plan, Recipe, SegmenterTraining, Settings, Start, Synthesis, VocabularySize
from .presets import PRESETS, default_preset, preset_settings
from .settings import keywords_of, names_in, overridden

UNLIMITED_EPOCHS = 10**6
DROPOUTS = ("dropout", "attention_dropout", "activation_dropout")
_FINE_TUNING_RATE = 0.2  # of the preset's


def resolve(inputs: Inputs, given: Settings, start: Start | None = None, corpus_bytes: int = 0) -> Plan:
    """`given` has been through `checked`. `corpus_bytes` is the size of the training text, if there is one."""
    inherited = dict(start.settings) if start else {}
    on_gpu = not device_defaults(given)["use_cpu"]
    recipe = Recipe(
        given.get("method") or inherited.get("method") or default_method(given),
        given.get("preset") or inherited.get("preset") or default_preset(given, corpus_bytes, on_gpu),
    )
    for kind, name, table in [("preset", recipe.preset, PRESETS), ("method", recipe.method, METHODS)]:
        if name not in table:
            raise ValueError(f"unknown {kind} {name!r}; choose from {', '.join(table)}")

    implied = preset_settings(recipe.preset, corpus_bytes) | METHODS[recipe.method] | inherited
    if "method" in given:
        implied |= METHODS[recipe.method]  # Naming a method replaces the start's.
    implied |= {"method": recipe.method, "preset": recipe.preset}
    chosen = overridden(_adjusted(implied, inputs, given, start), given)

    scheme = Scheme(**keywords_of(Scheme, chosen))
    model = {"fusion_layers": int(scheme.num_candidates > 0 or scheme.has_hints), **keywords_of(BpeattConfig, chosen)}
    _check_model(model)
    training = {"num_train_epochs": UNLIMITED_EPOCHS, **keywords_of(BpeattTrainingArguments, chosen)}
    if inputs.init_from and training["num_train_epochs"] == 0:
        training["num_train_epochs"] = 1  # No step is taken, but the other settings are checked as usual.
    return Plan(
        inputs,
        start,
        Recipe(**keywords_of(Recipe, chosen)),
        Adaptation(**keywords_of(Adaptation, chosen)),
        Synthesis(**keywords_of(Synthesis, chosen)),
        Cleaning(**keywords_of(Cleaning, chosen)),
        VocabularySize(**keywords_of(VocabularySize, chosen)),
        replace(scheme, pretokenized=True) if inputs.codes else scheme,  # subword-nmt splits at spaces only.
        NetworkConfig(**keywords_of(NetworkConfig, chosen)),
        SegmenterTraining(**keywords_of(SegmenterTraining, chosen)),
        Decoding(**keywords_of(Decoding, chosen)),
        model,
        device_defaults(training) | training,
        chosen,
        given,
    )


def _adjusted(implied: dict, inputs: Inputs, given: Settings, start: Start | None) -> dict:
    """What the user's own choices change in the rest."""
    void = names_in(VocabularySize) if start or inputs.codes else []
    if start and start.has_phrases:
        void.append("phrases")
    if "dropout" in given:
        void.append("dropout_warmup")  # A user's own rate holds from the start.
    if given.get("eval_strategy") == "no":
        void += ["patience", "average_checkpoints"]
    if inputs.target_segmentation:
        void += ["copy_slots", "near_words", *VARIATIONS]  # The labels are fixed, so no pair can be changed.
    adjusted = {name: value for name, value in implied.items() if name not in void}
    if inputs.init_from and start and "learning_rate" not in start.settings:
        adjusted["learning_rate"] *= _FINE_TUNING_RATE
    for kind in ("eval", "save"):
        if f"{kind}_steps" in given:
            adjusted[f"{kind}_strategy"] = "steps"
    return adjusted


def _check_model(model: Settings) -> None:
    for name, value in model.items():
        if name == "activation_function":
            is_valid = value in ACT2FN
        elif name in DROPOUTS:
            is_valid = 0 <= value < 1
        else:
            is_valid = isinstance(value, bool) or value >= (0 if name == "fusion_layers" else 1)
        if not is_valid:
            raise ValueError(f"{name} cannot be {value}")
    BpeattConfig(**model)
