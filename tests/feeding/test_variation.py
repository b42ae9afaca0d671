from collections import Counter

import pytest
from datasets import Dataset

import hf_bpeatt
from hf_bpeatt.feeding.variation import Variation
from hf_bpeatt.learning.dictionary import learn_dictionary
from hf_bpeatt.segmentation.vocabulary import SLOTS
from hf_bpeatt.text.lexicon import Lexicon, lexicon_of
from hf_bpeatt.text.literals import WORD

LEXICON = Lexicon({"met": 9, "the": 9, "dog": 9, "in": 9, "Oslo": 3, "Lima": 2, "Quito": 2}, [], 0.8, True, {})
SOURCE, TARGET = "Kowalski met the dog in Oslo in 1,250 BC.", "1.250 BC traf Kowalski in Oslo den Hund."


def test_both_sides_get_the_same_slots_and_the_same_fresh_words():
    vary, seen = Variation(LEXICON, {"dog": "Hund", "met": "traf"}, True, 0.6, 0.0, 0.3), Counter()
    for seed in range(500):
        *short, (source, target) = pairs = list(vary(SOURCE, TARGET, seed))
        assert pairs == list(vary(SOURCE, TARGET, seed))
        for text in (source.text, target):
            assert sorted(filter(SLOTS.__contains__, text)) == sorted(source.hints)
        fresh = [
            set(WORD.findall(new)) - set(WORD.findall(old)) for new, old in [(source.text, SOURCE), (target, TARGET)]
        ]
        assert fresh[0] == fresh[1]
        assert all(part.text.lower() in SOURCE.lower() and other.lower() in TARGET.lower() for part, other in short)
        seen.update({"fresh": bool(fresh[0]), "short": len(short)}, **dict.fromkeys(source.hints.values(), 1))
    assert all(seen[name] for name in ("fresh", "short", "Kowalski", "1,250", "Hund dog", "<", "/", "*"))


def test_a_language_of_capitals_alone_gets_no_small_letters():
    source = "ᎠᎴ ᏅᏗᎦᎵᏍᏙᏗᎭ ᏎᏉᏯ ᎠᏃᎯᏳᎲᏍᎩ."
    vary = Variation(Lexicon(dict.fromkeys(WORD.findall(source), 2), [], 0.0, True, {}), {}, False, 0.6, 1.0, 0.0)
    changed = {new.text for seed in range(300) for new, _ in vary(source, "And so ᏎᏉᏯ believes.", seed)}
    assert len(changed) > 100
    assert set("".join(changed)) == set(source)


def test_the_dictionary_pairs_words_that_translate_each_other(demo):
    dictionary = learn_dictionary(demo["train"]["source"][:], demo["train"]["target"][:])
    assert [dictionary.get(word) for word in ("Frauen", "Tür", "neue")] == ["women", "door", "new"]


@pytest.mark.parametrize(("written", "rate"), [(str, 1), (lambda name: "ナマエ", 0)])
def test_the_corpus_decides_whether_names_are_copied_and_how_numbers_are_written(written, rate):
    names = [f"Ko{letter}ski" for letter in "abcdefghijkl"]
    sources = [f"we gave Dir. {name} 1,{100 + number}.5 pounds" for number, name in enumerate(names)]
    targets = [f"{written(name)} 1 {100 + number},5" for number, name in enumerate(names)]
    pairs = Dataset.from_dict({"source": sources, "target": targets})
    lexicon = lexicon_of(hf_bpeatt.learn_tokenizer(pairs).vocabulary)
    assert (lexicon.name_copy_rate, lexicon.localized("22,000.25")) == (rate, "22 000,25")
    assert lexicon.abbreviations == {"dir"}
    assert not lexicon.words.keys() & names


@pytest.mark.parametrize(("corpus", "src", "tgt", "names"), [("alt", "en", "ja", 0), ("news", "de", "en", 1)])
def test_foreign_names_follow_a_real_corpus(real_data, corpus, src, tgt, names):
    pairs = hf_bpeatt.load_corpus(real_data / corpus, src, tgt)["train"]
    lexicon = lexicon_of(hf_bpeatt.learn_tokenizer(pairs, vocab_size=4000).vocabulary)
    assert len(lexicon.find_names("in Szczęśniak in Sordun", [])) == names
