"""Stock translation models with the fusion adapter.

Each has a model type of its own. As the stock class, a checkpoint would load without its adapter and say nothing.
"""

from typing import Any

import transformers
from torch import Tensor, nn

from .adapter import FusionAdapter
from .configuration_bpeatt import BpeattConfig


def fused_embeddings(encoder: nn.Module, input_ids: Tensor) -> Tensor:
    """What the encoder takes as `inputs_embeds`. Only Marian scales outside its embedding layer."""
    return encoder.fusion_adapter(input_ids, encoder.embed_tokens) * getattr(encoder, "embed_scale", 1)  # type: ignore[operator]


def _fuse(encoder: nn.Module, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
    kwargs = dict(zip(("input_ids", "attention_mask"), args, strict=False)) | kwargs
    if kwargs.get("input_ids") is None:
        raise ValueError("inputs_embeds is not supported: fusion finds the rare words in input_ids")
    return (), kwargs | {"input_ids": None, "inputs_embeds": fused_embeddings(encoder, kwargs["input_ids"])}


class WithFusion:
    """`config.fusion` holds the adapter's `layers`, `heads`, `candidates` and `candidate_dropout`."""

    def __init__(self: Any, config: transformers.PreTrainedConfig) -> None:
        super().__init__(config)  # type: ignore[call-arg]
        self.add_adapter_to_encoder()

    def add_adapter_to_encoder(self: Any) -> None:
        encoder, fusion = self.get_encoder(), self.config.fusion
        shape = BpeattConfig(
            vocab_size=self.config.vocab_size,
            d_model=self.config.d_model,
            encoder_attention_heads=fusion["heads"],
            decoder_attention_heads=fusion["heads"],
            fusion_layers=fusion["layers"],
        )
        encoder.fusion_adapter = FusionAdapter(shape, fusion["candidates"], fusion["candidate_dropout"])
        encoder.register_forward_pre_hook(_fuse, with_kwargs=True)


def _with_fusion(stock: Any) -> Any:
    own = {"__module__": __name__}
    kind = {"model_type": f"bpeatt-{stock.config_class.model_type}"}
    config: Any = type(f"Fused{stock.config_class.__name__}", (stock.config_class,), own | kind)
    model: Any = type(f"Fused{stock.__name__}", (WithFusion, stock), own | {"config_class": config})
    config.register_for_auto_class()
    model.register_for_auto_class("AutoModelForSeq2SeqLM")
    globals().update({config.__name__: config, model.__name__: model})  # A checkpoint names them.
    return model


_STOCK = ("MarianMTModel", *(f"{name}ForConditionalGeneration" for name in ("M2M100", "MBart", "T5", "MT5")))
# By the stock model type.
FUSED = {
    stock.config_class.model_type: _with_fusion(stock) for stock in (getattr(transformers, name) for name in _STOCK)
}
