"""Opening and running a pretrained model."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from transformers import AutoConfig, AutoModelForSeq2SeqLM, PreTrainedConfig, PreTrainedModel

from ...feeding.tokenizer import Tokenizer
from ...modeling.modeling_fused import FUSED
from ...storage import FETCH_AGAIN, check_intact, find_file
from ..interface import Family, Usage, Weights
from ..search import Engine
from .prompts import frame_for, instruction, is_t5, note_languages
from .safe_weights import find_safetensors
from .tokenizer import StockTokenizer

if TYPE_CHECKING:
    from ..builder import Builder

_LONGEST_SOURCE = 200  # pieces. These models have learned from sentences, and cut a longer text short.
_LENGTH_RATIO = 1.5  # Only the limit that stops a loop depends on it.


class PretrainedFamily(Family):
    model_types = (*FUSED, *(fused.config_class.model_type for fused in FUSED.values()))
    tokenizer_classes = tuple(f"{name}Tokenizer" for name in ("Marian", "M2M100", "Nllb", "MBart", "MBart50", "T5"))
    tokenizer_files = (
        "tokenizer.json", "special_tokens_map.json", "vocab.json", "target_vocab.json", "source.spm", "target.spm",
        "sentencepiece.bpe.model", "spiece.model",
    )  # fmt: skip
    is_pretrained = True

    def register(self) -> None:
        for fused in FUSED.values():
            AutoConfig.register(fused.config_class.model_type, fused.config_class)
            AutoModelForSeq2SeqLM.register(fused.config_class, fused)

    def builder(self) -> "Builder":
        from .builder import PretrainedBuilder

        return PretrainedBuilder()

    def weights(self, name: str | Path) -> Weights:
        check_intact(filter(None, [find_file(name, "generation_config.json")]), FETCH_AGAIN)
        return find_safetensors(name)

    def load_tokenizer(self, name: str | Path, **settings: object) -> StockTokenizer:
        if settings:
            raise ValueError(f"{min(settings)} would have no effect: a pretrained model reads its own pieces")
        return StockTokenizer.load(name)

    def paired(
        self, config: PreTrainedConfig, tokenizer: Any, src: str | None = None, tgt: str | None = None
    ) -> StockTokenizer:
        tokenizer = tokenizer if isinstance(tokenizer, StockTokenizer) else StockTokenizer.around(tokenizer)
        note_languages(config, tokenizer.pieces, src, tgt)
        frame = frame_for(config, tokenizer.pieces)
        # What our own models' configurations have.
        usual = {"longest_source": min(_LONGEST_SOURCE, frame.positions // 2), "length_ratio": _LENGTH_RATIO}
        config.update(
            {name: getattr(config, name, value) for name, value in (usual | {"bleu_tokenizer": None}).items()}
        )
        return replace(tokenizer, frame=frame)

    def torch_engine(self, model: PreTrainedModel, tokenizer: Tokenizer, **options: Any) -> Engine:
        stopping = {"early_stopping": model.generation_config.early_stopping or False}
        return super().torch_engine(model, tokenizer, **stopping | options)

    def ctranslate2_obstacle(self, model: PreTrainedModel) -> str | None:
        from .ctranslate2_engine import obstacle

        return obstacle(model.config)

    def ctranslate2_engine(self, model: PreTrainedModel, tokenizer: Any, int8: bool, shortlist: bool) -> Engine:
        from .ctranslate2_engine import CTranslate2Engine

        if shortlist:
            raise ValueError("a pretrained model has no shortlist; leave out --shortlist")
        return CTranslate2Engine(model, tokenizer, int8)

    def usage(self, config: PreTrainedConfig, tokenizer: Any) -> Usage:
        frame, stock = tokenizer.frame, tokenizer.pieces.stock
        needs = ("torch", "transformers", *["sentencepiece"] * (not stock.is_fast))
        usage, added = Usage(needs, hasattr(config, "fusion")), stock("")["input_ids"]
        if added == [*frame.before_source, *frame.after_source]:
            return usage
        if is_t5(config) and not tokenizer.pieces.codes:
            return usage._replace(before=instruction(config))
        before = "".join(stock.convert_ids_to_tokens(frame.before_source)).lstrip("▁") + " " * bool(frame.before_source)
        after = "".join(stock.convert_ids_to_tokens(frame.after_source)) * (added != list(frame.after_source))
        return usage._replace(before=before, after=after)
