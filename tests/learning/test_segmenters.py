import io
import json
import unicodedata

import numpy as np
import pytest
import sentencepiece
import torch
from helpers import flags, read_lines, record_of, toy, train_arguments, write_lines
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader
from transformers import AutoTokenizer

import hf_bpeatt
from hf_bpeatt.feeding.given_segmentation import with_given_labels
from hf_bpeatt.learning.segmenter_batches import MASKINGS, SegmenterBatches
from hf_bpeatt.segmentation.mgs import split_group
from hf_bpeatt.segmentation.network import NetworkConfig, SegmenterNetwork
from hf_bpeatt.segmentation.ragged import Ragged
from hf_bpeatt.segmentation.scheme import LEARNED_SEGMENTERS
from hf_bpeatt.segmentation.segmenters import NeuralSegmenter

LINES = ["The bakers sell the wood boxes.", "", "Unheard-of ᚠ words, twice: boxes.", "x " * 300]


@pytest.fixture(scope="module")
def learned(toy_model):
    loaded = {}
    return lambda method: loaded.setdefault(
        method, loaded.get(method) or AutoTokenizer.from_pretrained(toy_model(method))
    )


@pytest.mark.parametrize("method", ["dpe", "ssdpe-mass", "wdpe-mass", "sdpe"])
@settings(max_examples=25)
@given(text=st.text(max_size=30), seed=st.none() | st.integers(0, 9))
def test_any_text_survives(learned, method, text, seed):
    tokenizer = learned(method).with_settings(sample_target=True)
    labels = tokenizer("Quelle", text_target=text, seed=seed).labels
    assert tokenizer.decode(labels, skip_special_tokens=True) == unicodedata.normalize("NFC", text)


@pytest.mark.parametrize("method", LEARNED_SEGMENTERS)
def test_a_line_is_segmented_alike_alone_in_a_batch_and_after_saving(learned, tmp_path, method):
    tokenizer = learned(method).with_settings(sample_target=True)
    tokenizer.save_pretrained(tmp_path)
    for seeds in (None, [3, 4, 5, 6]):
        reloaded = AutoTokenizer.from_pretrained(tmp_path)
        alone = [
            reloaded([line], text_target=[line], seed=seeds and [seeds[row]]).labels[0]
            for row, line in enumerate(LINES)
        ]
        assert tokenizer(LINES, text_target=LINES, seed=seeds).labels == alone
    assert len(
        {tuple(tokenizer(LINES[0], text_target=LINES[0], seed=seed).labels) for seed in range(20)}
    ) > 1 or method in ("spm", "sdpe")


def test_wdpe_plus_cuts_a_name_alike_on_both_sides(learned):
    pairs = learned("wdpe-plus")(["Holzbakerkiste"] * 30, text_target=["Holzbakerkiste"] * 30, seed=1)
    assert pairs.input_ids == pairs.labels
    assert len(set(map(tuple, pairs.labels))) > 1


def test_dpe_says_that_it_needs_the_source(learned):
    with pytest.raises(ValueError, match="given its source"):
        learned("dpe")(text_target="The bakers")


def test_the_word_table_holds_the_networks_answers_for_common_words_only(learned, corpus):
    tokenizer = learned("wdpe-mass")
    table = tokenizer.splitter.segmenters["wdpe-mass"].word_table.tolist()
    text = " " + " ".join(read_lines(corpus / "train.en")).replace(".", " . ") + " "
    words = [tokenizer.decode(pieces) for pieces in table]
    assert "the" in words
    assert min(text.split().count(word) for word in words) >= 10
    tabled = tokenizer(text_target=words).input_ids
    fresh = AutoTokenizer.from_pretrained(tokenizer.name_or_path)
    fresh.splitter.segmenters["wdpe-mass"].word_table = Ragged.from_lists([])
    assert fresh(text_target=words).input_ids == tabled


def test_works_in_forked_workers(learned):
    tokenizer, threads = AutoTokenizer.from_pretrained(learned("ssdpe-lm").name_or_path), torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        expected = [tokenizer(text_target=[line]).input_ids for line in LINES]
        loader = DataLoader(
            LINES,
            num_workers=2,
            timeout=60,
            multiprocessing_context="fork",
            collate_fn=lambda lines: tokenizer(text_target=lines).input_ids,
        )
        assert list(loader) == expected
    finally:
        torch.set_num_threads(threads)


