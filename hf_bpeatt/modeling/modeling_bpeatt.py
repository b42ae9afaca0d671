"""The `transformers` model classes."""

import json
import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from transformers import DynamicCache, EncoderDecoderCache, GenerationMixin, PreTrainedModel
from transformers import initialization as init
from transformers.modeling_outputs import Seq2SeqLMOutput, Seq2SeqModelOutput
from transformers.utils import GENERATION_CONFIG_NAME, cached_file, can_return_tuple

from .configuration_bpeatt import BpeattConfig
from .loss import IGNORED, projected_cross_entropy
from .packing import Packing
from .phrases import Phrases
from .stacks import BpeattDecoder, BpeattEncoder, BpeattEncoderOutput, States, Wanted

# The supported releases of transformers differ in what they call the cache.
CACHE = "cache" if "cache" in {item.name for item in fields(Seq2SeqLMOutput)} else "past_key_values"
_OF_FETCHING = ("cache_dir", "local_files_only", "token", "revision", "subfolder")


@dataclass
class BpeattModelOutput(Seq2SeqModelOutput):
    fusion_attentions: tuple[Tensor, ...] | None = None


@dataclass
class BpeattLMOutput(Seq2SeqLMOutput):
    fusion_attentions: tuple[Tensor, ...] | None = None


class BpeattPreTrainedModel(PreTrainedModel):
    config_class = BpeattConfig
    config: BpeattConfig
    base_model_prefix = "model"
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _no_split_modules: ClassVar = ["EncoderLayer", "DecoderLayer", "Fusion"]

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        width = self.config.d_model
        if isinstance(module, nn.Linear) and module.bias is not None:
            init.xavier_uniform_(module.weight, gain=2**-0.5)
            init.zeros_(module.bias)
        elif isinstance(module, nn.Embedding | nn.Linear):
            init.normal_(module.weight, std=width**-0.5)
        elif isinstance(module, nn.LayerNorm):
            init.ones_(module.weight)
            init.zeros_(module.bias)
        elif isinstance(module, Phrases):
            init.zeros_(module.weight)
            init.zeros_(module.pairs)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike | None, *args: Any, **kwargs: Any) -> Any:
        # transformers takes a damaged generation config for a missing one, and would search with a beam of 1.
        name = pretrained_model_name_or_path
        place = {key: kwargs[key] for key in _OF_FETCHING if kwargs.get(key) is not None}
        if name is not None and (
            path := cached_file(name, GENERATION_CONFIG_NAME, _raise_exceptions_for_missing_entries=False, **place)
        ):
            try:
                json.loads(Path(path).read_bytes())
            except ValueError as error:
                raise ValueError(f"{path} is damaged ({error}); copy or download it again") from None
        return super().from_pretrained(name, *args, **kwargs)

    def save_pretrained(self, *args: Any, **kwargs: Any) -> None:
        # transformers lists only the class that is being saved.
        if self._auto_class is not None:
            self.config.auto_map = {
                "AutoModel": "modeling_bpeatt.BpeattModel",
                "AutoModelForSeq2SeqLM": "modeling_bpeatt.BpeattForConditionalGeneration",
            }
        super().save_pretrained(*args, **kwargs)


