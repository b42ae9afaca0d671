"""Making our own model, or going on from one."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import cast

import torch
from safetensors.numpy import save
from transformers import GenerationConfig, PreTrainedModel

from ...config.arguments import VARIATIONS, BpeattTrainingArguments
from ...config.effects import Rule
from ...config.inputs import Inputs
from ...config.methods import nearest_method
from ...config.plan import Plan, Start
from ...config.presets import PRETRAINED, nearest_preset
from ...config.resolution import DROPOUTS
from ...config.settings import names_in
from ...feeding.examples import Examples
from ...feeding.variation import Variation
from ...learning.dictionary import learn_dictionary
from ...learning.lexicon import learn_lexicon
from ...learning.material import Material, sample_sentences
from ...learning.phrases import MOST_SENTENCES, learn_phrases
from ...learning.shortlist import MOST_PAIRS, learn_shortlist
from ...learning.spelling import Spelling
from ...learning.tokenizers import build_tokenizer
from ...modeling.configuration_bpeatt import BpeattConfig
from ...modeling.fusion import Fusion
from ...modeling.modeling_bpeatt import BpeattForConditionalGeneration
from ...progress import log
from ...segmentation.segmenters import NeuralSegmenter
from ...segmentation.tokenization_bpeatt import BpeattTokenizer
from ...segmentation.vocabulary import EOS, FIRST_BYTE, PAD
from ...storage import FETCH_AGAIN, find_file, read_json
from ...text.lexicon import Lexicon, lexicon_of
from ..builder import Builder, refuse_training_backwards
from ..loading import load_model, load_tokenizer
from ..registry import family_of
from .family import SHORTLIST_FILE

_DICTIONARY_PAIRS = 50_000


class NativeBuilder(Builder[BpeattTokenizer]):
    def start(self, plan: Plan, tokenizer: BpeattTokenizer) -> Start:
        settings = asdict(tokenizer.scheme) | {"method": tokenizer.method or nearest_method(tokenizer.scheme)}
        for segmenter in tokenizer.splitter.segmenters.values():
            if isinstance(segmenter, NeuralSegmenter):  # If it is trained anew, it keeps its size.
                network = segmenter.network.settings
                settings |= {
                    f"segmenter_{size}": getattr(network, size) for size in ("layers", "width", "ffn_dim", "heads")
                }
        start = Start(settings, frozenset(tokenizer.splitter.segmenters))
        if not (name := plan.inputs.init_from):
            return start
        model = load_model(name, "cpu")
        family_of(model.config).paired(model.config, tokenizer)
        config, search = model.config, model.generation_config
        shape = {setting: getattr(config, setting) for setting in names_in(BpeattConfig)}
        # Format 3 kept the preset and BLEU's tokenizer only in the run's record.
        record = None if config.preset else find_file(name, "run.json")
        recipe = read_json(record, FETCH_AGAIN)["settings"] if record else vars(config)
        found = {
            "preset": recipe.get("preset") or nearest_preset(shape),
            "bleu_tokenizer": recipe.get("bleu_tokenizer") if config.target_language == plan.inputs.tgt else None,
            "phrases": config.num_phrases or None,
            "beam": search.num_beams,
            "length_penalty": search.length_penalty,
        }
        if not config.fusion_layers:
            del shape["fusion_layers"]  # It can gain some.
        settings |= shape | {setting: value for setting, value in found.items() if value is not None}
        return replace(start, settings=settings, has_phrases=config.num_phrases > 0)

    def tokenizer(self, plan: Plan, material: Material, start: BpeattTokenizer | None) -> BpeattTokenizer:
        return start if start and not plan.trains else build_tokenizer(plan, material, start)

    def rules(self, plan: Plan) -> list[Rule]:
        lora = Rule(True, ["lora", "lora_rank"], "LoRA is for pretrained models; ours are small enough to train whole")
        return [*super().rules(plan), lora]

    def check(self, plan: Plan) -> None:
        refuse_training_backwards(plan)
        if plan.recipe.preset == PRETRAINED:
            raise ValueError(f"the preset {PRETRAINED} has no shape; it needs a Hub model as --init-from")

    def model(self, plan: Plan, tokenizer: BpeattTokenizer) -> PreTrainedModel:
        if name := plan.inputs.init_from:
            model = load_model(name, "cpu", **{setting: plan.model[setting] for setting in DROPOUTS})
            _add_pieces(model, load_tokenizer(name), tokenizer)
            model.config.vocabulary_digest = tokenizer.vocabulary.digest
            if plan.model["fusion_layers"] > model.config.fusion_layers:
                model.config.fusion_layers = plan.model["fusion_layers"]
                model.get_encoder().fusion = Fusion(model.config)
                model.get_encoder().fusion.silence()
        else:
            config = BpeattConfig(vocab_size=len(tokenizer), longest_source=0, **plan.model)
            model = BpeattForConditionalGeneration(config)
            if weight := plan.training.get("shared_spelling"):
                Spelling(tokenizer.vocabulary.pieces, model.get_input_embeddings().weight, weight).initialize()
        return self.described(model, plan)

    def described(self, model: PreTrainedModel, plan: Plan) -> PreTrainedModel:
        """Note in the model's configuration what it translates, how it is trained, and how to search."""
        config, decoding = model.config, plan.decoding
        config.source_language, config.target_language = plan.inputs.src, plan.inputs.tgt
        config.preset, config.bleu_tokenizer = plan.recipe.preset, decoding.bleu_tokenizer
        model.generation_config = GenerationConfig(
            decoder_start_token_id=PAD,
            pad_token_id=PAD,
            eos_token_id=EOS,
            max_length=config.max_position_embeddings,
            num_beams=decoding.beam,
            # Stopping once `beam` hypotheses have ended is fairseq's rule, which the papers used.
            **({"length_penalty": decoding.length_penalty, "early_stopping": True} if decoding.beam > 1 else {}),
        )
        return model

    def prepare(self, model: PreTrainedModel, examples: Examples, args: BpeattTrainingArguments) -> None:
        # Translation uses the lengths to split paragraphs and to stop a model that loops.
        config, vocabulary = model.config, cast(BpeattTokenizer, examples.tokenizer).vocabulary
        config.longest_source = max(config.longest_source, int(examples.source_lengths.max()))
        config.length_ratio = round(float(examples.target_lengths.sum() / examples.source_lengths.sum()), 2)
        config.vocabulary_digest = vocabulary.digest
        examples.variation = _variation(examples, args)
        if examples.variation and examples.variation.has_slots:
            config.slot_token_ids = vocabulary.slot_ids
        if not args.phrases or config.num_phrases:
            return
        if hasattr(model, "peft_config"):
            raise ValueError("an adapter cannot save new phrases; leave the setting phrases at 0")
        if len(pairs := learn_phrases(examples.sample(MOST_SENTENCES, "source"), args.phrases)):
            log.info("Found %s phrases", f"{len(pairs):,}")
            model.get_encoder().add_phrases(torch.from_numpy(pairs))

    def loss_options(self, args: BpeattTrainingArguments | None) -> Mapping[str, object]:
        if args is None:
            return {"loss_only": True}
        return {"loss_only": True, "smoothing": args.label_smoothing_factor, "consistency": args.consistency}

    def save_extras(self, examples: Examples, folder: Path) -> None:
        sources, targets = examples.sample(MOST_PAIRS, "source"), examples.sample(MOST_PAIRS, "target")
        (folder / SHORTLIST_FILE).write_bytes(save(learn_shortlist(sources, targets, len(examples.tokenizer))))


