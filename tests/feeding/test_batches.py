import numpy as np
import pytest
import torch
from datasets import Dataset

from hf_bpeatt.feeding.batching import TokenBatches
from hf_bpeatt.feeding.examples import Batch, Examples
from hf_bpeatt.feeding.parts import Part, joined


@pytest.mark.parametrize("processes", [1, 3])
def test_batches_cover_each_pair_once_within_the_limit(processes):
    sources, targets = np.random.default_rng(0).integers(1, 60, (2, 500))
    epochs = []
    for epoch in (0, 1):
        shares = [TokenBatches(sources, targets, 200, 7, rank, processes) for rank in range(processes)]
        for share in shares:
            share.epoch = epoch
        batches = [np.concatenate([batch.rows for batch in parts]) for parts in zip(*shares, strict=True)]
        assert sorted(np.concatenate(batches)) == list(range(500))
        assert all(len(rows) * max(sources[rows].max(), targets[rows].max()) <= 200 for rows in batches)
        epochs.append([frozenset(rows) for rows in batches])
    assert len(epochs[0]) == len(epochs[1]) == len(shares[0])
    assert set(epochs[0]) != set(epochs[1])


def test_draws_depend_on_seed_epoch_and_example_alone(tokenizer, demo):
    noisy = tokenizer.with_settings(bpe_dropout=0.5, sample_target=True)

    def drawn(rows, epoch, seed=1):
        batch = Examples(demo["test"], noisy, seed)[Batch(np.array(rows), epoch)]
        return [[token for token in batch[name][-1].tolist() if token > 0] for name in ("input_ids", "labels")]

    assert drawn([5], 0) == drawn([9, 2, 5], 0)
    for other in (drawn([5], 1), drawn([5], 0, seed=2)):
        assert all(mine != theirs for mine, theirs in zip(drawn([5], 0), other, strict=True))
    fixed = noisy(demo["test"][5]["source"], text_target=demo["test"][5]["target"])
    assert drawn([5], None) == [fixed.input_ids, fixed.labels]


def test_twins_share_their_target_and_differ_in_the_sources_draw(tokenizer, demo):
    noisy = tokenizer.with_settings(num_candidates=0, bpe_dropout=0.5, sample_source=True, sample_target=True)
    examples, rows = Examples(demo["test"], noisy, 1, twins=True), np.arange(4)
    batch = examples[Batch(rows, 0)]
    assert torch.equal(*batch["labels"].chunk(2))
    assert not torch.equal(*batch["input_ids"].chunk(2))
    assert noisy.batch_decode(batch["input_ids"], skip_special_tokens=True) == 2 * demo["test"]["source"][:4]
    assert len(examples[Batch(rows, None)]["labels"]) == 4
    assert torch.equal(*examples[Batch(rows, 0, is_drawn=False)]["input_ids"].chunk(2))


@pytest.mark.parametrize("seed", range(3))
def test_over_many_epochs_each_pair_is_read_as_its_weight_says(seed):
    random = np.random.default_rng(seed)
    lengths, weights = random.integers(1, 60, 200), random.choice([0.15, 1, 2.5], 200)
    batches, reads = TokenBatches(lengths, lengths, 200, seed, weights=weights), np.zeros(200)
    for batches.epoch in range(300):
        rows = [batch.rows for batch in batches]
        assert len(rows) == len(batches) and all(0 < len(each) * lengths[each].max() <= 200 for each in rows)
        reads += np.bincount(np.concatenate(rows), minlength=200)
    np.testing.assert_allclose(reads / 300, weights, atol=0.2)
    assert reads.min() > 0


def test_parts_keep_their_weights_and_tags():
    pairs = Dataset.from_dict({"source": ["a", "b"], "target": ["A", "B"]})
    mixed = joined([Part(pairs.add_column("weight", [1.0, 3.0]), 2), Part(pairs, is_tagged=True)])
    assert (mixed["weight"], mixed["is_tagged"]) == ([2, 6, 1, 1], [False, False, True, True])