class BpeattModel(BpeattPreTrainedModel):
    """The fusion encoder and the decoder, without the output projection.

    Args:
        config: Its shape.

    Example:
        ```python
        states = AutoModel.from_pretrained("model").get_encoder()(**inputs).last_hidden_state
        ```
    """

    _tied_weights_keys: ClassVar = {
        "encoder.embed_tokens.weight": "shared.weight",
        "decoder.embed_tokens.weight": "shared.weight",
    }

    def __init__(self, config: BpeattConfig) -> None:
        super().__init__(config)
        self.shared = nn.Embedding(config.vocab_size, config.d_model)
        self.encoder = BpeattEncoder(config, nn.Embedding(config.vocab_size, config.d_model))
        self.decoder = BpeattDecoder(config, nn.Embedding(config.vocab_size, config.d_model))
        self.post_init()

    def get_input_embeddings(self) -> nn.Embedding:
        return self.shared

    def set_input_embeddings(self, embedding: nn.Embedding) -> None:
        self.shared = self.encoder.embed_tokens = self.decoder.embed_tokens = embedding

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
        encoder_outputs: BpeattEncoderOutput | None = None,
        use_cache: bool | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        cache: EncoderDecoderCache | None = None,
        past_key_values: EncoderDecoderCache | None = None,
        **kwargs: Any,
    ) -> BpeattModelOutput:
        if decoder_input_ids is None:
            raise ValueError("pass labels or decoder_input_ids; for the encoder alone, call get_encoder()")
        for name in ("inputs_embeds", "decoder_inputs_embeds"):
            if kwargs.get(name) is not None:
                raise ValueError(f"{name} is not supported: fusion reads its markers from input_ids")
        attentions = self.config.output_attentions if output_attentions is None else output_attentions
        hidden_states = self.config.output_hidden_states if output_hidden_states is None else output_hidden_states
        caches = past_key_values if cache is None else cache
        if caches is None and use_cache and not self.training:
            caches = EncoderDecoderCache(DynamicCache(), DynamicCache())

        if encoder_outputs is None:
            if input_ids is None:
                raise ValueError("pass input_ids or encoder_outputs")
            encoded = self.encoder(input_ids, attention_mask, attentions, hidden_states)
        else:
            encoded = BpeattEncoderOutput(encoder_outputs[0]) if isinstance(encoder_outputs, tuple) else encoder_outputs
        kept = _source_mask(encoded, attention_mask)
        packing = Packing(*decoder_input_ids.shape)
        memory = _memory(encoded.last_hidden_state, kept, caches, attentions)
        states = self.decoder(
            decoder_input_ids, packing, memory, decoder_attention_mask, caches, Wanted(attentions, hidden_states)
        )
        last = packing.to_grid(states.rows)
        return BpeattModelOutput(
            last_hidden_state=last,
            decoder_hidden_states=(*states.grids, last) if hidden_states else None,
            decoder_attentions=tuple(states.attentions) if attentions else None,
            cross_attentions=tuple(states.cross_attentions) if attentions else None,
            encoder_last_hidden_state=encoded.last_hidden_state,
            encoder_hidden_states=encoded.hidden_states,
            encoder_attentions=encoded.attentions,
            fusion_attentions=encoded.get("fusion_attentions"),
            **{CACHE: caches},
        )


def _source_mask(encoded: BpeattEncoderOutput, attention_mask: Tensor | None) -> Tensor:
    """The encoder's own mask, since the input's also covers markers and candidates."""
    if encoded.get("attention_mask") is not None:
        return encoded["attention_mask"].bool()
    # A caller rebuilt the output from its states alone; the places without a state are zero.
    has_state = encoded.last_hidden_state.any(2)
    return has_state if attention_mask is None else has_state & attention_mask.bool()


def _memory(grid: Tensor, kept: Tensor, caches: EncoderDecoderCache | None, is_shown: bool) -> States:
    """The source's states for the decoder. They keep their places if the attention on them is shown."""
    length = 0 if caches is None else int(caches.cross_attention_cache.get_seq_length())
    if is_shown or (caches is not None and caches.is_compileable):  # A static cache is as long as the input.
        packing = Packing.of(kept)
    elif length:
        # The keys are cached, so only their mask is needed. Unlike packing, this does not wait for a GPU.
        packing = Packing(len(kept), length, torch.arange(length, device=kept.device) < kept.sum(1, keepdim=True))
    else:
        packing = Packing.of_lengths(kept.sum(1))
    return States(grid[0, :0] if length else packing.pad(grid[kept]), packing)


def _interleave_halves(rows: Tensor) -> Tensor:
    return torch.stack(rows.chunk(2), dim=1).flatten(0, 1) if len(rows) else rows


