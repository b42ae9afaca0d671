"""Two Transformers side by side, each attending to its own source stream and to the other's."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from transformers import EncoderDecoderCache, GenerationMixin
from transformers.modeling_outputs import Seq2SeqLMOutput

from ...modeling.configuration_bpeatt import BpeattConfig
from ...modeling.loss import IGNORED, projected_cross_entropy
from ...modeling.modeling_bpeatt import CACHE, BpeattPreTrainedModel
from ...modeling.packing import Packing
from ...modeling.stacks import BpeattDecoder, BpeattEncoder, BpeattEncoderOutput


class SgmrConfig(BpeattConfig):
    model_type = "bpeatt-sgmr"
    _auto_class = None

    unigram_vocab_size: int = 8262
    # How often a layer goes without the other stream.
    encoder_drop_rate: float = 0.2
    decoder_drop_rate: float = 0.3
    rotates_across: bool = False  # Whether rotary positions hold between the streams too. In format 3 they did not.


def _gate(rate: float, training: bool) -> float:
    return float(torch.rand(()) >= rate) if training else 1 - rate


def split_streams(ids: Tensor, mask: Tensor, config: SgmrConfig) -> tuple[list[Tensor], Tensor]:
    """The places of each stream, and the ids renumbered within their stream."""
    is_eos = (ids == config.eos_token_id) & mask
    in_b = is_eos.cumsum(1) - is_eos.long() > 0
    return [mask & ~in_b, mask & in_b], torch.where(ids >= config.vocab_size, ids - config.vocab_size, ids)


class SgmrEncoder(nn.Module):
    main_input_name = "input_ids"

    def __init__(self, config: SgmrConfig, embeddings: list[nn.Embedding]) -> None:
        super().__init__()
        self.config = config
        self.streams: Any = nn.ModuleList(BpeattEncoder(config, embedding) for embedding in embeddings)

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None, **kwargs: Any) -> BpeattEncoderOutput:
        """The output's mask is 1 at stream A's places and 2 at stream B's."""
        mask = input_ids != self.config.pad_token_id if attention_mask is None else attention_mask.bool()
        places, ids = split_streams(input_ids, mask, self.config)
        packings = [Packing.of_lengths(stream.sum(1)) for stream in places]
        states = [
            stack.add_positions(stack.embed_tokens(packing.pad(ids[stream])) * stack.embed_scale, packing)
            for stack, stream, packing in zip(self.streams, places, packings, strict=True)
        ]
        for layers in zip(*(stack.layers for stack in self.streams), strict=True):
            below = [layer.read(rows, layer.self_attn_layer_norm) for layer, rows in zip(layers, states, strict=True)]
            for own, other in [(0, 1), (1, 0)]:
                layer, packing, other_packing = layers[own], packings[own], packings[other]
                within, _ = layer.self_attn(below[own], packing, packing.key_mask)
                across, _ = layers[other].self_attn(
                    below[own],
                    packing,
                    other_packing.key_mask,
                    (below[other], other_packing),
                    rotates_memory=self.config.rotates_across,
                )
                update = (within + _gate(self.config.encoder_drop_rate, self.training) * across) / 2
                states[own] = layer.feed_forward(layer.add(states[own], update, layer.self_attn_layer_norm))
        a, b = (
            Packing.of(stream).to_grid(stack.layer_norm(rows))
            for stack, stream, rows in zip(self.streams, places, states, strict=True)
        )
        return BpeattEncoderOutput(last_hidden_state=a + b, attention_mask=places[0] + 2 * places[1])


class SgmrForConditionalGeneration(BpeattPreTrainedModel, GenerationMixin):
    """`generate` decodes with the stream that `stream` names."""

    config_class = SgmrConfig
    config: SgmrConfig
    supports_gradient_checkpointing = False
    _tied_weights_keys: ClassVar = {
        f"decoders.{stream}.embed_tokens.weight": f"encoder.streams.{stream}.embed_tokens.weight" for stream in (0, 1)
    }

    def __init__(self, config: SgmrConfig) -> None:
        super().__init__(config)
        sizes = (config.vocab_size, config.unigram_vocab_size)
        self.encoder = SgmrEncoder(config, [nn.Embedding(size, config.d_model) for size in sizes])
        self.decoders: Any = nn.ModuleList(BpeattDecoder(config, nn.Embedding(size, config.d_model)) for size in sizes)
        self.stream = 0
        self.post_init()

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        encoder_outputs: BpeattEncoderOutput | None = None,
        labels: Tensor | None = None,
        smoothing: float = 0.0,
        num_items_in_batch: Tensor | int | None = None,
        **kwargs: Any,
    ) -> Seq2SeqLMOutput:
        """With `labels`, both streams' summed loss over both token counts; without, one stream's logits."""
        encoded = self.encoder(input_ids, attention_mask) if encoder_outputs is None else encoder_outputs
        if labels is None:
            assert decoder_input_ids is not None
            packing, caches = Packing(*decoder_input_ids.shape), kwargs.get(CACHE)
            states = packing.to_grid(self._decode(self.stream, decoder_input_ids, packing, encoded, caches))
            logits = states @ self.decoders[self.stream].embed_tokens.weight.T
            logits[..., self.config.never_generated_ids] = -torch.inf
            return Seq2SeqLMOutput(logits=logits, **{CACHE: caches})

        places, ids = split_streams(labels, labels != IGNORED, self.config)
        total: Any = 0
        for stream, where in enumerate(places):
            packing = Packing.of_lengths(where.sum(1))
            targets = nn.functional.pad(ids[where], (0, packing.filler), value=IGNORED)
            shifted = packing.to_grid(targets[:, None])[..., 0].roll(1, 1)
            shifted[:, :1] = self.config.decoder_start_token_id
            states = self._decode(stream, shifted, packing, encoded, None)
            total += projected_cross_entropy(states, self.decoders[stream].embed_tokens.weight, targets, smoothing)
        return Seq2SeqLMOutput(
            loss=total / ((labels != IGNORED).sum() if num_items_in_batch is None else num_items_in_batch)
        )

    def _decode(
        self, stream: int, ids: Tensor, packing: Packing, encoded: Any, caches: EncoderDecoderCache | None
    ) -> Tensor:
        stack = self.decoders[stream]
        own_cache, memory_cache = (
            (None, None) if caches is None else (caches.self_attention_cache, caches.cross_attention_cache)
        )
        seen = 0 if caches is None else int(caches.get_seq_length())
        causal = ids.new_ones((packing.length, seen + packing.length), dtype=torch.bool).tril(seen)
        places = Packing.of(encoded.attention_mask > 0)
        memory = places.to_rows(encoded.last_hidden_state), places
        own_keys, other_keys = (
            (encoded.attention_mask == 1 + which)[:, None, None, :] for which in (stream, 1 - stream)
        )

        rows = stack.add_positions(stack.embed_tokens(packing.to_rows(ids)) * stack.embed_scale, packing, seen)
        for layer in stack.layers:
            norm = layer.self_attn_layer_norm
            rows = layer.add(rows, layer.self_attn(layer.read(rows, norm), packing, causal, None, own_cache)[0], norm)
            norm = layer.encoder_attn_layer_norm
            own, other = (
                layer.encoder_attn(layer.read(rows, norm), packing, keys, memory, memory_cache)[0]
                for keys in (own_keys, other_keys)
            )
            update = (own + _gate(self.config.decoder_drop_rate, self.training) * other) / 2
            rows = layer.feed_forward(layer.add(rows, update, norm))
        return stack.layer_norm(rows)
