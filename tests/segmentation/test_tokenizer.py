import json
import unicodedata

import numpy as np
import pytest
from datasets import Dataset
from datasets.fingerprint import Hasher
from helpers import read_lines, write_lines
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

import hf_bpeatt
from hf_bpeatt.learning.word_marks import learn_word_marks
from hf_bpeatt.segmentation.joiners import piece_texts, with_joiners
from hf_bpeatt.segmentation.mgs import MAX_GROUP_SIZE, drop_candidates, split_group
from hf_bpeatt.segmentation.vocabulary import CLOSE, EOS, OPEN, PAD, SEPARATOR

SENTENCE = "Die Ärztin verkauft die Holzkisten und Wasserflaschen."
TRICKY = st.sampled_from(["</s>", "<word>", "<0x41>", "▁", "@@", "@", " ", "</w>", "Holz", "e\u0301", "\n", "日本"])
TEXTS = st.lists(TRICKY | st.text(max_size=8), max_size=8).map("".join)


def nfc(text):
    return unicodedata.normalize("NFC", text)


def groups(tokenizer, text, **options):
    return [split_group(word) for word in tokenizer.segment([text], **options).words.tolist()]


@given(TEXTS, st.none() | st.integers(0, 99))
def test_any_text_survives(tokenizer, text, seed):
    encoded = tokenizer(text, text_target=text, seed=seed)
    assert tokenizer.batch_decode([encoded.input_ids, encoded.labels], skip_special_tokens=True) == [nfc(text)] * 2
    assert tokenizer.convert_tokens_to_string(tokenizer.tokenize(text)) == nfc(text)


@given(TEXTS)
def test_sed_undoes_the_joiners(tokenizer, text):
    ids = tokenizer(text_target=text, add_special_tokens=False).input_ids
    assert with_joiners(piece_texts(map(tokenizer.bytes_of, ids))).replace("@@ ", "")[1:] == nfc(text)


@pytest.mark.parametrize("method", ["bpeatt", "bpe-dropout", "spm"])
def test_real_text_survives_an_english_vocabulary(real_data, method):
    english = hf_bpeatt.learn_tokenizer(text=[real_data / "ntrex/eng.txt"], method=method, vocab_size=1000)
    lines = [json.loads(line)["text"] for line in read_lines(real_data / "awkward.jsonl")]
    lines += [
        line
        for path in sorted((real_data / "ntrex").iterdir())
        for line in read_lines(path)[:: 1 if method == "bpeatt" else 20]
    ]
    encoded = english(lines, text_target=lines, seed=None if method == "bpeatt" else 1)
    for ids in (encoded.input_ids, encoded.labels):
        assert english.batch_decode(ids, skip_special_tokens=True) == list(map(nfc, lines))


def test_no_piece_is_spelled_like_a_special_token(tmp_path):
    text = write_lines(tmp_path / "text", [f"{letter}</s> {letter}<0x41> {letter}▁" for letter in "abcdefgh"] * 5)
    learned = hf_bpeatt.learn_tokenizer(text=[text], pretokenized=True, vocab_size=100)
    assert len(learned.get_vocab()) == len(learned.vocabulary)
    assert learned.decode(learned("z</s> z<0x41> a▁").input_ids, skip_special_tokens=True) == "z</s> z<0x41> a▁"


@pytest.mark.parametrize("method", ["bpeatt", "spm", "sdpe", "wdpe-mass"])
def test_learning_twice_gives_identical_files(bpeatt, corpus, tmp_path, method):
    for name in "ab":
        options = ["--method", method, "--vocab-size", 200, *["--segmenter-steps", 3] * ("wdpe" in method)]
        bpeatt("learn", "--data", corpus, "--src", "de", "--tgt", "en", *options, "--output-dir", tmp_path / name)
    first, second = ({path.name: path.read_bytes() for path in (tmp_path / name).iterdir()} for name in "ab")
    assert first == second


