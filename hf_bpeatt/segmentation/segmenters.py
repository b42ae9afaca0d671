"""Segmenters that choose among a word's segmentations. They differ in how they score the lattice."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import asdict
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from .bpe import Bpe, shared_bpe
from .lattice import NO_PIECE, PieceTrie, sample, viterbi
from .network import MASK, NetworkConfig, SegmenterNetwork
from .ragged import Ragged
from .vocabulary import EOS, PAD, UNK, Vocabulary
from .words import Words

CACHED_WORDS = 200_000
_STEM_BONUS = 2.0  # in nats
_PLACES_PER_BATCH = 8_192
# Attention is quadratic, so a paragraph is read in parts.
_WORDS_PER_ROW, _SOURCE_PIECES = 128, 512
_IMPORTING_PROCESS = os.getpid()


class Segmenter(ABC):
    """Each method returns one row of pieces for each running word of `words`."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary

    def __getstate__(self) -> dict[str, Any]:
        # Caches would change a `datasets` fingerprint.
        return {name: value for name, value in vars(self).items() if not hasattr(type(self), name)}

    @cached_property
    def trie(self) -> PieceTrie:
        return PieceTrie(self.vocabulary)

    @abstractmethod
    def tensors(self) -> dict[str, Tensor]:
        """What to save."""

    @abstractmethod
    def lattice(self, words: Words, source: Ragged | None) -> tuple[Tensor, np.ndarray, np.ndarray, np.ndarray]:
        """Scores, edges and word offsets, and which of those words each running word is."""

    def best(self, words: Words, source: Ragged | None = None) -> Ragged:
        scores, edges, offsets, tokens = self.lattice(words, source)
        return viterbi(scores, edges, offsets).take(tokens)

    def draw(self, words: Words, seeds: np.ndarray, temperature: float, source: Ragged | None = None) -> Ragged:
        scores, edges, offsets, tokens = self.lattice(words, source)
        return sample(scores / temperature, edges, offsets, tokens, seeds)


class CountSegmenter(Segmenter):
    """`spm` and `sdpe`: a unigram model of pieces. `sdpe` also favours a cut after a stem that is a word itself."""

    def __init__(self, vocabulary: Vocabulary, log_probabilities: Tensor, stems: Iterable[str] = ()) -> None:
        super().__init__(vocabulary)
        self.log_probabilities, self.stems = log_probabilities, dict.fromkeys(sorted(stems))

    def tensors(self) -> dict[str, Tensor]:
        stems = torch.tensor(list("\n".join(self.stems).encode()), dtype=torch.uint8)
        return {"log_probabilities": self.log_probabilities, "stems": stems}

    def lattice(self, words: Words, source: Ragged | None) -> tuple[Tensor, np.ndarray, np.ndarray, np.ndarray]:
        edges = self.trie.edges(words.types)
        pieces = torch.from_numpy(np.where(edges < len(self.vocabulary), edges, UNK))
        scores = self.log_probabilities[pieces] + self.stem_bonus(words.types)[:, None]
        return scores.masked_fill(pieces == NO_PIECE, -torch.inf), edges, words.types.offsets, words.tokens

    def stem_bonus(self, words: Ragged) -> Tensor:
        """What a piece gains for starting at each place."""
        if not self.stems:
            return torch.zeros(len(words.values))
        texts = self.vocabulary.bytes_by_id
        prefixes = (
            prefix.decode(errors="replace").strip().lower()
            for word in words.tolist()
            for prefix in accumulate((texts[min(symbol, len(texts) - 1)] for symbol in word[:-1]), initial=b"")
        )
        return _STEM_BONUS * torch.tensor([prefix in self.stems for prefix in prefixes])


