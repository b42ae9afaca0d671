"""Fine-tuning a pretrained model."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import partial
from importlib.util import find_spec
from math import gcd
from pathlib import Path
from typing import Any, get_args

import torch
from huggingface_hub import metadata_load
from torch import nn
from transformers import GenerationConfig, PreTrainedConfig, PreTrainedModel

from ...config.arguments import VARIATIONS, BpeattTrainingArguments
from ...config.effects import Rule, refuse
from ...config.plan import Plan, Start
from ...config.presets import PRETRAINED
from ...config.resolution import DROPOUTS
from ...feeding.examples import Examples
from ...learning.material import Material
from ...learning.tokenizers import fit_segmenter
from ...modeling.modeling_fused import FUSED
from ...progress import log
from ...segmentation.scheme import Scheme, Side
from ...segmentation.splitter import Splitter
from ...segmentation.tokenization_bpeatt import BpeattTokenizer
from ...segmentation.vocabulary import RESERVED_TOKENS, WORD_START, Vocabulary
from ...storage import find_file
from ..builder import Builder, refuse_training_backwards
from ..loading import load_config, load_model
from ..registry import family_of
from .fast_training import forward_with_loss, use_quick_dropout
from .growth import grow_model, grown_tokenizer, missing_pieces
from .memory import check_memory
from .pieces import Pieces
from .prompts import architecture, coded_languages, find_code, is_t5, new_code, task_name, usual_instruction
from .tokenizer import StockTokenizer, lattice_scheme

_DEFAULT_METHOD = "bpe"
# The usual rates for those models. That of T5 was chosen on a dev set with t5-small, and falls for a wider one.
_LEARNING_RATES = {"marian": 1e-4, "m2m_100": 1e-4, "mbart": 3e-5, "t5": 3e-3, "mt5": 1e-3}
_LORA_RATE, _T5_SMALL_WIDTH = 1e-3, 512
_FUSION_HEADS = 8
_LONGEST_PIECE, _LONGEST_TRANSLATION = 24, 512
_KINDS_OF_LAYER = ("normalize_before", "rotary_positions", "gated_ffn")  # Turning one off is no default here.
_UNSUPPORTED = (
    "source_segmenter", "shared_draws", "draw_frequency", "rare_frequency", "rare_probability", "copy_slots",
    "near_words", "num_merges", "pretokenized", "lowercase", "word_marks", "dictionary_breaks", "target_segmentation",
    "mask_characters", "muon_factor", "consistency", "shared_spelling", "phrases", "dropout_warmup", *VARIATIONS,
)  # fmt: skip


class PretrainedBuilder(Builder[StockTokenizer]):
    def start(self, plan: Plan, tokenizer: StockTokenizer) -> Start:
        if not (name := plan.inputs.init_from):
            raise ValueError(f"{plan.inputs.tokenizer} is a pretrained model; start from it with --init-from")
        if (method := plan.given.get("method")) in ("bpeatt-plus", "wdpe-plus", "spm", "sgmr"):
            raise ValueError(f"{method} needs a vocabulary of its own; with a pretrained model try --method bpeatt")
        config = load_config(name)
        search = GenerationConfig.from_pretrained(name) if find_file(name, "generation_config.json") else None
        rate = _LEARNING_RATES[architecture(config)] * (
            min(1, _T5_SMALL_WIDTH / config.d_model) if is_t5(config) else 1
        )
        found = {
            "method": tokenizer.method or (_DEFAULT_METHOD if "num_candidates" not in plan.given else "bpeatt"),
            "preset": PRETRAINED,
            "learning_rate": max(rate, _LORA_RATE) if plan.given.get("lora") else rate,
            "beam": search and search.num_beams,
            "length_penalty": search and search.length_penalty,
            "fusion_layers": getattr(config, "fusion", {}).get("layers"),
        }
        scheme = asdict(tokenizer.scheme) if tokenizer.method else {}
        return Start(scheme | {name: value for name, value in found.items() if value is not None}, frozenset())

    def rules(self, plan: Plan) -> list[Rule]:
        config = load_config(str(plan.inputs.init_from))
        return [
            Rule(True, [*_UNSUPPORTED, "preset", "co_teaching"], "a pretrained model does not support it"),
            Rule(is_t5(config), DROPOUTS[1:], "T5 has one dropout rate"),
            Rule(not (plan.scheme.sample_source or plan.scheme.sample_target), ["draw_warmup"], "no side is drawn"),
            Rule(not plan.adaptation.lora, ["lora_rank"], "add --lora"),
        ]

    def check(self, plan: Plan) -> None:
        config, scheme = load_config(str(plan.inputs.init_from)), plan.scheme
        refuse({name: "the model of --init-from keeps its shape" for name in _KINDS_OF_LAYER if name in plan.given})
        if scheme.num_candidates and scheme.candidate not in ("bpe-dropout", "characters"):
            raise ValueError("with a pretrained model, candidate must be bpe-dropout or characters")
        if hasattr(config, "fusion") and not scheme.num_candidates:
            raise ValueError(f"{plan.inputs.init_from} has fusion, which it keeps; add --num-candidates 1")
        if architecture(config) == "marian":
            refuse_training_backwards(plan)
        if plan.adaptation.lora and find_spec("peft") is None:
            raise ImportError("--lora needs an optional extra: pip install peft")
        if plan.trains:
            check_memory(config, plan)

    def tokenizer(self, plan: Plan, material: Material, start: StockTokenizer | None) -> StockTokenizer:
        assert start is not None
        config, pieces, inputs = load_config(str(plan.inputs.init_from)), start.pieces, plan.inputs
        languages = coded_languages(config, pieces, inputs.src, inputs.tgt)
        codes = [new_code(pieces, language) for language in languages if not find_code(pieces, language)]
        new = Vocabulary([])
        if plan.trains and not pieces.has_two_vocabularies:
            new = missing_pieces(
                pieces, {side: material.counts([side], Scheme(), extra=False) for side in get_args(Side)}
            )
        if pieces.has_two_vocabularies and (plan.scheme.sample_target or plan.scheme.learned_segmenters()):
            raise ValueError("this model's target has a vocabulary of its own; use --method bpe or bpeatt")
        if codes or new.pieces:
            log.info("Adding what the model lacks: %s", ", ".join([*codes, f"{len(new.pieces):,} pieces"]))
            pieces = grown_tokenizer(pieces, new, codes)
        _set_languages(pieces, config, inputs.src, inputs.tgt)
        lattice = _lattice(pieces, plan, material) if plan.scheme.learned_segmenters() else None
        return StockTokenizer(pieces, plan.scheme, plan.recipe.method, lattice)

    def model(self, plan: Plan, tokenizer: StockTokenizer) -> PreTrainedModel:
        name = str(plan.inputs.init_from)
        config = load_config(name)
        # A layer that is skipped has no gradient, which stops distributed training.
        changes = {"encoder_layerdrop": 0.0, "decoder_layerdrop": 0.0} if not is_t5(config) else {}
        for setting in DROPOUTS & plan.given.keys():
            changes["dropout_rate" if is_t5(config) else setting] = plan.model[setting]
        model = load_model(name, "cpu", **changes)
        new_ids = grow_model(model, StockTokenizer.load(name).pieces, tokenizer.pieces)
        if plan.scheme.num_candidates:
            _add_fusion(model, plan, tokenizer.pieces)
        _describe(model, plan, tokenizer)
        for layer in (model.get_encoder(), model.get_decoder()) if architecture(config) == "marian" else ():
            layer.embed_positions.requires_grad_(False)  # Loading makes them trainable, but saving leaves them out.
        if plan.adaptation.lora:
            from .lora import add_lora

            add_lora(model, plan.adaptation.lora_rank, new_ids)
        return model

    def prepare(self, model: PreTrainedModel, examples: Examples, args: BpeattTrainingArguments) -> None:
        model.config.decoder_start_token_id = examples.frame.start
        model.config.length_ratio = round(float(examples.target_lengths.sum() / examples.source_lengths.sum()) + 0.5, 2)
        use_quick_dropout(model)

    def with_loss(self, wrapped: nn.Module, model: PreTrainedModel) -> Callable[..., Any]:
        return partial(forward_with_loss, wrapped, model)

    def loss_options(self, args: BpeattTrainingArguments | None) -> Mapping[str, object]:
        return {"loss_only": True, "smoothing": args.label_smoothing_factor if args else 0.0}

    def finish(self, model: PreTrainedModel) -> None:
        if hasattr(model, "peft_config"):
            from .lora import merge_lora

            merge_lora(model)


def _set_languages(pieces: Pieces, config: PreTrainedConfig, src: str, tgt: str) -> None:
    """So that the saved tokenizer adds the right codes by itself."""
    stock = pieces.stock
    if architecture(config) == "marian":
        stock.source_lang, stock.target_lang = src, tgt
        stock.init_kwargs |= {"source_lang": src, "target_lang": tgt}
    for setting, language in [("src_lang", src), ("tgt_lang", tgt)] if hasattr(stock, "src_lang") else ():
        code = str(find_code(pieces, language)).strip("_")
        # M2M100 and mBART-50 fail to load with a code that is not on their lists.
        if code in getattr(stock, "lang_code_to_id", [code]):
            setattr(stock, setting, code)
            stock.init_kwargs[setting] = code


def _lattice(pieces: Pieces, plan: Plan, material: Material) -> BpeattTokenizer:
    """The network scores every piece of its vocabulary, so that holds only those which the targets can use."""
    scheme = lattice_scheme(plan.scheme)
    words = (word.replace(" ", WORD_START) for word in material.counts(["target"], scheme, extra=True))
    spans = (
        word[start:end]
        for word in words
        for start in range(len(word))
        for end in range(start + 1, min(len(word), start + _LONGEST_PIECE) + 1)
    )
    usable = {span for span in spans if span in pieces.of_text} - set(RESERVED_TOKENS)
    vocabulary = Vocabulary(sorted(piece for piece in usable if usable.issuperset(piece)))
    plain = Splitter(vocabulary, Scheme(pretokenized=True), {})
    segmenter = fit_segmenter(scheme.target_segmenter, plain, replace(plan, scheme=scheme), material)
    return BpeattTokenizer(vocabulary, {scheme.target_segmenter: segmenter}, **asdict(scheme))


@torch.no_grad()
def _add_fusion(model: PreTrainedModel, plan: Plan, pieces: Pieces) -> None:
    config, scheme, encoder, is_new = (
        model.config,
        plan.scheme,
        model.get_encoder(),
        not hasattr(model.config, "fusion"),
    )
    config.fusion = {
        "layers": plan.model["fusion_layers"],
        "heads": gcd(config.d_model, _FUSION_HEADS),
        "candidates": scheme.num_candidates,
        "candidate_dropout": 1.0 if scheme.candidate == "characters" else scheme.bpe_dropout,
    }
    if is_new:  # In place, since a second copy of a large model may not fit.
        fused = FUSED[architecture(config)]
        model.__class__, config.__class__ = fused, fused.config_class
        vars(config).pop("model_type", None)
        model.add_adapter_to_encoder()
        encoder.fusion_adapter.scale.copy_(encoder.embed_tokens(torch.arange(pieces.size)).square().mean().sqrt())
    adapter, spare = encoder.fusion_adapter, (0, 0, 0, config.vocab_size - pieces.size)
    adapter.candidates, adapter.candidate_dropout = scheme.num_candidates, config.fusion["candidate_dropout"]
    adapter.halves, adapter.joins = (
        nn.functional.pad(pieces.halves, spare, value=-1),
        nn.functional.pad(pieces.joins, spare),
    )


def _describe(model: PreTrainedModel, plan: Plan, tokenizer: StockTokenizer) -> None:
    """Note what the model translates and where it comes from, and make plain `generate` search as we do."""
    config, search, name, decoding = model.config, model.generation_config, str(plan.inputs.init_from), plan.decoding
    config.source_language, config.target_language = plan.inputs.src, plan.inputs.tgt
    config.bleu_tokenizer = decoding.bleu_tokenizer
    vars(config).pop("auto_map", None)
    card = find_file(name, "README.md")
    config.base_license = ((card and metadata_load(card)) or {}).get("license", getattr(config, "base_license", None))
    config.base_model = getattr(config, "base_model", None) if Path(name).exists() else name
    if is_t5(config):
        tasks = getattr(config, "task_specific_params", None) or {}
        config.task_specific_params = {task_name(config): {"prefix": usual_instruction(config)}} | tasks

    frame = family_of(config).paired(config, tokenizer).frame  # type: ignore[attr-defined]
    config.decoder_start_token_id = search.decoder_start_token_id = frame.start
    search.forced_bos_token_id = next(iter(frame.before_target), None)
    search.max_length, search.num_beams = min(frame.positions, _LONGEST_TRANSLATION), decoding.beam
    search.length_penalty, search.early_stopping = (
        (decoding.length_penalty, True) if decoding.beam > 1 else (None, None)
    )
    search._from_model_config = False
