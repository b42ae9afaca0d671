"""Translating many lines once. Each block is cached by its text and its translator, so a stop loses only one."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import pyarrow as pa
import xxhash
from datasets import Dataset, concatenate_datasets

from ...data.cache import cached, file_digest
from ...families.engines import open_engine, runs_on_ctranslate2
from ...families.loading import load_any_tokenizer, load_config, load_model
from ...families.registry import family_of
from ...feeding.examples import tokenizer_digest
from ...progress import progress_bar
from ...storage import find_file
from ...translation.translator import Translator

_LINES_PER_BLOCK = 2000
_SCHEMA = pa.schema({"line": pa.string(), "translation": pa.string(), "seconds": pa.float32()})


def model_digest(name: str | Path, *languages: str) -> str:
    """It also refuses a model that cannot translate between the languages, if given."""
    config = load_config(name)
    family, tokenizer = family_of(config), load_any_tokenizer(name)
    if languages:
        family.paired(config, tokenizer, *languages)
    weights = family.weights(name).file
    shards = sorted(weights.parent.glob("model-*.safetensors"))
    settings = filter(None, (find_file(name, file) for file in ("config.json", "generation_config.json")))
    return file_digest([weights, *shards, *settings]) + tokenizer_digest(tokenizer)


def open_translator(name: str | Path, src: str, tgt: str, beam: int | None, on_cpu: bool) -> Translator:
    """With 8-bit weights where CTranslate2 runs it: a word that changes now and then does training no harm."""
    model = load_model(name, "cpu" if on_cpu else None)
    tokenizer = family_of(model.config).paired(model.config, load_any_tokenizer(name), src, tgt)
    return Translator(model, tokenizer, beam, engine=open_engine(model, tokenizer, int8=runs_on_ctranslate2(model)))


def translated(
    lines: Dataset, key: object, translator: Callable[[], Translator], description: str, seconds: float
) -> tuple[Dataset, float]:
    """The columns `line` and `translation`, of as many first blocks of `lines` as there is time for, and that time.

    A cached block counts as long as it once took, so a second run trains on the same pairs.
    `key` stands for the translator, which is opened only if a block is not in the cache.
    """
    opened, blocks, spent, stack = cache(translator), [], 0.0, ExitStack()
    # It starts late, because opening the translator may train it.
    bar = cache(lambda: stack.enter_context(progress_bar(description, total=len(lines), unit=" lines")))

    def make(block: list[str]) -> Iterator[pa.Table]:
        translate, started = opened().translate, time.monotonic()
        bar()
        outputs = translate(block)
        yield pa.table([block, outputs, [time.monotonic() - started] * len(block)], schema=_SCHEMA)

    with stack:
        for table in lines.with_format("arrow").iter(_LINES_PER_BLOCK):
            block = table["target"].to_pylist()
            content = xxhash.xxh3_128_hexdigest("\n".join(block).encode())
            blocks.append(cached(("translated", key, content), _SCHEMA, partial(make, block)))
            bar().update(len(block))
            if (spent := spent + blocks[-1][0]["seconds"]) > seconds:
                break
    return concatenate_datasets(blocks), spent