def _variation(examples: Examples, args: BpeattTrainingArguments) -> Variation | None:
    tokenizer, strengths = cast(BpeattTokenizer, examples.tokenizer), {name: getattr(args, name) for name in VARIATIONS}
    if "labels" in examples.pairs.column_names or not (tokenizer.scheme.has_hints or any(strengths.values())):
        return None
    pairs = examples.pairs.with_format(None)
    lexicon = lexicon_of(tokenizer.vocabulary) or Lexicon(
        **learn_lexicon(Material(pairs, Inputs()), tokenizer.scheme, {})
    )
    sample = sample_sentences(pairs, _DICTIONARY_PAIRS)
    dictionary = learn_dictionary(sample["source"], sample["target"])
    return Variation(lexicon, dictionary, tokenizer.scheme.copy_slots, **strengths)


@torch.no_grad()
def _add_pieces(model: PreTrainedModel, old: BpeattTokenizer, new: BpeattTokenizer) -> None:
    """A new piece starts between the bytes that used to spell it and a random vector, which tells it from its kin."""
    first, growth = old.vocab_size, new.vocab_size - old.vocab_size
    if not growth:
        return
    table = model.get_input_embeddings().weight.clone()
    spelled = [table[[FIRST_BYTE + byte for byte in text]].mean(0) for text in new.vocabulary.bytes_by_id[first:]]
    rows = (torch.stack(spelled) + torch.randn(growth, table.shape[1]) * table.std()) / 2
    model.resize_token_embeddings(len(table) + growth, mean_resizing=False)
    model.get_input_embeddings().weight.copy_(torch.cat([table[:first], rows, table[first:]]))
    if (phrases := model.get_encoder().phrases) is not None:
        phrases.pairs += growth * (phrases.pairs >= first)  # Added tokens have moved up.
