import csv
import gzip
import io
import json
import unicodedata

import pyarrow as pa
import pyarrow.parquet
import pytest
from datasets import Dataset, DatasetDict
from helpers import write_lines

from hf_bpeatt import load_corpus
from hf_bpeatt.data import splits
from hf_bpeatt.data.cleaning import Cleaning, clean
from hf_bpeatt.data.overlap import describe_overlap, measure_overlap, with_validation

PAIRS = [
    ("Grüße, Welt", "Hello; world"),
    ('"Es ist spät', '"It is late'),
    ("None", "NA"),
    ("eins\u2028zwei\x85drei\fvier", "one to four"),
    ("", "only one side"),
    ("007", "1.50"),
]
GERMAN, ENGLISH = (list(side) for side in zip(*PAIRS, strict=True))

SAVED_AS = {
    "clean": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "cr, then one line feed": lambda text: (text.replace("\n", "\r") + "\n").encode(),
    "no final newline": lambda text: text.removesuffix("\n").encode(),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
    "blank trailing lines": lambda text: (text + "\n \n").encode(),
}


def lines(rows):
    return "".join(row + "\n" for row in rows)


def as_csv(rows, delimiter=",", **options):
    csv.writer(buffer := io.StringIO(), delimiter=delimiter, lineterminator="\n", **options).writerows(rows)
    return buffer.getvalue()


FORMATS = {
    "text": {"train.de": lines(GERMAN), "train.en": lines(ENGLISH)},
    "fairseq names": {"train.en-de.de.txt": lines(GERMAN), "train.en-de.en.txt": lines(ENGLISH)},
    "role names": {"src-train.txt": lines(GERMAN), "tgt-train.txt": lines(ENGLISH)},
    "unnamed": {"Europarl.DE": lines(GERMAN), "Europarl.EN": lines(ENGLISH), "README.en": "About"},
    "gzip": {"train.de.gz": lines(GERMAN), "train.en.gz": lines(ENGLISH)},
    "tsv": {"train.tsv": lines(map("\t".join, PAIRS))},
    "tsv with header": {"train.tsv": lines(["id\tEN\tDe", *(f"1\t{en}\t{de}" for de, en in PAIRS)])},
    "tsv with everything quoted": {"train.tsv": as_csv([("de", "en"), *PAIRS], "\t", quoting=csv.QUOTE_ALL)},
    "tsv with longer names": {"train.tsv": lines(["eng_text\tdeu_text", *(f"{en}\t{de}" for de, en in PAIRS)])},
    "tsv named for the reverse": {"train.en-de.tsv": lines(f"{en}\t{de}" for de, en in PAIRS)},
    "language names": {"train.german": lines(GERMAN), "train.en_US.txt": lines(ENGLISH)},
    "three bars": {"train.tsv": lines(map(" ||| ".join, PAIRS))},
    "tsv with native names": {"train.tsv": lines(["Englisch\tDeutsch", *(f"{en}\t{de}" for de, en in PAIRS)])},
    "tsv with codes in brackets": {"train.tsv": lines(["English (en)\tger", *(f"{en}\t{de}" for de, en in PAIRS)])},
    "tsv with two headers": {"train.tsv": lines(["Source\tTarget", "en\tde", *(f"{en}\t{de}" for de, en in PAIRS)])},
    "tsv from excel": {"train.tsv": as_csv([("de", "en"), *PAIRS], "\t")},
    "wikimatrix": {"WikiMatrix.en-de.tsv": lines(f"1.05\t{en}\t{de}\ten\tde" for de, en in PAIRS)},
    "raw bars": {"train.csv": lines(["de|en", *map("|".join, PAIRS)])},
    "nan": {"train.jsonl": lines(json.dumps({"en": en, "de": de or float("nan")}) for de, en in PAIRS)},
    "csv": {"train.csv": as_csv([("Source", "Target"), *PAIRS])},
    "semicolon csv with a title": {"train.csv": as_csv([("My corpus", ""), (), ("German", "English"), *PAIRS], ";")},
    "flat jsonl": {"train.jsonl": lines(json.dumps({"en": en, "de": de or None}) for de, en in PAIRS)},
    "nested jsonl": {
        "train.json.gz": lines(
            json.dumps({"translation": {"de": de, "en": en}}, ensure_ascii=False) for de, en in PAIRS
        )
    },
    "json array": {"train.json": json.dumps([{"de": de, "en": en} for de, en in PAIRS], indent=1)},
}


def pairs_of(dataset):
    return list(zip(dataset["source"], dataset["target"], strict=True))


