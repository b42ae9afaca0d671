"""The list of families, and which one a model, tokenizer or method belongs to."""

from transformers import PreTrainedConfig

from .interface import Family
from .native.family import NativeFamily
from .pretrained.family import PretrainedFamily
from .sgmr.family import SgmrFamily

FAMILIES: list[Family] = [NativeFamily(), SgmrFamily(), PretrainedFamily()]  # The first is the default.


def family_for(method: str) -> Family:
    return next((family for family in FAMILIES if method in family.methods), FAMILIES[0])


def family_of(config: PreTrainedConfig | dict, name: object = "this") -> Family:
    """`name` says in a refusal where the configuration came from."""
    kind = config.get("model_type") if isinstance(config, dict) else config.model_type
    for family in FAMILIES:
        if kind in family.model_types:
            return family
    raise ValueError(
        f"{name} describes a {kind} model, not one made by `bpeatt train`, nor Marian, M2M100, NLLB, mBART or T5"
    )


def family_of_tokenizer(config: dict) -> Family | None:
    """From the contents of a `tokenizer_config.json`."""
    name = str(config.get("tokenizer_class")).removesuffix("Fast")
    return next((family for family in FAMILIES if name in family.tokenizer_classes), None)
