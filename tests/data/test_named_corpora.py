"""The Hub is not fetched here: `datasets` reads local folders with the layout of the Hub's repositories."""

import shutil
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.parquet
import pytest
import yaml
from helpers import write_lines

from hf_bpeatt import load_corpus
from hf_bpeatt.data.lines import Reading, read_segments
from hf_bpeatt.data.named import HubCopy, hub_splits


def hub_layout(folder, configs):
    listed = []
    for config, row in configs.items():
        (folder / config).mkdir(parents=True)
        files = [{"split": split, "path": f"{config}/{split}-*"} for split in ("train", "validation", "test")]
        listed.append({"config_name": config, "data_files": files})
        for split in ("train", "validation", "test"):
            pyarrow.parquet.write_table(
                pa.Table.from_pylist([row]), folder / config / f"{split}-00000-of-00001.parquet"
            )
    (folder / "README.md").write_text(f"---\n{yaml.dump({'configs': listed})}---\n")


def sgml(*segments):
    return [
        '<srcset setid="x">',
        '<doc docid="a&b">',
        *(f'<seg id="{n}">{text}</seg>' for n, text in enumerate(segments)),
        "</doc>",
    ]


def columns(dataset):
    return list(dataset["source"]), list(dataset["target"])


@pytest.mark.parametrize(
    ("name", "repository", "configs", "languages"),
    [
        (
            "wmt14",
            "wmt/wmt14",
            {"cs-en": {"translation": {"cs": "x", "en": "x"}}, "de-en": {"translation": {"de": "b", "en": "a"}}},
            ("en", "de"),
        ),
        ("alt", "mutiyama/alt", {"alt-parallel": {"translation": {"bg": "a", "khm": "b", "en": None}}}, ("bn", "km")),
        ("multi30k", "bentrevett/multi30k", {"default": {"en": "a", "de": "b"}}, ("en", "de")),
        (
            "iwslt14",
            "bbaaaa/iwslt14-de-en-preprocess",
            {"de-en": {"translation": {"de": "a", "en": "b"}}},
            ("de", "en"),
        ),
    ],
)
def test_a_name_reads_the_hubs_layout(tmp_path, monkeypatch, name, repository, configs, languages):
    monkeypatch.chdir(tmp_path)
    hub_layout(tmp_path / repository, configs)
    corpus = load_corpus(name, *languages)
    assert {split: columns(pairs) for split, pairs in corpus.items()} == dict.fromkeys(
        ["train", "validation", "test"], (["a"], ["b"])
    )


def test_a_hub_id_picks_the_configuration_of_its_languages(tmp_path):
    hub_layout(
        tmp_path / "talks", {f"talks-en-{code}": {"translation": {"en": "a", code: code}} for code in ("de", "ro")}
    )
    found = hub_splits(HubCopy(str(tmp_path / "talks")), Reading(("ro", "en")))
    assert columns(found["train"].load(Reading(("ro", "en")))) == (["ro"], ["a"])
    with pytest.raises(ValueError, match="has the configurations talks-en-de, talks-en-ro"):
        hub_splits(HubCopy(str(tmp_path / "talks")), Reading(("fr", "en")))


@pytest.mark.parametrize(
    ("name", "src", "tgt"), [("wmt20", "zh", "en"), ("wmt09", "en", "hu"), ("iwslt14", "en", "ro")]
)
def test_no_other_corpus_is_substituted(name, src, tgt):
    with pytest.raises(ValueError, match=f"no exact copy of {name}.*--data {name}:FOLDER"):
        load_corpus(name, src, tgt)


def test_iwslts_release(tmp_path):
    for code in ("en", "pt-br"):
        talk = [
            "<url>http://a</url>",
            "<talkid>1</talkid>",
            f"<title>{code} 0</title>",
            *(f"{code} {n}" for n in range(1, 46)),
        ]
        write_lines(tmp_path / "en-pt-br" / f"train.tags.en-pt-br.{code}", talk)
        for name in ("dev2010", "tst2010"):
            write_lines(
                tmp_path / "en-pt-br" / f"IWSLT14.TED.{name}.en-pt-br.{code}.xml", sgml(f" {name} R&amp;D & {code} ")
            )
    corpus = load_corpus(f"iwslt14:{tmp_path}", "en", "pt-br")
    assert columns(corpus["validation"]) == (["en 22", "en 45"], ["pt-br 22", "pt-br 45"])
    assert corpus["train"]["source"] == [f"en {n}" for n in range(45) if n != 22]
    assert corpus["test"]["target"] == ["dev2010 R&D & pt-br", "tst2010 R&D & pt-br"]