def write(folder, files, saved_as="clean"):
    for name, text in files.items():
        content = text if isinstance(text, bytes) else SAVED_AS[saved_as](text)
        (folder / name).write_bytes(
            gzip.compress(content) if name.endswith(".gz") and isinstance(text, str) else content
        )
    return folder


@pytest.mark.parametrize("pattern", ["train.{}", "train_{}.txt", "{}.train"])
@pytest.mark.parametrize(
    ("languages", "labels"),
    [
        ("de en", "de_DE en_US"), ("de en", "de-de en-us"), ("de en", "DE EN"),
        ("zh ru", "zh_CN ru-RU"), ("zh ru", "zh-cn ru"), ("fr ca", "fr_CA ca_ES"), ("es de", "es_ES de"),
    ],
)  # fmt: skip
def test_a_locale_in_a_files_name_is_read_whole(tmp_path, pattern, languages, labels):
    write(tmp_path, dict(zip(map(pattern.format, labels.split()), [lines(GERMAN), lines(ENGLISH)], strict=True)))
    assert pairs_of(load_corpus(tmp_path, *languages.split())["train"]) == PAIRS


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("layout", FORMATS)
def test_every_format_and_variant_gives_the_same_pairs(tmp_path, layout, saved_as):
    assert pairs_of(load_corpus(write(tmp_path, FORMATS[layout], saved_as), "de", "en")["train"]) == PAIRS


def test_parquet_datasets_and_explicit_paths_give_the_same_pairs(tmp_path):
    nested = [{"translation": {"de": de, "en": en}} for de, en in PAIRS]
    pyarrow.parquet.write_table(pa.Table.from_pylist(nested), tmp_path / "all.parquet")
    files = [write_lines(tmp_path / "a.txt", GERMAN), write_lines(tmp_path / "b.txt", [*ENGLISH, "", ""])]
    flat = Dataset.from_dict({"de": GERMAN, "en": ENGLISH})
    found = [
        load_corpus(tmp_path / "all.parquet", "de", "en")["train"],
        load_corpus(Dataset.from_list(nested), "de", "en")["train"],
        load_corpus(DatasetDict(train=flat, dev=flat), "de", "en")["validation"],
        *load_corpus(None, "de", "en", train=files, dev=files, tests=[files, [tmp_path / "all.parquet"]]).values(),
    ]
    assert list(map(pairs_of, found)) == [PAIRS] * 7


def test_a_tab_or_carriage_return_in_a_line_shifts_nothing(tmp_path):
    write(tmp_path, {"train.de": "a\tb\rc\n\nd\n", "train.en": "one\n\ntwo\n"})
    assert pairs_of(load_corpus(tmp_path, "de", "en")["train"]) == [("a\tb\rc", "one"), ("", ""), ("d", "two")]


def test_another_encoding_and_lower_casing_on_request(tmp_path):
    write(tmp_path, {"train.de": "Grüße\n".encode("cp1252"), "train.en": "Hello\n"})
    assert pairs_of(load_corpus(tmp_path, "de", "en", encoding="windows-1252", lowercase=True)["train"]) == [
        ("grüße", "hello")
    ]


