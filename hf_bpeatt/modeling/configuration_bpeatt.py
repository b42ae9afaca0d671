"""The model's configuration: Marian's field names, plus fusion and a few variants of the layers."""

from typing import Annotated, Any, ClassVar

from transformers import PreTrainedConfig

FORMAT_VERSION = 4


class BpeattConfig(PreTrainedConfig):
    """The shape of a model. With `fusion_layers=0` its defaults describe a stock Marian model.

    Args:
        vocab_size: `len(tokenizer)`.
        **fields: Marian's, and the ones that `bpeatt train --help` explains under "the model".

    Example:
        >>> BpeattConfig(vocab_size=1262, d_model=256, rotary_positions=True).hidden_size
        256
    """

    model_type = "bpeatt"
    keys_to_ignore_at_inference: ClassVar = ["cache", "past_key_values"]
    attribute_map: ClassVar = {
        "hidden_size": "d_model",
        "num_attention_heads": "encoder_attention_heads",
        "num_hidden_layers": "encoder_layers",
    }

    vocab_size: int = 8262
    d_model: Annotated[int, "the width of the embeddings and layers"] = 512
    encoder_layers: Annotated[int, "layers of the encoder"] = 6
    encoder_ffn_dim: Annotated[int, "the width of their feed-forward blocks"] = 2048
    encoder_attention_heads: Annotated[int, "their attention heads"] = 8
    decoder_layers: Annotated[int, "layers of the decoder"] = 6
    decoder_ffn_dim: Annotated[int, "the width of their feed-forward blocks"] = 2048
    decoder_attention_heads: Annotated[int, "their attention heads"] = 8
    activation_function: Annotated[str, "of the feed-forward blocks, such as relu, gelu or silu"] = "relu"
    dropout: Annotated[float, "the rate on the embeddings and on each block's output"] = 0.1
    attention_dropout: Annotated[float, "the rate on attention weights"] = 0.0
    activation_dropout: Annotated[float, "the rate inside the feed-forward blocks"] = 0.0
    scale_embedding: bool = True
    normalize_before: Annotated[bool, "normalise before each block instead of after it"] = False
    rotary_positions: Annotated[bool, "rotary positions in self-attention, instead of added sinusoids"] = False
    gated_ffn: Annotated[bool, "feed-forward blocks multiply two projections; with silu that is SwiGLU"] = False
    # Positions are computed, so this limits nothing. Stock scripts read it.
    max_position_embeddings: int = 1024

    fusion_layers: Annotated[
        int, "layers of Dynamic Self-Attention; by default 1 with candidates, slots or near words"
    ] = 1
    open_token_id: int | None = 3
    separator_token_id: int | None = 4
    close_token_id: int | None = 5
    # Pairs of source pieces with a vector of their own. `BpeattTrainer` finds them and sets this.
    num_phrases: int = 0
    # Besides the markers, `generate` never emits these: padding, <unk>, and the bytes that break a line.
    forbidden_token_ids: tuple[int, ...] | list[int] = (0, 2, 16, 17, 18, 19, 34, 35, 36)

    # The copy slots, once training has taught them. Only `Translator` can fill them, so plain `generate` emits none.
    slot_token_ids: tuple[int, ...] | list[int] = ()

    # What training saw, in pieces: the longest source, and target length over source length.
    longest_source: int = 256
    length_ratio: float = 1.0
    source_language: str | None = None
    target_language: str | None = None
    # Tells whether a tokenizer belongs to these weights.
    vocabulary_digest: str | None = None
    # What `bpeatt train` used, so that fine-tuning can go on alike.
    preset: str | None = None
    bleu_tokenizer: str | None = None

    pad_token_id: int = 0
    eos_token_id: int = 1
    bos_token_id: int | None = None
    decoder_start_token_id: int = 0
    is_encoder_decoder: bool = True
    tie_word_embeddings: bool = True
    use_cache: bool = True
    format_version: int = FORMAT_VERSION

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise ValueError(
                f"this model has format version {self.format_version}, but this hf-bpeatt reads up to "
                f"{FORMAT_VERSION}: upgrade hf-bpeatt"
            )
        self.format_version = FORMAT_VERSION  # Saving again writes today's fields.
        for heads in (self.encoder_attention_heads, self.decoder_attention_heads):
            if heads < 1 or self.d_model % heads or self.d_model % 2:
                raise ValueError(f"d_model ({self.d_model}) must be even and a multiple of the {heads} attention heads")
            if self.rotary_positions and self.d_model % (2 * heads):
                raise ValueError(f"rotary positions need an even head width, not {self.d_model} / {heads}")
        if not self.tie_word_embeddings:
            raise ValueError("both sides and the output share one embedding table, so tie_word_embeddings stays true")
        super().__post_init__(**kwargs)

    @property
    def marker_token_ids(self) -> list[int]:
        markers = (self.open_token_id, self.separator_token_id, self.close_token_id)
        return [marker for marker in markers if marker is not None]

    @property
    def never_generated_ids(self) -> list[int]:
        return [*self.marker_token_ids, *self.forbidden_token_ids]


BpeattConfig.register_for_auto_class()