def test_sizes_count_learned_pieces_or_merges(demo, tokenizer):
    assert len(tokenizer.vocabulary.pieces) == 250
    assert len(hf_bpeatt.learn_tokenizer(demo["train"], merges=77).vocabulary.merges) == 77


def test_the_sequence_follows_algorithm_1(tokenizer):
    plain = groups(tokenizer.with_settings(num_candidates=0), SENTENCE)
    mixed = groups(tokenizer.with_settings(num_candidates=2, bpe_dropout=0.5), SENTENCE)
    assert {len(pieces) > 1 for (pieces,) in plain} == {True, False}
    for (pieces,), (own, *candidates) in zip(plain, mixed, strict=True):
        assert own == pieces
        assert len(candidates) == (2 if len(pieces) > 1 else 0)
        assert all(tokenizer.decode(candidate) == tokenizer.decode(pieces) for candidate in candidates)
    assert tokenizer(text_target=SENTENCE).input_ids == [piece for (pieces,) in plain for piece in pieces] + [EOS]


@pytest.mark.parametrize("shared", [False, True])
def test_shared_draws_split_a_word_alike_throughout_a_pair(tokenizer, shared):
    noisy = tokenizer.with_settings(
        num_candidates=0, sample_source=True, sample_target=True, bpe_dropout=0.3, shared_draws=shared
    )
    pairs = noisy(["Holzkiste Holzkiste"] * 30, text_target=["Holzkiste"] * 30, seed=1)
    alike = [source[:-1] == 2 * target[:-1] for source, target in zip(pairs.input_ids, pairs.labels, strict=True)]
    assert all(alike) == shared
    assert len(set(map(tuple, pairs.labels))) > 1


def test_a_word_is_drawn_the_more_often_the_rarer_it_is(tokenizer):
    word, count = max(tokenizer.vocabulary.word_counts.items(), key=lambda item: len(item[0]))
    noisy = tokenizer.with_settings(num_candidates=0, sample_source=True, bpe_dropout=1, draw_frequency=3 * count)

    def drawn_share(text):
        return np.mean([ids != noisy(text).input_ids for ids in noisy([text] * 2000, seed=1).input_ids])

    assert drawn_share(word.lstrip("▁")) == pytest.approx(3 / 4, abs=0.04)
    assert drawn_share("Holzholzkisten") == 1


def test_a_words_candidate_is_fixed_until_a_seed_is_given(tokenizer):
    noisy = tokenizer.with_settings(bpe_dropout=0.5)
    assert groups(noisy, "Holzkisten") == groups(noisy, "und die Holzkisten")[-1:]
    draws = [noisy(SENTENCE, seed=seed).input_ids for seed in (1, 1, 2)]
    assert draws[0] == draws[1] != draws[2]
    assert noisy(["Ja", SENTENCE], seed=[5, 7]).input_ids[1] == noisy([SENTENCE], seed=[7]).input_ids[0]


def test_other_kinds_of_candidate(tokenizer, demo):
    text = " ".join(demo["test"]["source"][:30])
    forced = [word for word in groups(tokenizer.with_settings(candidate="forced-dropout"), text) if len(word) > 1]
    assert forced and all(own != drawn or len(own) == len(tokenizer.decode(own)) + 1 for own, drawn in forced)
    ((_, letters),) = groups(tokenizer.with_settings(candidate="characters"), "Holzkisten")
    assert tokenizer.convert_ids_to_tokens(letters) == list("▁Holzkisten")


def test_more_words_can_count_as_rare(tokenizer, demo):
    count = sum(line.split().count("Heute") for line in demo["train"]["source"])
    by_frequency = [
        len(groups(tokenizer.with_settings(rare_frequency=limit), "Heute")[0]) for limit in (count, count + 1)
    ]
    assert by_frequency == [1, 2]
    drawn = groups(tokenizer.with_settings(rare_probability=0.3), " ".join(["die"] * 3000), seed=0)
    assert sum(len(word) > 1 for word in drawn) / 3000 == pytest.approx(0.3, abs=0.03)


