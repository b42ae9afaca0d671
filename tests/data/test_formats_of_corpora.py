"""Translators' own files, spreadsheets and archives as corpora."""

import gzip
import zipfile
from functools import partial

import openpyxl
import pandas
import pytest
from datasets import Dataset, DatasetDict

from hf_bpeatt import load_corpus
from hf_bpeatt.data.glossaries import read_glossary

PAIRS = [("Die große Katze", "The big cat"), ("A < B", "A & B")]
FILES = {
    "a.tmx": """<!DOCTYPE tmx SYSTEM "tmx14.dtd"><tmx><body>
<tu><tuv xml:lang="EN-us"><seg>The <bpt i="1">&lt;b></bpt>big<ept i="1">&lt;/b></ept> <hi>cat</hi></seg></tuv>
<tuv xml:lang="de-DE"><seg>Die große Katze</seg></tuv></tu>
<tu><tuv lang="fr"><seg>Non</seg></tuv><tuv lang="en"><seg>No</seg></tuv></tu>
<tu><tuv lang="de"><seg>A &lt; B</seg></tuv><tuv lang="en"><seg>A &amp; B</seg></tuv></tu></body></tmx>""",
    "a.xlf": """<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2">
<file source-language="en" target-language="de"><body>
<trans-unit><source>The <g id="1">big</g>
   cat</source><target>Die große Katze<ph>%s</ph></target></trans-unit>
<trans-unit><source>New</source><target state="needs-review-translation">Neu</target></trans-unit>
<trans-unit><source>Empty</source></trans-unit>
<trans-unit><source>A &amp; B</source><target>A &lt; B</target></trans-unit></body></file></xliff>""",
    "a.xliff": """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="de" trgLang="en"><file><unit>
<segment><source>Die <pc id="1">große</pc> Katze</source><target>The big cat</target></segment>
<segment><source>A &lt; B</source><target>A &amp; B</target></segment></unit></file></xliff>""",
    "a.po": """msgid ""\nmsgstr "Language: de\\n"\n\nmsgid "The big cat"\nmsgstr "Die große Katze"\n
#, fuzzy\nmsgid "Unsure"\nmsgstr "Unsicher"\n\nmsgid "Empty"\nmsgstr ""\n\nmsgid "A & B"\nmsgstr "A < B"\n""",
    "a.de-en": "Die große Katze ||| The big cat\nA < B ||| A & B\n",
}


def pairs_in(path, *languages):
    pairs = load_corpus(path, *languages or ("de", "en"))["train"]
    return list(zip(pairs["source"], pairs["target"], strict=True))


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("packing", ["", ".gz"])
def test_each_format_gives_the_finished_pairs_as_plain_text(tmp_path, name, packing):
    (tmp_path / (name + packing)).write_bytes((gzip.compress if packing else bytes)(FILES[name].encode()))
    assert pairs_in(tmp_path / (name + packing)) == PAIRS


@pytest.mark.parametrize("name", ["a.tmx", "a.xlf", "a.po"])
def test_a_file_for_other_languages_says_so(tmp_path, name):
    (tmp_path / name).write_text(FILES[name], "utf-8")
    with pytest.raises(ValueError, match=r"is for|has no unit with both"):
        pairs_in(tmp_path / name, "ja", "en")


@pytest.mark.parametrize(
    "header", ["source,target,source_lang,target_lang", "src_text,tgt_text,src_language,tgt_language"]
)
@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.jsonl"])
def test_rows_that_name_their_languages_are_turned_or_left_out(tmp_path, header, name):
    rows = [(*PAIRS[0], "de", "en"), (*PAIRS[1][::-1], "English", "de-DE"), ("Non", "No", "fr", "en")]
    table, path = pandas.DataFrame(rows, columns=header.split(",")), tmp_path / name
    writers = {
        ".csv": table.to_csv,
        ".xlsx": table.to_excel,
        ".jsonl": partial(table.to_json, orient="records", lines=True),
    }
    writers[path.suffix](path, index=False)
    assert pairs_in(path) == read_glossary(path, ("de", "en")) == PAIRS
    with pytest.raises(ValueError, match="is for de to en, not ja to en"):
        pairs_in(path, "ja", "en")