def test_a_pieces_score_depends_only_on_the_symbols_before_it():
    torch.manual_seed(0)
    network, context = SegmenterNetwork(30, NetworkConfig(width=16)).eval(), torch.tensor([[7, 8, 1]])
    every_piece = torch.arange(30).expand(4, -1)
    first, second = (
        network.score(context, torch.tensor([symbols]), every_piece) for symbols in ([9, 10, 11, 12], [9, 10, 20, 21])
    )
    torch.testing.assert_close(first[:3], second[:3])
    assert not torch.allclose(first[3], second[3])
    torch.testing.assert_close(first.exp().sum(1), torch.ones(4))


def test_a_pass_has_each_sentence_once_whatever_its_length(learned):
    tokenizer, lines = (
        learned("ssdpe-mass"),
        ["the " * count for count in np.random.default_rng(0).integers(1, 40, 300)],
    )
    batches = SegmenterBatches("ssdpe-mass", None, tokenizer.splitter.words(lines), None, None, 400, seed=1)
    passes = np.arange(2 * batches.steps_in_a_pass).reshape(2, -1)
    first, second = (np.concatenate([batches._draw_rows(None, step) for step in steps]) for steps in passes)
    assert sorted(first) == sorted(second) == list(range(300)) and list(first) != list(second)


def test_a_masked_encoder_sees_only_how_many_pieces_there_are(tokenizer):
    words = tokenizer.splitter.words(["the bakers"])
    symbols = words.types.take(words.tokens).regroup(words.sentences.offsets)
    for masks in (True, False):
        network = SegmenterNetwork(len(tokenizer), NetworkConfig(segments_masked=masks)).eval()
        segmenter = NeuralSegmenter(tokenizer.vocabulary, network)
        edges = segmenter.trie.edges(symbols)
        scores = [segmenter.score(Ragged.from_lists([ids]), symbols, edges) for ids in ([300, 301], [310, 311])]
        assert torch.equal(*scores) == masks


@pytest.mark.parametrize(
    ("settings", "masks"),
    [
        ({"method": "wdpe-mass"}, False),
        ({"method": "wdpe-mass", "sample_source": True}, False),
        ({"method": "wdpe-mass", "segment_masked": True}, True),
        ({"method": "wdpe-mask", "sample_target": True}, True),
        ({"method": "wdpe-lm", "sample_target": True}, False),
        ({"method": "wdpe-mass", "mask_characters": True}, True),
        ({"method": "wdpe-plus"}, True),
        ({"method": "bpeatt", "candidate": "wdpe-mass"}, True),
    ],
)
def test_by_default_a_network_is_masked_only_where_a_copy_would_not_do(corpus, settings, masks):
    tokenizer = hf_bpeatt.learn_tokenizer(text=[corpus / "train.en"], vocab_size=100, segmenter_steps=1, **settings)
    (segmenter,) = tokenizer.splitter.segmenters.values()
    assert segmenter.network.settings.segments_masked is masks


def test_dpe_cuts_a_target_by_its_source(learned):
    tokenizer = learned("dpe").with_settings(sample_target=True)
    first, second = (
        tokenizer([source] * 200, text_target=[LINES[0]] * 200, seed=0).labels for source in ("Die Frau", "zzz ... 12")
    )
    assert first != second


def test_the_maskings():
    random, rows = np.random.default_rng(0), 4000

    def masked(name, length):
        return MASKINGS[name](Ragged.from_lists([[9] * length] * rows), random).reshape(rows, length)

    assert not masked("lm", 10).any()
    halves = masked("mass", 10)
    assert (halves.sum(1) == 5).all()
    assert (np.abs(np.diff(halves.astype(int), prepend=0, append=0)).sum(1) == 2).all()  # One run each.
    assert masked("mass", 1).mean() == pytest.approx(0.5, abs=0.03)
    some = masked("mask", 100)
    assert (~some.any(1)).mean() == pytest.approx(0.15, abs=0.02)
    assert some[some.any(1)].mean() == pytest.approx(0.15, abs=0.01)


@pytest.mark.parametrize("method", ["sdpe", "wdpe-mask"])
def test_a_word_frequency_table_is_enough(tmp_path, method):
    counts = {"walking": 30, "walked": 20, "talking": 12, "talks": 3}
    options = {"method": method, "vocab_size": 30, "damping": "sqrt"}
    if method != "sdpe":
        options |= {"segmenter_steps": 3, "mask_characters": True}
    text = write_lines(tmp_path / "text", [word for word, count in counts.items() for _ in range(count)])
    expected = hf_bpeatt.learn_tokenizer(text=[text], **options).serialize()
    for row in ("{word}\t{count}", "   {count} {word}"):
        table = write_lines(tmp_path / "table", [row.format(word=word, count=count) for word, count in counts.items()])
        assert hf_bpeatt.learn_tokenizer(word_counts=table, **options).serialize() == expected


