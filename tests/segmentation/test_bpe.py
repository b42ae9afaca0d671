import io
import random
from collections import Counter

import numpy as np
import pytest
import tokenizers
from helpers import read_lines, write_lines
from scipy.stats import chi2_contingency
from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe

import hf_bpeatt
from hf_bpeatt.segmentation import kernel
from hf_bpeatt.segmentation.words import split_words


@pytest.fixture(scope="module")
def codes(demo, tmp_path_factory):
    text = [*demo["train"]["source"][:2000], *["aaaaaaa abababab"] * 300]
    learn_bpe(io.StringIO("\n".join(text)), learned := io.StringIO(), 200)
    return write_lines(tmp_path_factory.mktemp("codes") / "codes", learned.getvalue().splitlines())


def segmented(bpeatt, tmp_path, codes, lines, *options):
    bpeatt("learn", "--codes", codes, "--output-dir", tmp_path / "imported", "--overwrite")
    return bpeatt("segment", tmp_path / "imported", "-i", write_lines(tmp_path / "text", lines), *options).splitlines()


def test_segments_like_the_tokenizers_library(tokenizer, demo):
    peer = tokenizers.models.BPE(tokenizer.vocabulary.ids, tokenizer.vocabulary.merges)
    plain = tokenizer.with_settings(num_candidates=0)
    for line in demo["test"]["source"]:
        types, sentence = split_words([line])
        expected = [token.value for word in sentence.values for token in peer.tokenize(types[word].replace(" ", "▁"))]
        assert plain.tokenize(line) == expected


@pytest.mark.parametrize("merges", [0, 40, 200])
def test_imported_codes_segment_like_subword_nmt(bpeatt, tmp_path, codes, demo, merges):
    lines = [*demo["test"]["source"], "aaaaa ababab", "unseen ᚠᚢ ž", "x", ""]
    peer = BPE(io.StringIO(codes.read_text()), merges=merges) if merges else None
    expected = [peer.segment(line) if peer else " ".join("@@ ".join(word) for word in line.split()) for line in lines]
    assert segmented(bpeatt, tmp_path, codes, lines, "--merges", merges) == expected


def test_more_merges_than_the_model_knows_split_back(bpeatt, tmp_path, codes, demo):
    """subword-nmt applies all 200 merges, then undoes those whose piece is outside the first 100's vocabulary."""
    fewer = write_lines(tmp_path / "fewer", read_lines(codes)[:101])
    known = {"".join(line.split()) for line in read_lines(fewer)[1:]}
    vocabulary = {piece[:-4] if piece.endswith("</w>") else piece + "@@" for piece in known}
    peer, lines = BPE(io.StringIO(codes.read_text()), vocab=vocabulary), list(demo["test"]["source"])
    assert segmented(bpeatt, tmp_path, fewer, lines, "--merges", 200) == [peer.segment(line) for line in lines]


def test_fastbpe_codes_equal_subword_nmt_codes(codes, tmp_path):
    fast = write_lines(tmp_path / "fast", [f"{line} 17" for line in read_lines(codes)[1:]])
    assert hf_bpeatt.learn_tokenizer(codes=fast).serialize() == hf_bpeatt.learn_tokenizer(codes=codes).serialize()


@pytest.mark.parametrize("language", ["de", "en"])
def test_reproduces_fairseqs_iwslt_files(bpeatt, tmp_path, real_data, language):
    folder = real_data / "iwslt14"
    bpeatt("learn", "--codes", folder / "codes", "--output-dir", tmp_path / "imported")
    bpeatt("segment", tmp_path / "imported", "-i", folder / f"valid.tok.{language}", "-o", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == (folder / f"valid.bpe.{language}").read_bytes()


@pytest.mark.parametrize(("word", "dropout"), [("Holzkisten.", 0.1), ("aaaaaaa", 0.3), ("verkaufen", 0.5)])
def test_dropout_has_subword_nmts_distribution(bpeatt, tmp_path, codes, word, dropout):
    def p_value(our_dropout):
        ours = Counter(segmented(bpeatt, tmp_path, codes, [word] * 8000, "--sample", "--dropout", our_dropout))
        common = [pieces for pieces, count in (ours + theirs).items() if count >= 20]
        rows = [[counts[pieces] for pieces in common] for counts in (ours, theirs)]
        return chi2_contingency([[*row, 8001 - sum(row)] for row in rows]).pvalue

    random.seed(0)
    peer = BPE(io.StringIO(codes.read_text()))
    theirs = Counter(peer.segment(word, dropout) for _ in range(8000))
    assert p_value(dropout) > 0.01
    assert p_value(dropout * 1.3) < 0.001


def test_compiled_dropout_equals_interpreted(tokenizer, demo, monkeypatch):
    words, draws = tokenizer.splitter.words(demo["test"]["source"][:]).types, []
    seeds = np.random.default_rng(0).integers(2**62, size=len(words))
    for limit in (0, np.inf):
        monkeypatch.setattr(kernel, "INTERPRETED_ELEMENTS", limit)
        draws.append(tokenizer.splitter.bpe.draw(words, np.arange(len(words)), seeds, 0.25).tolist())
    assert draws[0] == draws[1]