def test_several_test_sets_keep_their_names(tmp_path):
    write(
        tmp_path,
        {
            f"{stem}.{language}": "x\n"
            for stem in ("train", "valid", "test2016", "test_it")
            for language in ("de", "en")
        },
    )
    assert sorted(load_corpus(tmp_path, "de", "en")) == ["test2016", "test_it", "train", "validation"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train.de": "a\nb\nc\n", "train.en": "a\nb\n"}, r"train.de has 3 lines but .*train.en has 2"),
        ({"train.de": "a\n", "train.en": "a\n\nb\n\n"}, r"train.en has 3 lines but .*train.de has 1"),
        ({"train.de": b"gut\nGr\xfc\xdfe\n", "train.en": "a\nb\n"}, r"train.de, line 2: byte 0xFC .*--encoding"),
        ({"train.de": "gut\n".encode("utf-16-le"), "train.en": "a\n"}, "UTF-16"),
        ({"train.de.gz": gzip.compress(b"gut\n" * 9)[:-9], "train.en": "a\n"}, "not a complete gzip file"),
        ({"train.de": "a\n", "train.fr": "a\n"}, r"train.en is missing \(found train.de, train.fr\)"),
        ({"train.de": "a\n", "train.en": "a\n", "dev.de": "a\n"}, "dev.en is missing"),
        ({"test.de": "a\n", "test.en": "a\n"}, "no training split; expected train.de"),
        ({"train.de": "", "train.en": "\n"}, "no sentence pairs"),
        ({"train.tok.de": "a", "train.tok.en": "a", "train.bpe.de": "a", "train.bpe.en": "a"}, "several train sets"),
        ({"train.tsv": "de\tfr\na\tb\n"}, "found 'de', 'fr', but need one each of de and en"),
        ({"train.tsv": "a\tb\nc\td\te\n"}, "line 2: 3 columns instead of 2"),
        ({"train.tsv": "My corpus\na\tb\n"}, "line 1: no tab"),
        ({"train.csv": "Hallo,Hello\n"}, "header in line 1"),
        ({"train.csv": "de,en\nJa, gut,Yes\n"}, "line 2: 3 columns instead of 2; put quotes"),
        ({"train.csv": 'de,en\n"Ja,Yes\nNein,No\n'}, "line 2: unexpected end of data"),
        ({"train.jsonl": '{"de": "a", "en": "b"}\n{"de": "a"}\n'}, "record 2: found 'de'"),
        ({"train.jsonl": '{"de": "a", "en": "b"}\n{"de": \n'}, "line 2: invalid JSON"),
        ({"train.en-fr.tsv": "a\tb\n"}, "named for en-fr, not de-en"),
        ({"train.jsonl": '{"de": "a", "en": "b"}\n{"de": "\\ud83d", "en": "b"}'}, "record 2: half of a surrogate"),
        ({"train.tsv": "de\ten\tnote\nJa\tgut\tYes\t\n"}, "line 2: 4 columns instead of 3"),
        ({"train.de": "ᎣᏏᏲ\nᏩᏙ\n".encode("utf-16-le"), "train.en": "a\nb\n"}, "--encoding utf-16le"),
        ({"train.tsv": "Spalte\tSpalte B\n" + "a b c d e\tf g h i j\n" * 3}, "name the two with --columns"),
        ({"train.tsv": "Français\tEnglish\nOui.\tYes.\n"}, "name the two with --columns"),
        ({"train.tsv": "Source\tTarget\nfr\ten\nOui.\tYes.\n"}, "name the two with --columns"),
        ({"train.de": "a" * 1_100_000, "train.en": "a"}, "line 1: it is longer than the limit"),
        ({"train.tmx": "<tmx><body>"}, "not valid XML"),
        ({"train.xlsx": "text"}, "not a complete, unlocked zip"),
        ({"train.parquet": "text"}, "not a readable Parquet file"),
    ],
)
def test_a_fault_is_named(tmp_path, files, message):
    with pytest.raises(ValueError, match=message):
        load_corpus(write(tmp_path, files), "de", "en")


def test_the_cache_serves_until_the_files_change(tmp_path, monkeypatch):
    reads, read_aligned = [], splits.read_aligned
    monkeypatch.setattr(splits, "read_aligned", lambda *arguments: reads.append(1) or read_aligned(*arguments))
    for word, expected_reads in [("Cache", 1), ("Cache", 1), ("Kache", 2)]:
        write(tmp_path, {"train.de": word, "train.en": "cache"})
        assert load_corpus(tmp_path, "de", "en")["train"]["source"] == [word]
        assert len(reads) == expected_reads


def test_cleaning_counts_each_reason():
    sources = ["gut so", "", "a " * 21, "x" * 500, "ja", "今日は天気がいいですね"]
    targets = ["fine", "empty", "b " * 20, "hash", "a b c d", "the weather is fine today"]
    kept, dropped = clean(
        Dataset.from_dict({"source": sources, "target": targets}), Cleaning(max_words=20, max_ratio=3)
    )
    assert kept["source"] == [sources[0], sources[5]]
    assert dropped == {"empty": 1, "too long": 2, "bad length ratio": 1}


def test_a_missing_dev_split_is_held_out(caplog):
    numbers = list(map(str, range(200)))
    with caplog.at_level("INFO", "hf_bpeatt"):
        corpus = with_validation(load_corpus(Dataset.from_dict({"de": numbers, "en": numbers}), "de", "en"))
    assert "holding out 10 of the 200" in caplog.text
    assert sorted([*corpus["train"]["source"], *corpus["validation"]["source"]]) == sorted(numbers)


def test_an_option_settles_an_ambiguous_folder_and_unused_files_are_named(tmp_path, caplog):
    stems = ("train", "train.bpe", "newsdev2017")
    write(tmp_path, {f"{stem}.{language}": stem for stem in stems for language in ("de", "en")} | {"test2016.en": "x"})
    corpus = load_corpus(tmp_path, "de", "en", train=[tmp_path / "train.de", tmp_path / "train.en"])
    assert {name: pairs["source"][0] for name, pairs in corpus.items()} == {
        "train": "train",
        "validation": "newsdev2017",
    }
    assert "Not using test2016.en" in caplog.text


