"""The list of families, and which one a model or method belongs to."""

from transformers import PreTrainedConfig

from .interface import Family
from .native.family import NativeFamily
from .sgmr.family import SgmrFamily

FAMILIES: list[Family] = [NativeFamily(), SgmrFamily()]  # The first is the default.


def family_for(method: str) -> Family:
    return next((family for family in FAMILIES if method in family.methods), FAMILIES[0])


def family_of(config: PreTrainedConfig | dict, name: object = "this") -> Family:
    """`name` says in a refusal where the configuration came from."""
    kind = config.get("model_type") if isinstance(config, dict) else config.model_type
    for family in FAMILIES:
        if family.config_class.model_type == kind:
            return family
    raise ValueError(f"{name} describes a {kind} model, not one made by `bpeatt train`")
