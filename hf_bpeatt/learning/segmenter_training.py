"""Fitting the segmenters: the network through `Trainer`, the count-based ones by EM."""

import math
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from transformers import PrinterCallback, Trainer, TrainingArguments, set_seed

from ..config.plan import Plan
from ..progress import progress_bar
from ..segmentation.lattice import NO_PIECE, log_marginal
from ..segmentation.network import SegmenterNetwork
from ..segmentation.segmenters import CountSegmenter, NeuralSegmenter, Segmenter, WordSegmenter
from ..segmentation.splitter import Splitter
from ..segmentation.words import Words
from ..step_bar import StepBar
from .segmenter_batches import SegmenterBatches

# How a word's count becomes its weight. The paper uses the count; the rest are SelfSeg's (Song et al. 2023).
DAMPINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "none": lambda counts: counts,
    "tenth": lambda counts: np.ceil(counts / 10),
    "sqrt": np.sqrt,
    "log": lambda counts: np.log2(counts + 1),
    "one": np.ones_like,
}

# A saved word table could leak the training text, so it holds common words only.
WORD_TABLE_MIN_COUNT = 10
_SHORTEST_STEM = 3
_EM_ROUNDS = 8
_EM_WORDS_PER_BATCH = 4096
_MOST_WORDS = 300_000
_FEWEST_STEPS, _MOST_STEPS = 600, 5000


def fit_word_segmenter(method: str, splitter: Splitter, counts: Mapping[str, int], plan: Plan) -> Segmenter:
    """`spm`, `sdpe` or WDPE, from a word-frequency table."""
    table = sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:_MOST_WORDS]
    words = splitter.vocabulary.spell_words([word for word, _ in table])
    frequencies = np.array([count for _, count in table], float)
    if method == "spm":
        return _fit_counts(splitter, words, frequencies, stems=())
    weights = DAMPINGS[plan.segmenter_training.damping or ("log" if method == "sdpe" else "none")](frequencies)
    if method == "sdpe":
        stems = {word.strip().lower() for word, count in table if count >= WORD_TABLE_MIN_COUNT}
        return _fit_counts(splitter, words, weights, (stem for stem in stems if len(stem) >= _SHORTEST_STEM))
    network = _fit_network(method, splitter, words, weights, None, plan)
    common = words.tokens[frequencies >= WORD_TABLE_MIN_COUNT]
    return WordSegmenter(
        splitter.vocabulary, network, WordSegmenter(splitter.vocabulary, network).best(words.only(common))
    )


def fit_sentence_segmenter(
    method: str,
    splitter: Splitter,
    texts: Sequence[str],
    sources: Sequence[str],
    plan: Plan,
) -> Segmenter:
    """SSDPE from `texts`, or DPE from `texts` and their `sources`."""
    source_words = splitter.words(sources) if method == "dpe" else None
    network = _fit_network(method, splitter, splitter.words(texts), None, source_words, plan)
    return NeuralSegmenter(splitter.vocabulary, network)


def _fit_counts(splitter: Splitter, words: Words, weights: np.ndarray, stems: Iterable[str]) -> CountSegmenter:
    """Expectation maximisation. The gradient of the log marginal is each edge's expected count."""
    size = len(splitter.vocabulary)
    segmenter = CountSegmenter(splitter.vocabulary, torch.full((size,), -math.log(size)), stems)
    lattices = []
    by_length = np.argsort(words.types.lengths[words.tokens], kind="stable")
    for rows in np.array_split(by_length, len(by_length) // _EM_WORDS_PER_BATCH + 1):
        spellings = words.types.take(words.tokens[rows])
        edges = torch.from_numpy(segmenter.trie.edges(spellings))
        exists = edges != NO_PIECE
        bonus = segmenter.stem_bonus(spellings)[:, None].expand_as(edges)
        lattices.append((edges[exists], bonus[exists], exists, spellings.offsets, torch.from_numpy(weights[rows])))

    for _ in progress_bar("Fitting piece probabilities", iterable=range(_EM_ROUNDS)):
        expected = torch.full((size,), 0.01, dtype=torch.float64)  # No piece becomes impossible.
        for pieces, bonus, exists, offsets, word_weights in lattices:
            edge_scores = (segmenter.log_probabilities[pieces] + bonus).requires_grad_()
            scores = torch.full(exists.shape, -torch.inf).masked_scatter(exists, edge_scores)
            (edge_counts,) = torch.autograd.grad((log_marginal(scores, offsets) * word_weights).sum(), edge_scores)
            expected += torch.bincount(pieces, edge_counts.double(), size)
        segmenter.log_probabilities = (expected / expected.sum()).log().float()
    return segmenter


def _fit_network(
    method: str,
    splitter: Splitter,
    examples: Words,
    weights: np.ndarray | None,
    sources: Words | None,
    plan: Plan,
) -> SegmenterNetwork:
    settings, seed, on_cpu = plan.segmenter_training, plan.training.get("seed", 42), plan.training["use_cpu"]
    set_seed(seed)
    if (masks := plan.network.segments_masked) is None:
        # Unmasked, it stays close to BPE. That translates better, but leaves little to draw or to fuse.
        # One that reads characters would copy those, and cut words into letters.
        reads_characters = plan.network.reads_characters or not splitter.vocabulary.merges
        masks = (reads_characters or plan.scheme.wants_variety_from(method)) and not method.endswith("lm")
    config = replace(
        plan.network,
        reads_characters=plan.network.reads_characters and method != "dpe",
        segments_masked=masks and method != "dpe",
    )
    network = SegmenterNetwork(len(splitter.vocabulary), config)
    segmenter = NeuralSegmenter(splitter.vocabulary, network)
    batches = SegmenterBatches(method, segmenter, examples, weights, sources, settings.segmenter_batch_symbols, seed)
    steps = settings.segmenter_steps or int(np.clip(batches.steps_in_a_pass, _FEWEST_STEPS, _MOST_STEPS))
    with tempfile.TemporaryDirectory() as unused:
        arguments = TrainingArguments(
            unused,
            per_device_train_batch_size=1,
            num_train_epochs=1,
            learning_rate=settings.segmenter_learning_rate,
            warmup_steps=0.1,
            adam_beta2=0.98,
            use_cpu=on_cpu,
            bf16=plan.training["bf16"] and not on_cpu,
            seed=seed,
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
            remove_unused_columns=False,
            dataloader_pin_memory=False,
        )
        arguments._n_gpu = min(arguments.n_gpu, 1)  # DataParallel cannot divide a lattice.
        trainer = Trainer(
            network,
            arguments,
            batches,
            range(steps),
            callbacks=[StepBar(f"Training {method}")],
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    if not all(weights.isfinite().all() for weights in network.parameters()):
        raise ValueError(f"training the {method} segmenter diverged; lower segmenter_learning_rate")
    return trainer.accelerator.unwrap_model(network, keep_fp32_wrapper=False).cpu().eval()