def test_a_saved_dataset_is_read_and_a_data_frame_is_refused(tmp_path):
    table = pandas.DataFrame(PAIRS, columns=["de", "en"])
    for name, data in {"one": Dataset.from_pandas(table), "all": DatasetDict(train=Dataset.from_pandas(table))}.items():
        data.save_to_disk(str(tmp_path / name))
        assert pairs_in(tmp_path / name) == PAIRS
    with pytest.raises(ValueError, match=r"not DataFrame; see Dataset\.from_pandas"):
        pairs_in(table)


def test_every_sheet_that_names_the_sides_is_read(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    for german, english in [*PAIRS, (7, 1.5)]:
        sheet = book.create_sheet()
        for row in (["Title"], [], ["No.", "English", "German"], [1, english, german, "a note"]):
            sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert pairs_in(tmp_path / "a.xlsx") == [*PAIRS, ("7", "1.5")]


def test_an_ods_sheet_and_an_opus_zip(tmp_path):
    spaces = ("office", "table", "text")
    names = " ".join(f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in spaces)
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(f"<table:table-row>{(2 * cell).format(*row)}</table:table-row>" for row in [("de", "en"), PAIRS[0]])
    body = f'<office:body><office:spreadsheet><table:table table:name="a">{rows}</table:table></office:spreadsheet>'
    contents = {
        "a.ods": {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f"<office:document-content {names}>{body}</office:body></office:document-content>",
        },
        "de-en.txt.zip": {
            "README": "",
            "../Books.de-en.de": PAIRS[0][0],
            "Books.de-en.en": PAIRS[0][1],
            "Books.de-en.xml": "",
        },
    }
    for name, files in contents.items():
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            for member, text in files.items():
                archive.writestr(member, text)
        assert pairs_in(tmp_path / name) == PAIRS[:1]


def test_what_expands_too_far_or_is_unknown_is_refused(tmp_path):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    (tmp_path / "a.tmx").write_text(f'<!DOCTYPE tmx [<!ENTITY e0 "ha">{entities}]><tmx><tu>&e9;</tu></tmx>')
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("train.de", bytes(101 * 10**6))
    (tmp_path / "a.docx").write_bytes((tmp_path / "a.zip").read_bytes())
    for name, message in [("a.tmx", "expands too far"), ("a.zip", "expands to over"), ("a.docx", "known ones are tsv")]:
        with pytest.raises(ValueError, match=message):
            pairs_in(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "languages", "count", "first"),
    [
        ("formats/ImportTest1A.tmx", "en fr", 2, "Premier segment avec [\t\t   ]"),
        ("formats/ImportTest1C.tmx", "en-GB japanese", 3, "First entry in Japanese"),
        ("formats/ImportTest1J_many.tmx", "en-us en-gb", 2, "First entry in UK English"),
        ("formats/ImportTest2B.tmx", "en fr", None, "Le gros chat noir dors."),
        ("formats/Old_Testament.xlsx", "en chr", None, None),
        ("formats/en-ca.xlf", "en ca", 3, "Això és una prova"),
        ("formats/ex.9.5.xlf", "en fr", 1, "Oiseaux de haute altitude"),
        ("formats/file-POFilter-be-utf8.po", "en be", None, "Памылка"),
        ("misread/bar-raw.csv", "en de", 3, "Wir gehen."),
        ("misread/excel.tsv", "de en", 5, "A man in an orange hat starring at something."),
        ("misread/native-header.tsv", "de en", 5, "A man in an orange hat starring at something."),
        ("misread/paren-header.tsv", "de en", 5, "A man in an orange hat starring at something."),
    ],
)
def test_public_files(real_data, name, languages, count, first):
    pairs = pairs_in(real_data / name, *languages.split())
    assert count in (None, len(pairs))
    assert pairs[0][1] == first if first else "Ꭰ" in pairs[0][1]