class BpeattForConditionalGeneration(BpeattPreTrainedModel, GenerationMixin):
    """The translation model.

    Args:
        config: Its shape.

    Example:
        ```python
        model = AutoModelForSeq2SeqLM.from_pretrained("model")
        ids = model.generate(**tokenizer(["A dog runs."], padding=True, return_tensors="pt"))
        tokenizer.batch_decode(ids, skip_special_tokens=True)
        ```
    """

    _tied_weights_keys: ClassVar = {"lm_head.weight": "model.shared.weight"}

    def __init__(self, config: BpeattConfig) -> None:
        super().__init__(config)
        self.model = BpeattModel(config)
        self.lm_head = nn.Linear(config.d_model, config.vocab_size, bias=False)
        self.generation_config.max_length = config.max_position_embeddings  # The stock limit is 20 tokens.
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
        encoder_outputs: BpeattEncoderOutput | None = None,
        labels: Tensor | None = None,
        use_cache: bool | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        smoothing: float = 0.0,
        loss_only: bool = False,
        consistency: float = 0.0,
        generating: bool = False,
        with_slots: bool = False,
        num_items_in_batch: Tensor | int | None = None,
        cache: EncoderDecoderCache | None = None,
        past_key_values: EncoderDecoderCache | None = None,
        **kwargs: Any,
    ) -> BpeattLMOutput:
        """Run the model on a batch. The arguments not listed are Marian's.

        Args:
            smoothing: Label smoothing.
            loss_only: Skip padding and never build the logits, which is much faster.
            consistency: With `loss_only`, the weight of the disagreement between the batch's two halves, which must
                have the same labels.
            generating: Take markers and line breaks out of the logits. `generate` sets it.
            with_slots: While generating, leave the copy slots in.

        Returns:
            Marian's outputs, and `fusion_attentions`.
        """
        if labels is not None:
            if decoder_input_ids is None:
                decoder_input_ids = self.prepare_decoder_input_ids_from_labels(labels)
            tokens = (labels != IGNORED).sum() if num_items_in_batch is None else num_items_in_batch
            # An adapter on the output layer has to be called, so it cannot take the short cut.
            if loss_only and input_ids is not None and encoder_outputs is None and type(self.lm_head) is nn.Linear:
                total = self._summed_loss(input_ids, attention_mask, decoder_input_ids, labels, smoothing, consistency)
                return BpeattLMOutput(loss=total / tokens)
        if consistency:
            raise ValueError("consistency needs labels and loss_only=True, and no adapter on lm_head")

        outputs = dict(
            self.model(
                input_ids,
                attention_mask,
                decoder_input_ids,
                decoder_attention_mask,
                encoder_outputs,
                use_cache,
                output_attentions,
                output_hidden_states,
                cache,
                past_key_values,
                return_dict=True,
                **kwargs,
            )
        )
        logits = self.lm_head(outputs.pop("last_hidden_state"))
        if generating:
            slots = () if with_slots else self.config.slot_token_ids
            logits[..., [*self.config.never_generated_ids, *slots]] = -torch.inf
        if labels is not None:
            total = nn.functional.cross_entropy(
                logits.flatten(0, 1).float(), labels.flatten(), label_smoothing=smoothing, reduction="sum"
            )
            outputs["loss"] = total / tokens
        return BpeattLMOutput(logits=logits, **outputs)

    def _summed_loss(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None,
        decoder_input_ids: Tensor,
        labels: Tensor,
        smoothing: float,
        consistency: float,
    ) -> Tensor:
        # Nothing after a sentence's last label can affect the loss. Packing waits for a GPU, so it comes first.
        packing = Packing.of((labels != IGNORED).flip(1).cumsum(1).flip(1) > 0)
        embedded, kept, _ = self.model.encoder.embed(input_ids, attention_mask, need_weights=False)
        memory = self.model.encoder.transform(embedded, Packing.of_lengths(kept.sum(1)), Wanted())
        states = self.model.decoder(decoder_input_ids, packing, memory, None, None, Wanted())
        rows, targets = states.rows, packing.real(packing.to_rows(labels))
        if consistency:
            if len(labels) % 2 or not torch.equal(*labels.chunk(2)):
                raise ValueError("with consistency, the second half of the batch must repeat the first half's labels")
            rows, targets = packing.pad(_interleave_halves(packing.real(rows))), _interleave_halves(targets)
        targets = nn.functional.pad(targets, (0, packing.filler), value=IGNORED)
        return projected_cross_entropy(rows, self.lm_head.weight, targets, smoothing, consistency)

    def prepare_decoder_input_ids_from_labels(self, labels: Tensor) -> Tensor:
        shifted = nn.functional.pad(labels[:, :-1], (1, 0), value=self.config.decoder_start_token_id)
        return shifted.masked_fill(shifted == IGNORED, self.config.pad_token_id)

    def prepare_inputs_for_generation(self, input_ids: Tensor, **kwargs: Any) -> dict[str, Any]:
        # Not through `suppress_tokens`, which a caller's own list would replace.
        return super().prepare_inputs_for_generation(input_ids, **kwargs) | {"generating": True}

    def _reorder_cache(self, caches: EncoderDecoderCache, beams: Tensor) -> EncoderDecoderCache:
        # The beams of one sentence share its source, so that half of the cache never changes.
        caches.self_attention_cache.reorder_cache(beams)
        return caches


# At import, so that saving a loaded model again keeps its code beside it.
BpeattModel.register_for_auto_class("AutoModel")
BpeattForConditionalGeneration.register_for_auto_class("AutoModelForSeq2SeqLM")