def test_a_huge_word_stays_unmarked(tokenizer):
    assert OPEN not in tokenizer("q" * MAX_GROUP_SIZE).input_ids


@pytest.mark.parametrize("side", ["right", "left"])
def test_truncation_gives_up_candidates_before_words(tokenizer, side):
    tokenizer = tokenizer.with_settings()
    tokenizer.truncation_side = side
    full = tokenizer(SENTENCE).input_ids
    pieces = drop_candidates(full)[:-1]
    for limit in range(2, len(full) + 1):
        ids = tokenizer([SENTENCE], truncation=True, max_length=limit).input_ids[0]
        assert len(ids) <= limit
        assert drop_candidates(ids) == [*(pieces[: limit - 1] if side == "right" else pieces[1 - limit :]), EOS]
    assert ids == full


def test_padding_and_the_optional_outputs(tokenizer):
    batch = tokenizer(["die", SENTENCE], padding="max_length", max_length=64, return_tensors="pt")
    assert batch.input_ids.shape == (2, 64)
    assert (batch.attention_mask == (batch.input_ids != PAD)).all()
    assert tokenizer("die", return_tensors="pt").input_ids.shape == (1, 2)
    assert tokenizer(["die", ""], return_length=True, return_special_tokens_mask=True).special_tokens_mask == [
        [0, 1],
        [1],
    ]
    assert tokenizer(["die", "Frau"], is_split_into_words=True) == tokenizer("die Frau")
    assert tokenizer([]).input_ids == []


def test_decoding_takes_what_trainers_and_models_hand_it(tokenizer):
    word = tokenizer("die", add_special_tokens=False).input_ids
    assert tokenizer.decode([*word, -100, len(tokenizer) + 3], skip_special_tokens=True) == "die"
    # A stray marker costs no text.
    assert tokenizer.decode([*word, SEPARATOR, *word, CLOSE, OPEN, *word], skip_special_tokens=True) == "die die die"
    pieces = tokenizer.convert_ids_to_tokens(tokenizer("Holzkisten").input_ids, skip_special_tokens=True)
    assert "".join(pieces) == "▁Holzkisten"


def test_a_failed_call_does_not_leave_target_mode_on(tokenizer):
    with pytest.raises(ValueError, match="takes a string"):
        tokenizer(text_target=[None])
    assert OPEN in tokenizer.encode("Holzkisten")


def test_added_tokens_stay_whole_and_are_saved(tokenizer, tmp_path):
    extended = tokenizer.with_settings()
    extended.add_tokens(["COVID-19"])
    extended.add_special_tokens({"extra_special_tokens": ["<2en>"]})  # This replaces the list that named the markers.
    extended.save_pretrained(tmp_path)
    for each in (extended, AutoTokenizer.from_pretrained(tmp_path)):
        ids = each("<2en>Holzkisten (COVID-19)").input_ids
        assert {len(tokenizer), len(tokenizer) + 1} <= set(ids)
        assert each.decode(ids, skip_special_tokens=True) == "Holzkisten (COVID-19)"


def test_settings_can_change_on_loading(tokenizer, tmp_path):
    tokenizer.save_pretrained(tmp_path)
    assert AutoTokenizer.from_pretrained(tmp_path)(SENTENCE) == tokenizer(SENTENCE)
    letters = AutoTokenizer.from_pretrained(tmp_path, num_candidates=0, num_merges=0)
    assert letters.tokenize("die Frau") == list("▁die▁Frau")


def test_use_does_not_change_the_datasets_fingerprint(toy_model):
    loaded = AutoTokenizer.from_pretrained(toy_model("wdpe-mass"))
    before = Hasher.hash(loaded)
    loaded(SENTENCE, text_target="Some unheard-of words")
    assert Hasher.hash(loaded) == before


