"""The `transformers` tokenizer of every method."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from itertools import repeat
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from transformers import BatchEncoding, PreTrainedTokenizer
from transformers.tokenization_utils_base import TruncationStrategy
from transformers.utils import PaddingStrategy

from .mgs import drop_candidates
from .ragged import collector_paused
from .scheme import Scheme, Side
from .seeds import mix
from .segmenters import Segmenter, load_segmenters, serialize_segmenters
from .splitter import Segmentation, Splitter
from .vocabulary import CLOSE, EOS, OPEN, PAD, SPECIAL_TOKENS, UNK, Vocabulary

FORMAT_VERSION = 4

Seed = int | Sequence[int] | np.ndarray | None
_EXTRA_OUTPUTS = ("return_token_type_ids", "return_overflowing_tokens", "return_special_tokens_mask", "return_length")


class BpeattTokenizer(PreTrainedTokenizer):
    """Lossless subword tokenizer whose source side can be a Mixed Granularity Sequence.

    Get one from `AutoTokenizer.from_pretrained` or `learn_tokenizer`. It is deterministic unless a call passes
    `seed=`, as one integer or one for each text.

    Args:
        vocab_file: A `vocabulary.json`, or the vocabulary itself.
        segmenters_file: A `segmenters.safetensors`, or the segmenters by name.
        method: The method that it was made for, which training with it defaults to.
        **kwargs: The stock ones, and those that `bpeatt train --help` explains under "segmentation".

    Example:
        ```python
        tokenizer = AutoTokenizer.from_pretrained("model", num_candidates=0)
        batch = tokenizer(["A dog runs."], text_target=["Ein Hund rennt."], padding=True, return_tensors="pt")
        ```
    """

    vocab_files_names: ClassVar = {"vocab_file": "vocabulary.json", "segmenters_file": "segmenters.safetensors"}
    model_input_names: ClassVar = ["input_ids", "attention_mask"]

    def __init__(
        self,
        vocab_file: str | Vocabulary | None,
        segmenters_file: str | Mapping[str, Segmenter] | None = None,
        method: str | None = None,
        vocabulary_digest: str | None = None,
        format_version: int = FORMAT_VERSION,
        **kwargs: Any,
    ) -> None:
        if format_version > FORMAT_VERSION:
            raise ValueError(
                f"this tokenizer has format version {format_version}, but this hf-bpeatt reads up to "
                f"{FORMAT_VERSION}: upgrade hf-bpeatt"
            )
        if vocab_file is None:
            raise ValueError(f"{kwargs.get('name_or_path')} has no {self.vocab_files_names['vocab_file']}")
        vocabulary = vocab_file if isinstance(vocab_file, Vocabulary) else Vocabulary.load(vocab_file)
        if vocabulary_digest not in (None, vocabulary.digest):
            raise ValueError(f"{vocab_file} is not the vocabulary that was saved there; copy or download it again")
        segmenters = (
            load_segmenters(segmenters_file, vocabulary) if isinstance(segmenters_file, str) else segmenters_file
        )
        scheme = Scheme(**{item.name: kwargs.pop(item.name) for item in fields(Scheme) if item.name in kwargs})
        if segmenters is None and scheme.learned_segmenters() and kwargs.get("name_or_path"):
            raise ValueError(
                f"{kwargs['name_or_path']} has no segmenters.safetensors, which {scheme.learned_segmenters()[0]} needs"
            )
        self.splitter, self.method = Splitter(vocabulary, scheme, segmenters or {}), method
        self._side: Side = "source"

        defaults = {
            "pad_token": SPECIAL_TOKENS[PAD],
            "eos_token": SPECIAL_TOKENS[EOS],
            "unk_token": SPECIAL_TOKENS[UNK],
            "extra_special_tokens": list(SPECIAL_TOKENS[OPEN:]),
            "special_tokens_pattern": "eos",
            "model_max_length": 1024,
        }
        saved = {"method": method, "vocabulary_digest": vocabulary.digest, "format_version": FORMAT_VERSION}
        super().__init__(**saved, **asdict(scheme), **defaults | kwargs)

    @property
    def scheme(self) -> Scheme:
        return self.splitter.scheme

    @property
    def vocabulary(self) -> Vocabulary:
        return self.splitter.vocabulary

    @property
    def vocab_size(self) -> int:
        return len(self.vocabulary)

    def get_vocab(self) -> dict[str, int]:
        return self.vocabulary.ids | self._added_tokens_encoder

    def with_settings(self, segmenters: Mapping[str, Segmenter] | None = None, **changes: Any) -> Self:
        """A copy with the same ids and other settings.

        Args:
            segmenters: Learned segmenters to add, by name.
            **changes: Settings of segmentation, such as `num_candidates` or `bpe_dropout`.

        Returns:
            The new tokenizer. This one stays as it is.

        Example:
            ```python
            without_fusion = tokenizer.with_settings(num_candidates=0)
            ```
        """
        return type(self)(
            self.vocabulary,
            {**self.splitter.segmenters, **(segmenters or {})},
            **self.keywords() | asdict(replace(self.scheme, **changes)),
        )

    def keywords(self) -> dict[str, Any]:
        """All that a copy needs besides the vocabulary and the segmenters, as it is now."""
        stock = ["added_tokens_decoder", "extra_special_tokens", "model_input_names", "model_max_length"]
        stock += ["padding_side", "truncation_side", "clean_up_tokenization_spaces", "chat_template"]
        current = {name: getattr(self, name) for name in ["method", *stock]}
        return current | self.special_tokens_map | asdict(self.scheme)

    def segment(
        self, texts: Sequence[str], side: Side = "source", seed: Seed = None, sources: Sequence[str] | None = None
    ) -> Segmentation:
        """The ids of `texts` as arrays, word by word and without EOS. Only DPE reads `sources`."""
        # Only users' tokens are matched in text: a literal </s> stays text.
        added = {token: index for token, index in self._added_tokens_encoder.items() if index >= self.vocab_size}
        seeds = None if seed is None else np.asarray(seed)
        if seeds is not None and seeds.ndim == 0:
            seeds = mix(seeds, np.arange(len(texts)))
        if seeds is not None and len(seeds) != len(texts):
            raise ValueError(f"got {len(seeds)} seeds for {len(texts)} texts")
        reads_source = sources is not None and self.scheme.segmenter(side) == "dpe"
        source = self.splitter.words(sources or [], added) if reads_source else None
        return self.splitter.split(self.splitter.words(texts, added), side, seeds, source)

    def __call__(self, text: Any = None, *args: Any, **kwargs: Any) -> BatchEncoding:
        try:
            return super().__call__(text, *args, **{"sources": text} | kwargs)
        finally:
            self._switch_to_input_mode()

    def _switch_to_input_mode(self) -> None:
        self._side = "source"

    def _switch_to_target_mode(self) -> None:
        self._side = "target"

    def _encode_plus(
        self,
        text: Any,
        text_pair: Any = None,
        add_special_tokens: bool = True,
        padding_strategy: PaddingStrategy = PaddingStrategy.DO_NOT_PAD,
        truncation_strategy: TruncationStrategy = TruncationStrategy.DO_NOT_TRUNCATE,
        max_length: int | None = None,
        **options: Any,
    ) -> BatchEncoding:
        if text_pair is not None:
            raise ValueError("a translation tokenizer takes no text_pair; pass translations as text_target")
        if options.get("return_offsets_mapping"):
            raise NotImplementedError("this tokenizer gives no offsets; `segment` gives the pieces of each word")
        is_plain = isinstance(text, str) and options.get("seed") is None and not self._has_own_tokens()
        if is_plain and padding_strategy == PaddingStrategy.DO_NOT_PAD and self.scheme.segmenter(self._side) != "dpe":
            one = self.splitter.ids_of(text, self._side) + [EOS] * add_special_tokens
            if len(one) <= (max_length or self.model_max_length) and not any(map(options.get, _EXTRA_OUTPUTS)):
                mask = {} if options.get("return_attention_mask") is False else {"attention_mask": [1] * len(one)}
                return BatchEncoding({"input_ids": one} | mask, None, options.get("return_tensors"), True)
        split = options.get("is_split_into_words", False)
        texts, is_batch = _as_batch(text, split)
        sources = None if options.get("sources") is None else _as_batch(options["sources"], split)[0]
        ids = self.segment(texts, self._side, options.get("seed"), sources).sentences
        if add_special_tokens:
            ids = ids.ending_in(EOS)
        columns: dict[str, list] = {"input_ids": ids.tolist()}

        # The stock code is slow, so it sees only the rows that need it.
        extras = {name: options[name] for name in _EXTRA_OUTPUTS if options.get(name)}
        truncates = truncation_strategy != TruncationStrategy.DO_NOT_TRUNCATE and max_length is not None
        for row in range(len(ids)) if extras else np.flatnonzero(ids.lengths > max_length) if truncates else ():
            prepared = self.prepare_for_model(
                columns["input_ids"][row][: -1 if add_special_tokens else None],
                add_special_tokens=add_special_tokens,
                truncation=truncation_strategy.value,
                max_length=max_length,
                stride=options.get("stride", 0),
                return_attention_mask=False,
                **extras,
            )
            for name, value in prepared.items():
                columns.setdefault(name, [[] for _ in texts])[row] = value
        if "return_overflowing_tokens" in extras:
            overflow = columns.pop("overflowing_tokens", [[] for _ in texts])
            columns.pop("num_truncated_tokens", None)  # The stock count would include the candidates.
            if not (is_batch and options.get("return_tensors")):  # Rows of unequal length make no tensor.
                counts = [max(0, len(row) - options.get("stride", 0)) for row in overflow]
                columns |= {"overflowing_tokens": overflow, "num_truncated_tokens": counts}
        if len(ids):
            longest = columns["input_ids"][ids.lengths.argmax()]
            self._eventual_warn_about_too_long_sequence(longest, max_length, options.get("verbose", True))

        with_mask = options.get("return_attention_mask") is not False
        if padding_strategy != PaddingStrategy.DO_NOT_PAD:
            layout = {name: options.get(name) for name in ("pad_to_multiple_of", "padding_side")}
            columns = dict(self.pad(columns, padding_strategy, max_length, return_attention_mask=with_mask, **layout))
        elif with_mask:
            with collector_paused():
                columns["attention_mask"] = [[1] * len(row) for row in columns["input_ids"]]
        if not is_batch:
            columns = {name: rows[0] for name, rows in columns.items()}
        return BatchEncoding(columns, tensor_type=options.get("return_tensors"), prepend_batch_axis=not is_batch)

    def _has_own_tokens(self) -> bool:
        """Whether a user has added any, or made a piece special."""
        return len(self._added_tokens_decoder) > len(SPECIAL_TOKENS)

    def truncate_sequences(
        self, ids: list[int], pair_ids: None = None, num_tokens_to_remove: int = 0, **kwargs: Any
    ) -> tuple[list[int], None, list[int]]:
        """Give up candidates before words."""
        room = len(ids) - num_tokens_to_remove
        ids = drop_candidates(ids, keep=room)
        return super().truncate_sequences(ids, pair_ids, len(ids) - room, **kwargs)

    def tokenize(
        self, text: str | list[str], seed: Seed = None, is_split_into_words: bool = False, **kwargs: object
    ) -> list[str]:
        texts, _ = _as_batch(text, is_split_into_words)
        return self.convert_ids_to_tokens(self.segment(texts, self._side, seed).words.values.tolist())

    def _convert_token_to_id(self, token: str) -> int:
        return self.vocabulary.ids.get(token, UNK)

    def _convert_id_to_token(self, index: int) -> str:
        # Trainers pad with -100, and an embedding table may have spare rows.
        return self.vocabulary.tokens[index if 0 <= index < self.vocab_size else PAD]

    def convert_ids_to_tokens(self, ids: Any, skip_special_tokens: bool = False) -> Any:
        if np.ndim(ids) == 0:
            return super().convert_ids_to_tokens(int(ids))
        ids = [int(index) for index in ids]
        return super().convert_ids_to_tokens(self._text_ids(ids) if skip_special_tokens else ids)

    def convert_tokens_to_string(self, tokens: list[str]) -> str:
        return self._decode(self.convert_tokens_to_ids(tokens))

    def _decode(self, token_ids: int | list[int], skip_special_tokens: bool = False, **kwargs: Any) -> str:
        ids = [token_ids] if isinstance(token_ids, int) else token_ids
        if skip_special_tokens and not self._has_own_tokens():
            pieces = drop_candidates(ids) if OPEN in ids else ids
            return self.vocabulary.text_of(b"".join(map(self.vocabulary.bytes_of_text.get, pieces, repeat(b""))))
        ids = self._text_ids(ids) if skip_special_tokens else drop_candidates(ids)
        return self.vocabulary.text_of(b"".join(map(self.bytes_of, ids)))

    def bytes_of(self, index: int) -> bytes:
        """The UTF-8 text that an id stands for."""
        known = self.vocabulary.bytes_by_id
        return known[index] if 0 <= index < len(known) else self.convert_ids_to_tokens(index).encode()

    def _text_ids(self, ids: list[int]) -> list[int]:
        """Drop candidates, special tokens and padding. Markers go by id: the list of special tokens can change."""
        special, size = {index for index, token in self._added_tokens_decoder.items() if token.special}, len(self)
        return [index for index in drop_candidates(ids) if CLOSE < index < size and index not in special]

    def serialize(self) -> dict[str, bytes]:
        """The contents of the vocabulary files, by name."""
        files = {self.vocab_files_names["vocab_file"]: self.vocabulary.to_json().encode()}
        if self.splitter.segmenters:
            files[self.vocab_files_names["segmenters_file"]] = serialize_segmenters(self.splitter.segmenters)
        return files

    def save_vocabulary(self, save_directory: str, filename_prefix: str | None = None) -> tuple[str, ...]:
        prefix = f"{filename_prefix}-" if filename_prefix else ""
        paths = {name: Path(save_directory, prefix + name) for name in self.vocab_files_names.values()}
        files = self.serialize()
        for name, path in paths.items():
            if name in files:
                path.write_bytes(files[name])
            else:
                path.unlink(missing_ok=True)  # Another tokenizer's segmenters would load with this vocabulary.
        return tuple(str(paths[name]) for name in files)


def _as_batch(text: Any, is_split_into_words: bool) -> tuple[list[str], bool]:
    if isinstance(text, str):
        return [text], False
    items = list(text)
    if is_split_into_words:
        is_batch = bool(items) and not isinstance(items[0], str)
        sentences = items if is_batch else [items]
        return [" ".join(filter(None, (word.strip(" ") for word in words))) for words in sentences], is_batch
    if wrong := [item for item in items if not isinstance(item, str)]:
        raise ValueError(f"the tokenizer takes a string or a list of strings, but got {wrong[0]!r:.60}")
    return items, True


# At import, so that saving a loaded tokenizer again keeps its code beside it.
BpeattTokenizer.register_for_auto_class()
