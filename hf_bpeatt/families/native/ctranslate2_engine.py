"""Bulk translation with CTranslate2, which knows nothing of fusion or phrases.

A fused vector depends on its word alone. So each piece of each rare word in the input gets a source vocabulary row
of its own that holds that vector, and so does each piece with the phrases that it is part of. The model is loaded anew
for each block of input.
"""

import ctypes
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import ctranslate2
import numpy as np
import torch
from safetensors.numpy import load_file
from torch import Tensor
from transformers import PreTrainedModel

from ...modeling.fusion import Roles
from ...progress import log
from ...segmentation.ragged import Ragged
from ...segmentation.splitter import Segmentation
from ...segmentation.vocabulary import EOS, OPEN, PAD
from ...segmentation.words import distinct_rows
from ...storage import check_intact
from ..loading import ADVICE, find_file
from ..search import RETRY_LENGTH, RETRY_NGRAM, Hypothesis, Search, length_batches
from .ctranslate2_spec import model_spec
from .family import SHORTLIST_FILE

_WORDS_PER_FUSION = 2048
_CPU_SENTENCES, _SHORTLIST_SENTENCES, _GPU_SENTENCES = 32, 16, 256  # A batch's shortlist joins its sentences'.


def can_run_on(device: torch.device) -> bool:
    """CTranslate2 is built for CUDA 12, whichever release PyTorch brought, and finds out only at its first product."""
    if device.type != "cuda":
        return device.type == "cpu"
    try:
        ctypes.CDLL("cublas64_12.dll" if os.name == "nt" else "libcublas.so.12")
    except OSError:
        return False
    return ctranslate2.get_cuda_device_count() > 0


class CTranslate2Engine:
    def __init__(self, model: PreTrainedModel, int8: bool, shortlist: bool, any_device: bool) -> None:
        if not can_run_on(model.device):
            reason = f"CTranslate2 cannot use {model.device}: it needs a CPU, or CUDA 12's cuBLAS on the library path"
            if not any_device:
                raise ValueError(f"{reason}; pass --device cpu or --engine torch")
            log.warning("%s. Translating on the CPU.", reason)
            model.cpu()
        self.model, self.int8 = model, int8
        self.shortlist = _load_shortlist(model.name_or_path) if shortlist else None

    def search(
        self, sources: Segmentation, limits: np.ndarray, search: Search, advance: Callable[[int], object]
    ) -> list[list[Hypothesis]]:
        sentences, embeddings, pieces = self._fold_phrases(*self._fold_fusion(sources))
        positions = int(max(limits.max(), sentences.lengths.max())) + 2
        translator = self._load(embeddings.float().cpu().numpy(), pieces, positions)
        tokens = [list(map(str, row)) for row in sentences.tolist()]
        on_cpu = self.model.device.type == "cpu"
        size = _GPU_SENTENCES if not on_cpu else _CPU_SENTENCES if self.shortlist is None else _SHORTLIST_SENTENCES

        config = self.model.config
        forbidden = [*config.never_generated_ids, *(() if search.with_slots else config.slot_token_ids)]

        def submit(rows: np.ndarray) -> list:
            return translator.translate_batch(
                [tokens[row] for row in rows],
                asynchronous=True,
                beam_size=search.beam,
                num_hypotheses=search.nbest,
                length_penalty=search.length_penalty,
                return_scores=search.with_scores,
                max_input_length=0,
                min_decoding_length=RETRY_LENGTH * search.is_retry,
                no_repeat_ngram_size=RETRY_NGRAM * search.is_retry,
                max_decoding_length=int(limits[rows].max()),
                suppress_sequences=[[str(token)] for token in forbidden],
                use_vmap=self.shortlist is not None,
            )

        pending: list[tuple[int, ctranslate2.AsyncTranslationResult]] = []
        for rows in length_batches(limits, size):
            pending += zip(rows, submit(rows), strict=True)  # Waits while the workers' queue is full.
            advance(len(rows))
        results: list[list[Hypothesis]] = [[] for _ in limits]
        for row, future in pending:
            found = future.result()
            for names, score in zip(found.hypotheses, found.scores or [None] * search.nbest, strict=True):
                results[row].append(Hypothesis(list(map(int, names[: limits[row] - 1])), score))
        return results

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

    def _load(self, embeddings: np.ndarray, pieces: np.ndarray, positions: int) -> ctranslate2.Translator:
        device = self.model.device
        with tempfile.TemporaryDirectory() as folder:
            model_spec(self.model, embeddings, positions).save(folder)
            if self.shortlist is not None:
                Path(folder, "vmap.txt").write_text(_vocabulary_map(self.shortlist, pieces))
            return ctranslate2.Translator(
                folder,
                device.type,
                device_index=device.index or 0,
                compute_type="int8" if self.int8 else "float32",
                # One batch on each core is faster than all cores on one batch.
                inter_threads=torch.get_num_threads() if device.type == "cpu" else 1,
                intra_threads=1,
            )


def _load_shortlist(name: str) -> dict[str, np.ndarray]:
    if not (path := find_file(name, SHORTLIST_FILE)):
        raise ValueError(f"{name} has no {SHORTLIST_FILE}, which `bpeatt train` writes; leave out --shortlist")
    check_intact([path], ADVICE)
    return load_file(path)


def _vocabulary_map(shortlist: Mapping[str, np.ndarray], pieces: np.ndarray) -> str:
    """Lines of a source token, a tab and target tokens. Those of the empty token are always allowed."""
    targets = [" ".join(map(str, row)) for row in shortlist["by_source"].tolist()]
    lines = ["\t" + " ".join(map(str, [EOS, *shortlist["always"].tolist()]))]
    lines += [
        f"{row}\t{targets[piece] if piece < len(targets) else piece}" for row, piece in enumerate(pieces.tolist())
    ]
    return "\n".join(lines) + "\n"