def test_several_training_files_are_joined_and_their_order_is_checked(tmp_path):
    write(tmp_path, {"a.de": "eins", "a.en": "one", "b.tsv": "zwei\ttwo", "c.de": "drei", "c.en": "three"})
    files = [tmp_path / name for name in ("a.de", "a.en", "b.tsv", "c.de", "c.en")]
    assert load_corpus(None, "de", "en", train=files)["train"]["target"] == ["one", "two", "three"]
    with pytest.raises(ValueError, match="wrong order; give the en file first"):
        load_corpus(None, "en", "de", train=files)


def test_no_source_of_the_held_out_set_stays_in_training():
    sources = [f"s{number % 100}" for number in range(900)]
    given = load_corpus(Dataset.from_dict({"de": sources, "en": [f"t{n % 200}" for n in range(900)]}), "de", "en")
    corpus = with_validation(given)
    assert len(set(corpus["validation"]["source"])) == 5
    assert set(corpus["train"]["source"]) == set(sources) - set(corpus["validation"]["source"])
    corpus["test"] = Dataset.from_dict({"source": [corpus["train"][0]["source"].upper(), "new"], "target": ["", ""]})
    assert describe_overlap(measure_overlap(corpus)) == [
        f"{855 - 190} training pairs repeat an earlier one.",
        "50.0% of the sources of test are also in training.",
    ]


def test_an_encoding_applies_only_to_the_files_that_need_it(tmp_path):
    write(tmp_path, {"train.de": "Grüße\n".encode("cp1252"), "train.en": "Café\n"})
    assert pairs_of(load_corpus(tmp_path, "de", "en", encoding="windows-1252")["train"]) == [("Grüße", "Café")]


@pytest.mark.parametrize(("header", "columns"), [("id\tA\tB\n", ("b", "a")), ("", (3, 2))])
def test_columns_settle_an_unclear_table(tmp_path, header, columns):
    write(tmp_path, {"train.tsv": f"{header}1\tYes.\tJa.\n"})
    assert pairs_of(load_corpus(tmp_path, "de", "en", columns=columns)["train"]) == [("Ja.", "Yes.")]


@pytest.mark.parametrize("delimiter", ["\t", "|"])
def test_a_quotation_over_several_rows_merges_none(tmp_path, delimiter):
    rows = [('"Wir gehen.', "We go."), ("Es ist spät.", "It is late."), ('Komm."', "Come.")]
    write(tmp_path, {"train.csv": lines(map(delimiter.join, [("de", "en"), *rows]))})
    assert pairs_of(load_corpus(tmp_path, "de", "en")["train"]) == rows


@pytest.mark.parametrize("writer", ["raw", "excel"])
def test_alts_quotation_marks_survive_either_kind_of_tsv(real_data, tmp_path, writer):
    pairs = pairs_of(load_corpus(real_data / "alt", "vi", "en")["test"])
    rows = [("vi", "en"), *pairs]
    write(tmp_path, {"train.tsv": as_csv(rows, "\t") if writer == "excel" else lines(map("\t".join, rows))})
    assert pairs_of(load_corpus(tmp_path, "vi", "en")["train"]) == pairs


def test_test_sets_may_lack_references_and_dev_sets_may_be_several(tmp_path):
    write(tmp_path, {f"{stem}.{code}": stem for stem in ("train", "dev", "dev2") for code in ("de", "en")})
    write(tmp_path, {"test2020.de": "Ja\n", "test.jsonl": '{"de": "Nein"}', "blind.txt": "Doch\n"})
    corpus = load_corpus(tmp_path, "de", "en", tests=[[tmp_path / "blind.txt"]])
    assert {name: pairs_of(pairs)[0] for name, pairs in corpus.items()} == {
        "train": ("train", "train"),
        "validation": ("dev", "dev"),
        "dev2": ("dev2", "dev2"),
        "test2020": ("Ja", ""),
        "test": ("Nein", ""),
        "blind": ("Doch", ""),
    }


def test_entities_in_sgml_are_text(tmp_path):
    write(tmp_path, {"train.de.sgm": "<seg>A &amp;lt; B&copy=1</seg>", "train.en.sgm": "<seg>It&#39;s &#xE9;</seg>"})
    assert pairs_of(load_corpus(tmp_path, "de", "en")["train"]) == [("A &lt; B&copy=1", "It's é")]
