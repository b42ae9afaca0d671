"""Our own model on CTranslate2, which knows nothing of fusion or phrases.

Phrases are two more source features, so input without a fused word runs on a model that is loaded once. Other input
gets a source table of its own, with a row for each distinct vector that it needs.
"""

from collections.abc import Callable, Mapping
from functools import cached_property, partial

import ctranslate2
import numpy as np
import torch
from safetensors.numpy import load_file
from transformers import PreTrainedModel

from ...feeding.tokenizer import Frame
from ...modeling.fusion import Roles
from ...segmentation.ragged import Ragged
from ...segmentation.splitter import Segmentation
from ...segmentation.vocabulary import EOS, OPEN, PAD
from ...segmentation.words import distinct_rows
from ...storage import FETCH_AGAIN, check_intact, find_file
from ..ctranslate2_model import Loader
from ..ctranslate2_search import search_with
from ..search import Hypothesis, Search
from .ctranslate2_spec import model_spec, positions
from .family import SHORTLIST_FILE

_WORDS_PER_FUSION = 2048


class CTranslate2Engine:
    def __init__(self, model: PreTrainedModel, int8: bool, shortlist: bool) -> None:
        self.model, self.frame = model, Frame(positions=positions(model.config))
        self.loader = Loader(partial(model_spec, model), self.frame, model.device, int8)
        self.shortlist = _load_shortlist(model.name_or_path) if shortlist else None

    def search(
        self, sources: Segmentation, limits: np.ndarray, search: Search, advance: Callable[[int], object]
    ) -> list[list[Hypothesis]]:
        config, rare = self.model.config, np.flatnonzero(sources.words.values[sources.words.starts] == OPEN)
        if len(rare) or self.shortlist is not None:
            sentences, table, pieces = self._own_table(sources, rare)
            targets = None if self.shortlist is None else _vocabulary_map(self.shortlist, pieces)
            translator, features = self.loader.load_again(table, targets), [sentences]
        else:
            sentences = self.frame.sources(sources.sentences)
            phrases = (Ragged(rows, sentences.offsets) for rows in self._phrases(sentences.values, sentences.rows))
            translator, features = self._standing, [sentences, *phrases]
        forbidden = [*config.never_generated_ids, *(() if search.with_slots else config.slot_token_ids)]
        return search_with(
            *(translator, features, self.frame, limits, search, advance),
            forbidden=[[token] for token in forbidden],
            use_vmap=self.shortlist is not None,
        )

    @cached_property
    def _tables(self) -> list[np.ndarray]:
        """The scaled vectors of the pieces, of the phrases that they begin, and of those that they end."""
        encoder = self.model.model.encoder
        phrases = [] if encoder.phrases is None else [torch.nn.functional.pad(encoder.phrases.weight, (0, 0, 1, 0))] * 2
        return [
            (table * encoder.embed_scale).detach().float().cpu().numpy()
            for table in [encoder.embed_tokens.weight, *phrases]
        ]

    @cached_property
    def _standing(self) -> ctranslate2.Translator:
        return self.loader.load(self._tables)

    def _phrases(self, pieces: np.ndarray, sentences: np.ndarray) -> list[np.ndarray]:
        """Each place's rows in the phrases' tables, where row 0 is no phrase."""
        if (phrases := self.model.model.encoder.phrases) is None:
            return []
        begun = (
            phrases.find(*(torch.from_numpy(part).to(self.model.device) for part in (pieces, sentences))).cpu().numpy()
        )
        return [begun + 1, np.roll(begun, 1) + 1]

    def _own_table(self, sources: Segmentation, rare: np.ndarray) -> tuple[Ragged, np.ndarray, np.ndarray]:
        """The sentences as rows of a new table, that table, and the piece behind each of its rows."""
        groups, which = distinct_rows(sources.words.take(rare))
        (vectors, *of_phrases), (fused, fused_pieces) = self._tables, self._fused(groups)
        new_rows = Ragged(len(vectors) + np.arange(len(fused)), fused_pieces.offsets).take(which)
        sentences = self.frame.sources(sources.words.replace(rare, new_rows).regroup(sources.sentence_offsets))
        pieces = np.concatenate([np.arange(len(vectors)), fused_pieces.values])

        places = [sentences.values, *self._phrases(pieces[sentences.values], sentences.rows)]
        distinct, which = distinct_rows(Ragged.side_by_side(list(map(Ragged.column, places))))
        rows, *phrases = distinct.values.reshape(-1, len(places)).T
        table, is_fused = vectors.take(rows, 0, mode="clip"), rows >= len(vectors)
        table[is_fused] = fused[rows[is_fused] - len(vectors)]
        table += sum(each[found] for each, found in zip(of_phrases, phrases, strict=True))
        return Ragged(which, sentences.offsets), table, pieces[rows]

    @torch.inference_mode()
    def _fused(self, groups: Ragged) -> tuple[np.ndarray, Ragged]:
        """The vectors of the groups' own pieces, and those pieces."""
        encoder, vectors, pieces = self.model.model.encoder, [self._tables[0][:0]], [Ragged.from_lists([])]
        for start in range(0, len(groups), _WORDS_PER_FUSION):
            chunk = groups.take(np.arange(start, min(start + _WORDS_PER_FUSION, len(groups))))
            ids = torch.from_numpy(chunk.padded(PAD)).to(self.model.device)
            roles = Roles.of(ids, ids != PAD, self.model.config)
            vectors.append(
                encoder.fusion(encoder.embed_tokens(ids) * encoder.embed_scale, roles)[0].float().cpu().numpy()
            )
            pieces.append(Ragged.from_lengths(ids[roles.kept].cpu().numpy(), roles.kept.sum(1).tolist()))
        return np.concatenate(vectors), Ragged.stack(pieces)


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