class NeuralSegmenter(Segmenter):
    """DPE and SSDPE: the network reads a whole sentence, and the source or that sentence's BPE pieces."""

    def __init__(self, vocabulary: Vocabulary, network: SegmenterNetwork) -> None:
        super().__init__(vocabulary)
        self.network = network

    @cached_property
    def bpe(self) -> Bpe:
        return shared_bpe(self.vocabulary, None)

    def tensors(self) -> dict[str, Tensor]:
        return {f"network.{name}": weights for name, weights in self.network.state_dict().items()}

    def lattice(self, words: Words, source: Ragged | None) -> tuple[Tensor, np.ndarray, np.ndarray, np.ndarray]:
        running, sentences = words.types.take(words.tokens), words.sentences
        edges = self.trie.edges(running)
        row_starts = np.flatnonzero(sentences.columns % _WORDS_PER_ROW == 0)
        bounds = np.append(row_starts, len(running))
        if source is None:
            context = self.context_of(words.types).take(words.tokens).regroup(bounds)
        else:
            kept = source.values[source.columns < _SOURCE_PIECES]
            context = Ragged.from_lengths(kept, source.lengths.clip(max=_SOURCE_PIECES)).take(
                sentences.rows[row_starts]
            )
        scores = self.score(context, running.regroup(bounds), edges)
        return scores, edges, running.offsets, np.arange(len(running))

    def context_of(self, words: Ragged) -> Ragged:
        """What the encoder reads of each word, before any masking."""
        return words if self.network.settings.reads_characters else self.bpe.split(words)

    @torch.no_grad()
    def score(self, context: Ragged, symbols: Ragged, edges: np.ndarray) -> Tensor:
        """Run the network over rows of like length together."""
        if os.getpid() != _IMPORTING_PROCESS:
            torch.set_num_threads(1)  # OpenMP's threads do not survive a fork, and waiting for them hangs.
        device = self.network.piece_bias.device
        if self.network.settings.segments_masked:
            context = Ragged(np.full_like(context.values, MASK), context.offsets)
        places = Ragged(np.arange(len(edges)), symbols.offsets)
        scores = torch.empty(edges.shape)
        rows = np.argsort(-symbols.lengths, kind="stable")[: np.count_nonzero(symbols.lengths)]
        while len(rows):
            batch, rows = np.split(rows, [max(1, _PLACES_PER_BATCH // symbols.lengths[rows[0]])])
            batch_places = places.take(batch).values
            inputs = network_inputs(context.take(batch), symbols.take(batch), edges[batch_places])
            with torch.autocast(device.type, enabled=False):
                batch_scores = self.network.score(**{name: part.to(device) for name, part in inputs.items()})
            scores[torch.from_numpy(batch_places)] = batch_scores.cpu()
        return scores


class WordSegmenter(NeuralSegmenter):
    """WDPE: the network reads one word, so each distinct word is scored once."""

    def __init__(self, vocabulary: Vocabulary, network: SegmenterNetwork, word_table: Ragged | None = None) -> None:
        super().__init__(vocabulary, network)
        self.word_table = word_table or Ragged.from_lists([])  # The best pieces of frequent words.

    @cached_property
    def saved_pieces(self) -> dict[tuple[int, ...], list[int]]:
        tokens = self.vocabulary.tokens
        first_piece = len(tokens) - len(self.vocabulary.pieces)
        spellings = [[index] for index in range(first_piece)] + list(
            map(self.vocabulary.symbols_of, tokens[first_piece:])
        )
        words = Ragged.from_lists(spellings).take(self.word_table.values).regroup(self.word_table.offsets)
        return dict(zip(map(tuple, words.tolist()), self.word_table.tolist(), strict=True))

    @cached_property
    def recent_pieces(self) -> dict[tuple[int, ...], list[int]]:
        return {}

    @cached_property
    def recent_scores(self) -> dict[tuple[int, ...], np.ndarray]:
        """The scores of each word's existing edges, for drawing from it again."""
        return {}

    def tensors(self) -> dict[str, Tensor]:
        table = {f"word_table.{name}": torch.tensor(array) for name, array in vars(self.word_table).items()}
        return super().tensors() | table

    def best(self, words: Words, source: Ragged | None = None) -> Ragged:
        spellings = list(map(tuple, words.types.tolist()))
        saved, recent = self.saved_pieces, _with_room(self.recent_pieces)
        if new := [spelling for spelling in spellings if spelling not in saved and spelling not in recent]:
            symbols = Ragged.from_lists(new)
            edges = self.trie.edges(symbols)
            scores = self.score(self.context_of(symbols), symbols, edges)
            recent.update(zip(new, viterbi(scores, edges, symbols.offsets).tolist(), strict=True))
        return Ragged.from_lists([saved.get(word) or recent[word] for word in spellings]).take(words.tokens)

    def lattice(self, words: Words, source: Ragged | None) -> tuple[Tensor, np.ndarray, np.ndarray, np.ndarray]:
        spellings, recent = list(map(tuple, words.types.tolist())), _with_room(self.recent_scores)
        if new := [spelling for spelling in spellings if spelling not in recent]:
            symbols = Ragged.from_lists(new)
            edges = self.trie.edges(symbols)
            exists = edges != NO_PIECE
            found = self.score(self.context_of(symbols), symbols, edges).numpy()[exists]
            recent.update(zip(new, np.split(found, exists.sum(1).cumsum()[symbols.offsets[1:-1] - 1]), strict=True))
        edges = self.trie.edges(words.types)
        scores = np.full(edges.shape, -np.inf, np.float32)
        scores[edges != NO_PIECE] = np.concatenate([recent[word] for word in spellings])
        return torch.from_numpy(scores), edges, words.types.offsets, words.tokens


def _with_room(cache: dict) -> dict:
    if len(cache) > CACHED_WORDS:
        cache.clear()
    return cache


def network_inputs(context: Ragged, symbols: Ragged, edges: np.ndarray) -> dict[str, Tensor]:
    arrays = {"context": context.ending_in(EOS).padded(PAD), "symbols": symbols.padded(PAD), "edges": edges}
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def serialize_segmenters(segmenters: dict[str, Segmenter]) -> bytes:
    tensors = {
        f"{method}/{name}": tensor.detach().cpu().contiguous().clone()
        for method, segmenter in segmenters.items()
        for name, tensor in segmenter.tensors().items()
    }
    (digest,) = {segmenter.vocabulary.digest for segmenter in segmenters.values()}
    tensors["vocabulary_digest"] = torch.tensor(list(digest.encode()), dtype=torch.uint8)
    networks = {
        method: asdict(segmenter.network.settings) if isinstance(segmenter, NeuralSegmenter) else None
        for method, segmenter in segmenters.items()
    }
    return safetensors.torch.save(tensors, metadata={"segmenters": json.dumps(networks, sort_keys=True)})


def load_segmenters(path: str | Path, vocabulary: Vocabulary) -> dict[str, Segmenter]:
    try:
        return _load_segmenters(path, vocabulary)
    except (safetensors.SafetensorError, KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"{path} is damaged, or another tokenizer's ({error}); copy or download it again") from None


def _load_segmenters(path: str | Path, vocabulary: Vocabulary) -> dict[str, Segmenter]:
    with safetensors.safe_open(path, "pt") as file:
        networks = json.loads(file.metadata()["segmenters"])
    tensors = safetensors.torch.load(Path(path).read_bytes())
    if "vocabulary_digest" in tensors and tensors["vocabulary_digest"].numpy().tobytes().decode() != vocabulary.digest:
        raise ValueError(f"{path} was made for another vocabulary; copy or download it again")

    def load(method: str) -> Segmenter:
        if networks[method] is None:
            stems = tensors[f"{method}/stems"].numpy().tobytes().decode()
            return CountSegmenter(vocabulary, tensors[f"{method}/log_probabilities"], filter(None, stems.split("\n")))
        with torch.random.fork_rng(devices=[]):  # Loading a tokenizer must not disturb a seeded run.
            network = SegmenterNetwork(len(vocabulary), NetworkConfig(**networks[method]))
        network.load_state_dict({name: tensors[f"{method}/network.{name}"] for name in network.state_dict()})
        if f"{method}/word_table.values" not in tensors:
            return NeuralSegmenter(vocabulary, network.eval())
        table = Ragged(*(tensors[f"{method}/word_table.{name}"].numpy() for name in ("values", "offsets")))
        return WordSegmenter(vocabulary, network.eval(), table)

    return {method: load(method) for method in networks}