def test_the_two_papers_combine(bpeatt, corpus, tmp_path):
    extra = write_lines(tmp_path / "extra", ["The travellers paint the boathouses."] * 20)
    mixed = {"candidate": "wdpe-lm", "target_segmenter": "sdpe", "sample_target": True}
    bpeatt(*train_arguments(corpus, tmp_path / "model", **mixed), "--text", extra)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "model")
    _, candidate = split_group(tokenizer.segment(["Holzkisten"]).words.values.tolist())
    assert (
        candidate
        == tokenizer.with_settings(target_segmenter="wdpe-lm").segment(["Holzkisten"], "target").words.values.tolist()
    )
    table = tokenizer.splitter.segmenters["wdpe-lm"].word_table.tolist()
    assert "travellers" in tokenizer.batch_decode(table)


def test_a_target_segmentation_serves_another_language_pair(bpeatt, toy_model, corpus, tokenizer, tmp_path):
    given = tmp_path / "train.dpe.en"
    bpeatt("segment", toy_model("dpe"), "-i", corpus / "train.en", "--source", corpus / "train.de", "-o", given)
    pairs = hf_bpeatt.load_corpus(corpus, "de", "en")["train"]
    labels = with_given_labels(pairs, tokenizer, given, "utf-8")["labels"]
    assert tokenizer.batch_decode(labels[:]) == pairs["target"]
    for ids, line in zip(labels, read_lines(given), strict=True):
        cuts = set(np.cumsum([len(tokenizer.bytes_of(piece)) for piece in ids]))
        assert set(np.cumsum([len(piece) for piece in f" {line}".split("@@ ")])) <= cuts
    bpeatt(*train_arguments(corpus, tmp_path / "model", method="bpe"), "--target-segmentation", given)
    losses = [record_of(folder)["scores"]["validation"]["loss"] for folder in (tmp_path / "model", toy_model("bpe"))]
    assert losses[0] != losses[1]


@pytest.mark.slow
def test_wdpe_and_sdpe_find_more_morphemes_than_bpe(bpeatt, real_data, tmp_path):
    text, methods = real_data / "alt/train.en", ["bpe", "wdpe-mass", "sdpe"]
    for method in methods:
        steps = ["--segmenter-steps", 600, "--segment-masked"] * (method == "wdpe-mass")
        bpeatt(
            "learn", "--text", text, "--method", method, *steps, "--vocab-size", 4000, "--output-dir", tmp_path / method
        )
    gold = real_data / "morphology/eng.word.dev.tsv"
    rows = json.loads(
        bpeatt(
            "analyze", "morphology", *(tmp_path / name for name in methods), "--gold", gold, "--text", text, "--json"
        )
    )
    assert min(rows[1]["f1"], rows[2]["f1"]) >= rows[0]["f1"] + 0.06  # Training differs a little between machines.


@pytest.mark.slow
@pytest.mark.parametrize(("src", "tgt", "bleu_tokenizer"), [("ja", "en", "tok:13a"), ("en", "ja", "tok:ja-mecab")])
def test_japanese_trains_as_it_is(bpeatt, real_data, tmp_path, src, tgt, bleu_tokenizer):
    options = flags(toy(vocab_size=500, beam=1, eval_strategy="no"))
    bpeatt("train", "--data", real_data / "alt", "--src", src, "--tgt", tgt, "--output-dir", tmp_path, *options)
    assert bleu_tokenizer in record_of(tmp_path)["scores"]["test"]["bleu_signature"]
    assert record_of(tmp_path)["data"]["dropped"]["empty"] == 5
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    assert tokenizer.batch_decode(tokenizer.segment(["今日は天気がいい"]).words.tolist()) == [
        "今日",
        "は",
        "天気",
        "が",
        "いい",
    ]


def test_spm_is_about_as_compact_as_sentencepiece(real_data):
    path = real_data / "ntrex/vie.txt"
    lines, model = [unicodedata.normalize("NFC", line) for line in read_lines(path)], io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=model, vocab_size=1000, minloglevel=2
    )
    theirs = sum(map(len, sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).encode(lines)))
    ours = hf_bpeatt.learn_tokenizer(text=[path], method="spm", vocab_size=1000).segment(lines).words.values
    assert len(ours) < 1.1 * theirs