def test_iwslts_real_xml_reads_as_an_xml_parser_reads_it(real_data, tmp_path):
    for path in (real_data / "iwslt14/xml").iterdir():
        assert list(read_segments(path)) == [segment.text for segment in ElementTree.parse(path).iter("seg")]
        shutil.copy(path, tmp_path)
    for code in ("de", "en"):
        write_lines(tmp_path / f"train.tags.de-en.{code}", ["text"] * 30)
    assert len(load_corpus(tmp_path, "en", "de")["test"]) == 887 + 1565


def test_wmts_release(tmp_path):
    for code in ("zh", "en"):
        write_lines(tmp_path / "training" / f"UNv1.0.en-zh.{code}", [f"un {code}"])
    write_lines(tmp_path / "training" / "news-commentary-v15.en-zh.tsv", ["the news\t新闻"])
    for year in range(2017, 2021):
        stem = ("newsdev" if year == 2016 else "newstest") + str(year)
        write_lines(tmp_path / "dev" / f"{stem}-zhen-src.zh.sgm", sgml(f"zh {year}"))
        write_lines(tmp_path / "dev" / f"{stem}-zhen-ref.en.sgm", sgml(f"en {year}"))
        write_lines(tmp_path / "dev" / f"{stem}-enzh-ref.zh.sgm", sgml("the other direction"))
    corpus = load_corpus(f"wmt20:{tmp_path}", "zh", "en")
    assert sorted(zip(*columns(corpus["train"]), strict=True)) == [("un zh", "un en"), ("新闻", "the news")]
    assert columns(corpus["validation"]) == (["zh 2017"], ["en 2017"])
    assert columns(corpus["newstest2020"]) == (["zh 2020"], ["en 2020"])
    with pytest.raises(ValueError, match=r"lacks newstest2017-enzh-src\.en\.sgm"):
        load_corpus(f"wmt20:{tmp_path}", "en", "zh")


def test_wmts_mined_and_chinese_corpora(tmp_path):
    write_lines(tmp_path / "WikiMatrix.v1.en-zh.langid.tsv", ["1.21\tmined\t挖掘\ten\tzh"])
    for stem, label in [("casia2015", "ch"), ("NEU", "cn")]:
        write_lines(tmp_path / stem / f"{stem}_{label}.txt", [f"{stem} 中文"])
        write_lines(tmp_path / stem / f"{stem}_en.txt", [stem])
    for year in range(2017, 2021):
        for side in ("src.zh", "ref.en"):
            write_lines(tmp_path / f"newstest{year}-zhen-{side}.sgm", sgml(side))
    pairs = zip(*columns(load_corpus(f"wmt20:{tmp_path}", "zh", "en")["train"]), strict=True)
    assert sorted(pairs) == [("NEU 中文", "NEU"), ("casia2015 中文", "casia2015"), ("挖掘", "mined")]


def test_sgml_test_sets_by_explicit_paths(corpus, tmp_path):
    files = [write_lines(tmp_path / f"cochrane.{code}.sgm", sgml(f"p &lt; 0.05 {code}", "")) for code in ("de", "en")]
    assert columns(load_corpus(corpus, "de", "en", tests=[files])["cochrane"]) == (["p < 0.05 de"], ["p < 0.05 en"])


def test_alts_release_with_its_dirty_ids(tmp_path):
    write_lines(
        tmp_path / "data_en.txt",
        ["SNT.1.1\tone", "SNT.1.2\ttwo", "SNT.1.2\ttwo", "SNT.2.1 \tthree", "SNT.3.1\tfour", "SNT.3.2\tfive"],
    )
    write_lines(tmp_path / "data_bg.txt", ["SNT.1.2-1\tদুই", "SNT.1.1\tএক", "SNT.2.1\tতিন", "SNT.3.2\tপাঁচ"])
    for split, article in [("train", 1), ("dev", 2), ("test", 3)]:
        write_lines(tmp_path / f"URL-{split}.txt", [f"URL.{article}\thttps://example.org/{article}"])
    for data in (tmp_path, f"alt:{tmp_path}"):
        corpus = load_corpus(data, "en", "bn")
        assert columns(corpus["train"]) == (["one", "two"], ["এক", "দুই"])
        assert columns(corpus["validation"]) == (["three"], ["তিন"])
        assert columns(corpus["test"]) == (["four", "five"], ["", "পাঁচ"])
