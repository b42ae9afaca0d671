"""Making SGMR, and its second round, co-teaching: each stream also learns from what the other stream translates."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa
from datasets import Dataset
from transformers import PreTrainedModel

from ...config.arguments import VARIATIONS
from ...config.effects import Rule
from ...config.methods import METHODS
from ...config.plan import Plan, Start
from ...config.settings import names_in
from ...feeding.examples import Examples, to_arrow
from ...feeding.parts import Part
from ...learning.material import Material
from ...learning.tokenizers import build_tokenizer
from ...segmentation.scheme import Scheme
from ...segmentation.tokenization_bpeatt import BpeattTokenizer
from ..builder import Round, Translate
from ..native.builder import NativeBuilder
from .model import SgmrConfig, SgmrForConditionalGeneration
from .tokenizer import SgmrTokenizer

_CO_TEACHING = 1 / 3  # of the budget
_OF_WORDS = {"pretokenized", "lowercase", "dictionary_breaks", "word_marks", "num_merges"}
_OWN_VOCABULARIES = "sgmr learns its own two vocabularies, so it cannot start from a tokenizer, model or codes"


class SgmrBuilder(NativeBuilder):
    def start(self, plan: Plan, tokenizer: BpeattTokenizer) -> Start:
        raise ValueError(_OWN_VOCABULARIES)

    def rules(self, plan: Plan) -> list[Rule]:
        unused = {*names_in(Scheme), "fusion_layers", "target_segmentation"} - _OF_WORDS
        unsupported = [
            "consistency",
            "shared_spelling",
            "phrases",
            "lora",
            "target_text",
            "lora_rank",
            *VARIATIONS,
            "gradient_checkpointing",
            "activation_checkpointing",
        ]
        return [
            Rule(True, unused, "sgmr always reads one stream of plain BPE and one of Unigram"),
            Rule(True, unsupported, "sgmr does not support it"),
        ]

    def tokenizer(self, plan: Plan, material: Material, start: BpeattTokenizer | None) -> BpeattTokenizer:
        if start or plan.inputs.codes:
            raise ValueError(_OWN_VOCABULARIES)
        bpe, unigram = (
            build_tokenizer(replace(plan, scheme=replace(plan.scheme, **METHODS[method])), material)
            for method in ("bpe", "spm")
        )
        if len(bpe) + len(unigram) > 2**16 >= len(bpe):
            raise ValueError("sgmr's two vocabularies may hold 65,536 ids together; lower the vocabulary size")
        return SgmrTokenizer.joining(bpe, unigram)

    def model(self, plan: Plan, tokenizer: BpeattTokenizer) -> PreTrainedModel:
        sizes = {"vocab_size": len(tokenizer), "unigram_vocab_size": len(tokenizer.unigram)}
        return self.described(
            SgmrForConditionalGeneration(SgmrConfig(longest_source=0, rotates_across=True, **sizes, **plan.model)), plan
        )

    def rounds(self, plan: Plan, model: PreTrainedModel, tokenizer: BpeattTokenizer) -> list[Round]:
        if not plan.recipe.co_teaching:
            return super().rounds(plan, model, tokenizer)
        teach = partial(each_others_translations, model, tokenizer)
        return [Round("training", 1 - _CO_TEACHING), Round("co-teaching", _CO_TEACHING, teach)]

    def examples(self, pairs: Dataset, tokenizer: BpeattTokenizer, seed: int, twins: bool = False) -> Examples:
        return Examples(pairs, tokenizer, seed, twins, streams=2)

    def save_extras(self, examples: Examples, folder: Path) -> None:
        """The shortlist is for CTranslate2, which cannot run two streams."""


def each_others_translations(
    model: PreTrainedModel, tokenizer: BpeattTokenizer, pairs: Dataset, translate: Translate
) -> list[Part]:
    sources = list(pairs["source"])
    from_a = translate(sources)
    model.stream = tokenizer.stream = 1
    from_b = translate(sources)
    model.stream = tokenizer.stream = 0
    labels = to_arrow(tokenizer.both_streams(from_b, from_a, "target"))
    return [Part(Dataset(pa.table({"source": sources, "target": from_b, "labels": labels})))]
