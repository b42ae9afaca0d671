"""New language codes and pieces, in the stock tokenizer's own files and in the model.

`add_tokens` would not do for pieces: the stock tokenizers put a space after an added token.
"""

import json
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from sentencepiece import sentencepiece_model_pb2
from torch import Tensor
from transformers import PreTrainedModel

from ...learning.extension import extended
from ...learning.vocabularies import NEVER_LEARNED
from ...segmentation.scheme import Side
from ...segmentation.vocabulary import WORD_START, Vocabulary
from .pieces import Pieces
from .tokenizer import load_stock

# New pieces are about equally likely, so a word takes the fewest. For BPE the score gives their order.
_SCORE, _SCORE_STEP = -12.0, 1e-3
_NOISE = 0.5  # of the old vectors' spread


def missing_pieces(pieces: Pieces, counts: Mapping[Side, Counter[str]]) -> Vocabulary:
    """Every character of these words that would be <unk>, and longer pieces too if there are many such words."""
    words, characters, unknown = Counter[str](), set[str](), set[str]()
    for side, own in counts.items():
        for word, count in own.items():
            words[unicodedata.normalize("NFKC", word)] += count  # As SentencePiece does.
        found = {each for each in unicodedata.normalize("NFKC", " ".join(own)) if not each.isspace()} - NEVER_LEARNED
        characters |= found
        unknown |= {character for character in found if not pieces.knows(character, side)}
    known = Vocabulary([WORD_START, *sorted(characters - unknown)])
    grown = extended(known, words)
    return Vocabulary(list(dict.fromkeys([*sorted(unknown), *grown.pieces[len(known.pieces) :]])), grown.merges)


def grown_tokenizer(pieces: Pieces, new: Vocabulary, codes: Sequence[str]) -> Pieces:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pieces.stock.save_pretrained(folder)
        tokens = [token for token in [*codes, *new.pieces] if token not in pieces.ids]
        if pieces.stock.is_fast:
            _grow_tokenizer_json(folder / "tokenizer.json", new, tokens)
        else:
            _grow_sentencepiece(folder, new, tokens)
        stock = load_stock(folder)
        stock.add_special_tokens({"extra_special_tokens": list(codes)}, replace_extra_special_tokens=False)
    return Pieces(stock)


@contextmanager
def _editing(path: Path) -> Iterator[Any]:
    content = json.loads(path.read_text("utf-8"))
    yield content
    path.write_text(json.dumps(content, ensure_ascii=False), "utf-8")


def _grow_tokenizer_json(path: Path, new: Vocabulary, tokens: list[str]) -> None:
    with _editing(path) as content:
        model = content["model"]
        # Added tokens are numbered after the pieces, so they become pieces to keep their ids.
        added = [token["content"] for token in content["added_tokens"] if token["id"] >= len(model["vocab"])]
        tokens = [*added, *tokens]
        if model["type"] == "Unigram":
            model["vocab"] += [[token, _SCORE] for token in tokens]
        else:
            model["vocab"] |= {token: index for index, token in enumerate(tokens, len(model["vocab"]))}
            model["merges"] += [merge for merge in new.merges if {*merge, "".join(merge)} <= model["vocab"].keys()]


def _grow_sentencepiece(folder: Path, new: Vocabulary, tokens: list[str]) -> None:
    """Marian and M2M100 cut with SentencePiece, and look the pieces up in `vocab.json`."""
    with _editing(folder / "vocab.json") as vocabulary:
        first = len(vocabulary)
        vocabulary |= {token: index for index, token in enumerate(tokens, first)}
    (folder / "added_tokens.json").unlink(missing_ok=True)
    with _editing(folder / "tokenizer_config.json") as settings:
        added = settings.get("added_tokens_decoder", {}).items()
        settings["added_tokens_decoder"] = {int(at) + len(tokens) * (int(at) >= first): token for at, token in added}
    for path in [*folder.glob("*.spm"), *folder.glob("*.model")]:
        model = sentencepiece_model_pb2.ModelProto.FromString(path.read_bytes())  # type: ignore[attr-defined]
        present = {entry.piece for entry in model.pieces}
        for rank, piece in enumerate(piece for piece in new.pieces if piece not in present):
            model.pieces.add(piece=piece, score=_SCORE - rank * _SCORE_STEP)
        path.write_bytes(model.SerializeToString())


@torch.no_grad()
def grow_model(model: PreTrainedModel, old: Pieces, new: Pieces) -> list[int]:
    """Give the model rows for the new ids, which are returned. Each starts near the mean of its kind."""
    added = sorted(index for token, index in new.ids.items() if token not in old.ids)
    if not added:
        return added
    first, codes = added[0], [old.ids[code] for code in old.codes]
    is_code = torch.isin(torch.tensor(added), torch.tensor([new.ids[code] for code in new.codes], dtype=torch.long))

    def grown(table: Tensor) -> Tensor:
        rows = table.mean(0) + _NOISE * table.std(0) * torch.randn(len(added), table.shape[1])
        if len(codes) > 1:
            rows[is_code] += table[codes].mean(0) - table.mean(0)
        return torch.cat([table[:first], rows, table[first:]])

    # Not `resize_token_embeddings`, which would tie an output layer that T5 1.1 keeps apart.
    layers = [model.get_input_embeddings(), model.get_encoder().embed_tokens, model.get_decoder().embed_tokens]
    for weight in {id(layer.weight): layer.weight for layer in [*layers, model.lm_head]}.values():
        weight.data = grown(weight.data)
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias = grown(model.final_logits_bias.T).T.contiguous()
    size = model.config.vocab_size = model.lm_head.out_features = len(model.lm_head.weight)
    for layer in layers:
        layer.num_embeddings = size
    if hasattr(model.config, "decoder_vocab_size"):
        model.config.decoder_vocab_size = size
    return added
