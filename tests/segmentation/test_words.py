import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_bpeatt.segmentation import kernel, words
from hf_bpeatt.segmentation.ragged import Ragged
from hf_bpeatt.segmentation.words import MAX_WORD_LENGTH, distinct_rows, split_words

ROWS = st.lists(st.lists(st.integers(0, 3), max_size=4), max_size=12)


def words_of(text, **options):
    types, sentences = split_words([text], **options)
    return [types[index] for index in sentences.values]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('He said "go", twice.', [" He", " said", ' "', "go", '"', ",", " twice", "."]),
        ("a  b\tc", [" a", " ", " b", "\t", "c"]),
        ("বাংলা ভাষা।", [" বাংলা", " ভাষা", "।"]),
        ("ok 👩🏽‍🍳!", [" ok", " 👩🏽‍🍳", "!"]),
        ("今日は天気がいいですね。", [" 今日", "は", "天気", "が", "いい", "です", "ね", "。"]),
        ("𠮷田はNHKへ行く", None),
        ("ฉันดื่มน้ำทุกวัน", [" ฉัน", "ดื่ม", "น้ำ", "ทุก", "วัน"]),
    ],
)
def test_word_breaks(text, expected):
    if expected is None:  # A character outside the BMP must not shift the later breaks.
        assert words_of(text)[-4:] == ["は", "NHK", "へ", "行く"]
    else:
        assert words_of(text) == expected


def test_pretokenized_text_splits_at_spaces_only():
    assert words_of("it &apos;s 今日は", pretokenized=True) == [" it", " &apos;s", " 今日は"]


def test_a_word_has_a_bounded_length():
    assert max(map(len, words_of("ab" * 1000))) == MAX_WORD_LENGTH


@given(st.text(min_size=1, max_size=40))
def test_words_join_back_and_never_start_with_a_combining_mark(text):
    found = words_of(text)
    assert "".join(found) == " " + text
    assert not any(unicodedata.category(word[0]).startswith("M") for word in found)


@given(ROWS)
def test_distinct_rows_equal_a_dictionary(rows):
    distinct, which = distinct_rows(Ragged.from_lists(rows))
    assert list(map(tuple, distinct.tolist())) == list(dict.fromkeys(map(tuple, rows)))
    assert distinct.take(which).tolist() == rows


@given(ROWS.filter(len))
def test_ragged_rows_behave_like_lists(rows):
    ragged = Ragged.from_lists(rows)
    assert ragged.ending_in(9).tolist() == [[*row, 9] for row in rows]
    assert Ragged.side_by_side([ragged, ragged]).tolist() == [row + row for row in rows]
    assert ragged.replace([0], Ragged.from_lists([[7]])).tolist() == [[7], *rows[1:]]
    assert [[value for value in row if value >= 0] for row in ragged.padded(-1).tolist()] == rows


def test_compiled_loops_equal_interpreted_ones(monkeypatch):
    random, runs = np.random.default_rng(0), []
    kinds = random.integers(1, 7, 3000).astype(np.int8)
    rows = Ragged.from_lengths(random.choice([5, 0x10FFFF], 3000).astype(np.int32), [3] * 1000)
    for limit in (0, np.inf):
        monkeypatch.setattr(kernel, "INTERPRETED_ELEMENTS", limit)
        runs.append([words._starts(kinds), *words._deduplicate(rows.values, rows.offsets)])
    assert all((fast == slow).all() for fast, slow in zip(*runs, strict=True))
