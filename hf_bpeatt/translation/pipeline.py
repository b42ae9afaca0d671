"""`transformers.pipeline("bpeatt-translation", model=...)`"""

import copy
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from transformers import AutoModelForSeq2SeqLM, Pipeline
from transformers.pipelines import PIPELINE_REGISTRY

from ..families.engines import open_engine
from ..families.registry import family_of
from ..families.search import Engine
from ..feeding.tokenizer import Tokenizer
from ..storage import find_file
from ..text.glossary import Glossary

TASK = "bpeatt-translation"


class BpeattTranslationPipeline(Pipeline):
    """The `Translator` as a pipeline.

    Args:
        inputs: For a call: one text, or several.
        num_beams: Hypotheses kept in search; by default the model's own number.
        length_penalty: Higher prefers longer translations; by default the model's own.
        nbest: Give this many translations of each text.
        glossary: A file of terms, or a dict from each term to its translation, or to None to keep it.
        src: The source language, for a pretrained model that knows several.
        tgt: Likewise the target language.

    Returns:
        `{"translation_text": ...}` for each text; with `nbest`, a list of those, each with a `score`.

    Example:
        ```python
        pipeline("bpeatt-translation", model="model")(["A dog runs."], num_beams=5)
        ```
    """

    _state: object = None
    _load_tokenizer = True
    _load_processor = _load_image_processor = _load_feature_extractor = False

    def __call__(self, inputs: str | Iterable[str], **options: Any) -> list:
        # The translator sorts and batches by length itself, so it takes all the texts as one input.
        options = {name: value for name, value in options.items() if name not in ("batch_size", "num_workers")}
        return super().__call__({"texts": [inputs] if isinstance(inputs, str) else list(inputs)}, **options)

    def save_pretrained(self, save_directory: str | os.PathLike, **options: Any) -> None:
        """Save the model and the tokenizer. The stock method copies this class too, which needs the whole package."""
        self.model.save_pretrained(save_directory, **options)
        self.tokenizer.save_pretrained(save_directory, **options)
        for name in family_of(self.model.config).extra_files if self.model.name_or_path else ():
            if path := find_file(self.model.name_or_path, name):
                Path(save_directory, name).write_bytes(path.read_bytes())

    def _sanitize_parameters(self, **options: Any) -> tuple[dict, dict, dict]:
        if unknown := options.keys() - {"num_beams", "length_penalty", "nbest", "glossary", "src", "tgt"}:
            raise ValueError(
                f"unknown option {min(unknown)}; "
                "this pipeline takes num_beams, length_penalty, nbest, glossary, src and tgt"
            )
        if options.get("glossary") is not None:  # Here, so that one given to `pipeline` is read only once.
            from .translator import as_glossary

            options["glossary"] = as_glossary(
                options["glossary"], self.model.config, options.get("src"), options.get("tgt")
            )
        return {}, options, {}

    def preprocess(self, inputs: dict, **options: Any) -> dict:
        return inputs

    def _forward(
        self,
        inputs: dict,
        num_beams: int | None = None,
        length_penalty: float | None = None,
        nbest: int | None = None,
        glossary: Glossary | None = None,
        **languages: str,
    ) -> dict:
        from .translator import Translator  # Not at the top: importing the package registers this class.

        tokenizer, engine = self._prepared(languages)
        translator = Translator(self.model, tokenizer, num_beams, length_penalty, engine, glossary, **languages)
        if nbest is None:
            return {"results": [{"translation_text": text} for text in translator.translate(inputs["texts"])]}
        lists = translator.nbest(inputs["texts"], nbest)
        return {"results": [[{"translation_text": text, "score": score} for text, score in found] for found in lists]}

    def _prepared(self, languages: dict[str, str]) -> tuple[Tokenizer, Engine]:
        """CTranslate2 has a copy of the weights, so it is kept only until they or the languages change."""
        weights = [*self.model.parameters(), *self.model.buffers()]
        state = languages, [(each.data_ptr(), each._version) for each in weights]
        if state != self._state:
            family, config = family_of(self.model.config), copy.copy(self.model.config)
            tokenizer = family.paired(config, self.tokenizer, **languages)
            self._state, self._ready = state, (tokenizer, open_engine(self.model, tokenizer))
        return self._ready

    def postprocess(self, outputs: dict, **options: Any) -> list:
        return outputs["results"]


def register_pipeline() -> None:
    PIPELINE_REGISTRY.register_pipeline(TASK, BpeattTranslationPipeline, pt_model=AutoModelForSeq2SeqLM, type="text")
