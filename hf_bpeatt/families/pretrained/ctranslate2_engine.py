"""A pretrained model on CTranslate2, through that library's own converters."""

import copy
from collections.abc import Callable
from functools import cached_property, partial
from types import SimpleNamespace

import ctranslate2
import numpy as np
import torch
from ctranslate2.converters.transformers import BartLoader, M2M100Loader, T5Loader
from ctranslate2.specs import TransformerSpec
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel

from ...segmentation.ragged import Ragged
from ...segmentation.splitter import Segmentation
from ...segmentation.words import distinct_rows
from ..ctranslate2_model import Loader
from ..ctranslate2_search import search_with
from ..search import Hypothesis, Search, length_batches
from .prompts import architecture, is_t5
from .tokenizer import StockTokenizer

# Marian's own converter would drop the row of <pad>, which fine-tuning may have made more than zeros.
_CONVERTERS = {"marian": BartLoader, "m2m_100": M2M100Loader, "mbart": BartLoader, "t5": T5Loader, "mt5": T5Loader}
_ACTIVATIONS = ("relu", "gelu", "gelu_new", "swish", "silu")
_WORDS_PER_FUSION = 1024


def obstacle(config: PreTrainedConfig) -> str | None:
    if (activation := config.dense_act_fn if is_t5(config) else config.activation_function) not in _ACTIVATIONS:
        return f"the activation {activation}"
    if not is_t5(config) and config.encoder_attention_heads != config.decoder_attention_heads:
        return "different numbers of heads"
    return None


class CTranslate2Engine:
    def __init__(self, model: PreTrainedModel, tokenizer: StockTokenizer, int8: bool) -> None:
        self.model, self.tokenizer = model, tokenizer
        self.loader = Loader(partial(_model_spec, model), tokenizer.frame, model.device, int8)

    def search(
        self, sources: Segmentation, limits: np.ndarray, search: Search, advance: Callable[[int], object]
    ) -> list[list[Hypothesis]]:
        frame, saved = self.tokenizer.frame, self.model.generation_config
        sentences = frame.sources(sources.sentences)
        if hasattr(self.model.config, "fusion"):
            sentences, table = self._fold_fusion(sentences)
            translator = self.loader.load_again(table.cpu().numpy())
        else:
            translator = self._plain
        return search_with(
            *(translator, [sentences], frame, limits, search, advance),
            forbidden=[*(saved.bad_words_ids or ()), *([token] for token in saved.suppress_tokens or ())],
            no_repeat_ngram_size=saved.no_repeat_ngram_size or 0,
            repetition_penalty=saved.repetition_penalty or 1,
        )

    @cached_property
    def _plain(self) -> ctranslate2.Translator:
        return self.loader.load([self.model.get_encoder().embed_tokens.weight.detach().cpu().numpy()])

    @torch.no_grad()
    def _fold_fusion(self, sentences: Ragged) -> tuple[Ragged, Tensor]:
        """The sentences as rows of a new embedding table that holds only what they use, and that table."""
        encoder, split = self.model.get_encoder(), self.tokenizer.in_words(sentences)
        table, (words, which) = encoder.embed_tokens.weight, distinct_rows(split.words)
        rows, vectors = Ragged(np.arange(len(words.values)), words.offsets), table[words.values]
        scale = getattr(encoder.embed_tokens, "embed_scale", 1)  # CTranslate2 applies it itself.
        rare = np.flatnonzero(words.lengths > 1)
        for batch in length_batches(words.lengths[rare], _WORDS_PER_FUSION):
            ids = torch.from_numpy(words.take(rare[batch]).padded(self.tokenizer.frame.pad)).to(table.device)
            fused = encoder.fusion_adapter(ids, encoder.embed_tokens)[ids != self.tokenizer.frame.pad]
            vectors[rows.take(rare[batch]).values] = fused / scale
        return rows.take(which).regroup(split.sentence_offsets), vectors


@torch.no_grad()
def _model_spec(model: PreTrainedModel, tables: list[np.ndarray]) -> TransformerSpec:
    config = copy.copy(model.config)  # The converters write to it.
    config.normalize_before = config.normalize_embedding = architecture(config) == "mbart"
    config.scale_decoder_outputs = getattr(config, "scale_decoder_outputs", False)  # mT5 never does.
    parts = dict(model.named_children()) | dict(model.named_buffers(recurse=False))
    spec = _CONVERTERS[architecture(config)]().get_model_spec(SimpleNamespace(config=config, **parts))
    (spec.encoder.embeddings[0].weight,) = tables
    spec.config.layer_norm_epsilon = getattr(config, "layer_norm_epsilon", 1e-5)
    return spec