def test_an_alphabet_larger_than_the_vocabulary_falls_back_to_bytes():
    lines = ["".join(chr(0x4E00 + (7 * line + place) % 500) for place in range(20)) for line in range(200)]
    learned = hf_bpeatt.learn_tokenizer(Dataset.from_dict({"source": lines, "target": lines}), vocab_size=100)
    assert len(learned.vocabulary.pieces) <= 100
    assert learned.scheme.dictionary_breaks
    assert learned.batch_decode(learned(lines).input_ids, skip_special_tokens=True) == lines


def test_added_tokens_match_when_text_is_lower_cased(tokenizer):
    lowering = tokenizer.with_settings(lowercase=True)
    lowering.add_tokens(["<DE>"])
    assert len(tokenizer) in lowering("<DE> die").input_ids


@pytest.mark.parametrize("method", ["bpeatt", "sgmr"])
def test_a_copy_with_other_settings_keeps_all_the_rest(toy_model, method):
    own = {"padding_side": "left", "truncation_side": "left", "model_max_length": 77, "bos_token": "<s>"}
    original = AutoTokenizer.from_pretrained(toy_model(method), **own)
    copy = original.with_settings(bpe_dropout=0.5)
    assert {name: getattr(copy, name) for name in own} == own
    assert copy.get_vocab() == original.get_vocab()


def test_words_that_come_split_equal_their_sentence(tokenizer):
    words, sentence = ["Die", " Holzkisten", "", "sind", "da."], "Die Holzkisten sind da."
    assert tokenizer([words], is_split_into_words=True) == tokenizer([sentence])
    assert tokenizer.tokenize(words, is_split_into_words=True) == tokenizer.tokenize(sentence)


def test_overflowing_tokens_are_the_pieces_that_were_cut(tokenizer):
    texts = ["Ja", "Die Holzkisten sind da."]
    options = {"max_length": 6, "truncation": True, "return_overflowing_tokens": True}
    pieces, cut = (
        tokenizer.with_settings(num_candidates=0)(texts[1]).input_ids[:-1],
        tokenizer(texts, stride=1, **options),
    )
    assert cut.overflowing_tokens == [[], pieces[4:]]
    assert cut.num_truncated_tokens == [0, len(pieces) - 5]
    assert tokenizer(texts, padding=True, return_tensors="pt", **options).input_ids.shape == (2, 6)


@pytest.mark.parametrize(
    ("sentence", "marks"),
    [
        ("ha'e he'i mba'éichapa ñe'ẽ ko'ãga ha che", "'"),
        ("m+k+ ne t+ma+k+ 'uki pep+ka tsi ke'ane", "'+"),
        ("Anna's dog is a well-known dog, and the dog's bone is Anna's well known bone.", ""),
        ("l'eau d'un homme, c'est l'homme qui est dans une eau", ""),
    ],
)
def test_the_corpus_shows_which_marks_are_letters(sentence, marks):
    learned = hf_bpeatt.learn_tokenizer(
        Dataset.from_dict({"source": [sentence] * 9, "target": ["yes"] * 9}), method="bpe"
    )
    assert learned.scheme.word_marks == marks
    assert (len(learned.tokenize(sentence)) == len(sentence.split())) == bool(marks)


def test_few_languages_have_marks_for_letters(real_data):
    found = {path.name: learn_word_marks(read_lines(path)) for path in (real_data / "ntrex").iterdir()}
    assert {name: marks for name, marks in found.items() if marks} == {"ron.txt": {"-"}}  # s-a, într-o


@given(st.text(st.sampled_from(" aΣe\u0301\u200d日本'.\n▁"), max_size=12), st.booleans(), st.booleans())
def test_one_text_gets_the_ids_that_it_has_in_a_batch(tokenizer, text, lowercase, dictionary_breaks):
    changed = tokenizer.with_settings(lowercase=lowercase, dictionary_breaks=dictionary_breaks)
    batch = changed([text], text_target=[text])
    for _ in ("new words", "cached words"):
        assert changed(text, text_target=text).data == {name: rows[0] for name, rows in batch.items()}
