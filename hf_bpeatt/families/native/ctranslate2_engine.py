"""Bulk translation with CTranslate2, which knows nothing of fusion or phrases.

A fused vector depends on its word alone. So each piece of each rare word in the input gets a source vocabulary row
of its own that holds that vector, and so does each piece with the phrases that it is part of. The model is loaded anew
for each block of input.
"""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from safetensors.numpy import load_file
from torch import Tensor
from transformers import PreTrainedModel

from ...feeding.tokenizer import Frame
from ...modeling.fusion import Roles
from ...segmentation.ragged import Ragged
from ...segmentation.splitter import Segmentation
from ...segmentation.vocabulary import EOS, OPEN, PAD
from ...segmentation.words import distinct_rows
from ...storage import FETCH_AGAIN, check_intact, find_file
from ..ctranslate2_search import load_spec, search_with
from ..search import Hypothesis, Search
from .ctranslate2_spec import model_spec
from .family import SHORTLIST_FILE

_WORDS_PER_FUSION = 2048


class CTranslate2Engine:
    def __init__(self, model: PreTrainedModel, int8: bool, shortlist: bool) -> None:
        self.model, self.int8 = model, int8
        self.shortlist = _load_shortlist(model.name_or_path) if shortlist else None

    def search(
        self, sources: Segmentation, limits: np.ndarray, search: Search, advance: Callable[[int], object]
    ) -> list[list[Hypothesis]]:
        sentences, embeddings, pieces = self._fold_phrases(*self._fold_fusion(sources))
        positions, config = int(max(limits.max(), sentences.lengths.max())) + 2, self.model.config
        spec = model_spec(self.model, embeddings.float().cpu().numpy(), positions)
        targets = None if self.shortlist is None else _vocabulary_map(self.shortlist, pieces)
        forbidden = [*config.never_generated_ids, *(() if search.with_slots else config.slot_token_ids)]
        return search_with(
            load_spec(spec, Frame(), self.model.device, self.int8, targets),
            *(sentences, Frame(), limits, search, advance),
            forbidden=[[token] for token in forbidden],
            use_vmap=targets is not None,
        )

    @torch.inference_mode()
    def _fold_fusion(self, sources: Segmentation) -> tuple[Ragged, Tensor, np.ndarray]:
        """The sentences as rows of a new embedding table, that table, and the piece behind each of its rows."""
        encoder, words = self.model.model.encoder, sources.words
        table = encoder.embed_tokens.weight * encoder.embed_scale
        vectors, pieces, lengths = [table], [np.arange(len(table))], []
        rare = np.flatnonzero(words.values[words.starts] == OPEN)
        groups, which = distinct_rows(words.take(rare))
        for start in range(0, len(groups), _WORDS_PER_FUSION):
            chunk = groups.take(np.arange(start, min(start + _WORDS_PER_FUSION, len(groups))))
            ids = torch.from_numpy(chunk.padded(PAD)).to(table.device)
            roles = Roles.of(ids, ids != PAD, self.model.config)
            vectors.append(encoder.fusion(table[ids], roles)[0])
            pieces.append(ids[roles.kept].cpu().numpy())
            lengths += roles.kept.sum(1).tolist()
        new_rows = Ragged.from_lengths(len(table) + np.arange(sum(lengths)), lengths)
        sentences = words.replace(rare, new_rows.take(which)).regroup(sources.sentence_offsets).ending_in(EOS)
        return sentences, torch.cat(vectors), np.concatenate(pieces)

    @torch.inference_mode()
    def _fold_phrases(self, sentences: Ragged, table: Tensor, pieces: np.ndarray) -> tuple[Ragged, Tensor, np.ndarray]:
        """The same three again, with a row for each distinct (row, phrase that it begins, phrase that it ends)."""
        encoder, device = self.model.model.encoder, table.device
        if (phrases := encoder.phrases) is None:
            return sentences, table, pieces
        places = (torch.from_numpy(part).to(device) for part in (pieces[sentences.values], sentences.rows))
        begun = phrases.find(*places).cpu().numpy()
        triples = np.stack([sentences.values, begun, np.roll(begun, 1)], axis=1)
        distinct, which = distinct_rows(Ragged.from_lengths(triples.ravel(), np.full(len(triples), 3)))
        rows, begins, ends = torch.from_numpy(distinct.values.reshape(-1, 3).T).to(device)
        vectors = table[rows] + (phrases.vectors(begins) + phrases.vectors(ends)) * encoder.embed_scale
        return Ragged(which, sentences.offsets), vectors, pieces[rows.cpu().numpy()]


def _load_shortlist(name: str) -> dict[str, np.ndarray]:
    if not (path := find_file(name, SHORTLIST_FILE)):
        raise ValueError(f"{name} has no {SHORTLIST_FILE}, which `bpeatt train` writes; leave out --shortlist")
    check_intact([path], FETCH_AGAIN)
    return load_file(path)


def _vocabulary_map(shortlist: Mapping[str, np.ndarray], pieces: np.ndarray) -> str:
    """Lines of a source token, a tab and target tokens. Those of the empty token are always allowed."""
    targets = [" ".join(map(str, row)) for row in shortlist["by_source"].tolist()]
    lines = ["\t" + " ".join(map(str, [EOS, *shortlist["always"].tolist()]))]
    lines += [
        f"{row}\t{targets[piece] if piece < len(targets) else piece}" for row, piece in enumerate(pieces.tolist())
    ]
    return "\n".join(lines) + "\n"
