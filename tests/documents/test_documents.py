"""Each sample marks with «» what is to be translated. A stand-in translates by writing it in capitals."""

import re
import shutil
import sys

import openpyxl
import polib
import pytest
from helpers import succeed, write_lines
from lxml import etree, html
from markdown_it import MarkdownIt

from hf_bpeatt.documents.formats import format_of, translate_document
from hf_bpeatt.documents.segments import Job

XLIFF = "<?xml version='1.0' encoding='UTF-8'?>\n<xliff xmlns=\"urn:oasis:names:tc:xliff:document:{}>{}</xliff>\n"
SAMPLES = {
    "a.srt": "1\r\n00:00:01,000 --> 00:00:02,000\r\n{\\an8}<i>«one two»</i>\r\n«three four»\r\n\r\n"
    "2\r\n00:00:03,000 --> 00:00:04,000\r\n- «yes»\r\n- «no»\r\n",
    "a.vtt": "WEBVTT\n\nNOTE a note\n\nintro\n00:01.000 --> 00:02.000 align:start\n<v Bob>«this» &amp; «that»\n",
    "a.html": """<!DOCTYPE html><html lang="en"><title>«title»</title><style>p { x: y }</style><!-- note -->
<P class='a b'>«a» <a href="x?a=1&amp;b=2" title="tip">«big» <b>«dog»</b></a> \
«is» &lt; «cat» <code>x <i>y</i></code><br>«end»
<pre>as is</pre><div translate="no">no <div>no</div> no</div><ul><li> «one» <li>«two» <img alt="pic"></ul>
<script>if (a < b) go("<p>x")</script>""",
    "a.md": """---\ntitle: stays\n---\n# «head» `code` {#id}\n
«a» **«big» _«dog»_** [«link»](http://a.org/x_y "tip") [«ref»][r]  
«next» ![alt](a.png) <http://b.org> <kbd>ctrl</kbd>[^1]\n\n> 1. «quoted» \\*«star»\\*\n\n- [x] «done»\n
```py\ncode = 1\n```\n\n    indented code\n\n| «a» | «b» \\| «c» |\n|---|---|\n| `x` | «cell» |\n
<div align="center">\n«inside»\n</div>\n\n[r]: http://c.org\n""",  # noqa: W291
    "b.html": '<ul><li translate="no"><p>no<li>«one»<li translate="no">no</ul>«two»<p class="notranslate">no<p>«three»'
    '<table><tr translate="no"><td>no<td>no<tr><td>«four» <code>no<td translate="no">no</table>«five»'
    '<div translate="no">no</p>no</div>«six»',
    "b.md": "> [!NOTE]\n> «alert»\n\n::: warning\n«inside»\n:::\n«after»\n$$\nx = a + b\n$$\n«sum»\n\n"
    '!!! note "stays"\n    «one»\n\n    «two»\n\n        code\n\n«end»\n\n!!! tip',
    "a.csv": 'id;text;note\r\n1;"«one»; «two»";stays\r\n2;"«a»\n«b»";\r\n',
    "a.tsv": 'text\tnote\n"«one»" «two»\tstays "so\n',
    "a.jsonl": '{"text": "«one»", "note": "stays"}\n{"text": null}\n\n'
    '{"price":19.90,"big":1e400,"inner":{"text":"stays"} , "text" :"«two»"}\r\n{}',
}


def in_capitals(lines):
    return [re.sub(r"</?m+\d+/?>|(.)", lambda match: (match[1] or "").upper() or match[0], line) for line in lines]


def translated(path, translate=in_capitals, languages=("en", "pl"), keeps_tags=True):
    column = "text" if path.suffix in (".csv", ".tsv", ".jsonl", ".xlsx") else None
    return translate_document(format_of(path, None, column), Job(path, translate, languages, keeps_tags, column=column))


def saved(folder, name, text):
    (folder / name).write_bytes(re.sub("[«»]", "", text).encode())
    return folder / name


@pytest.mark.parametrize("keeps_tags", [True, False])
@pytest.mark.parametrize("name", SAMPLES)
def test_only_the_text_changes(tmp_path, name, keeps_tags):
    path = saved(tmp_path, name, SAMPLES[name])
    assert translated(path, list, keeps_tags=keeps_tags) == path.read_bytes()
    expected = re.sub("«(.*?)»", lambda match: match[1].upper(), SAMPLES[name])
    assert translated(path, keeps_tags=keeps_tags).decode() == expected


def test_markup_moves_with_its_words_and_survives_a_model_that_loses_it(tmp_path):
    path = saved(tmp_path, "a.html", "<p>the <b>big</b> dog</p>")

    def reverse(lines):
        return [" ".join(line.split()[::-1]) for line in lines]

    def lose_tags(lines):
        return [re.sub("<.*?>", "", line).upper() for line in lines]

    def empty_tags(lines):
        return in_capitals([line.replace("<m0>big", "big <m0>") for line in lines])

    assert translated(path, reverse) == b"<p>dog <b>big</b> the</p>"
    assert translated(path, empty_tags) == translated(path, lose_tags) == b"<p>THE <b>BIG</b> DOG</p>"


@pytest.mark.parametrize(
    "output", ["<script>x</script> & *a* [b](c) `d` | e", "# x", "1. x", "::: x", "=SUM(A1)", "--> x"]
)
def test_a_models_output_stays_text(tmp_path, output):
    def say(lines):
        return [output] * len(lines)

    page = html.fromstring(translated(saved(tmp_path, "a.html", "<p>word</p>"), say))
    assert (len(page), page.text) == (0, output)
    page = html.fromstring(MarkdownIt().render(translated(saved(tmp_path, "a.md", "word\n"), say).decode()))
    assert (page.tag, len(page), page.text) == ("p", 0, output)
    for name in ("a.srt", "a.vtt"):
        cue = translated(saved(tmp_path, name, "00:01.000 --> 00:02.000\nword\n"), say).decode().split("\n")[1]
        assert "<s" not in cue and "-->" not in cue
    assert not re.search(b'^"?[-=+@]', translated(saved(tmp_path, "a.csv", "text\nword\n"), say), re.MULTILINE)

    book = openpyxl.Workbook()
    for row in (["text", "note"], ["word", "stays"], ["=B2", 3]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    (tmp_path / "b.xlsx").write_bytes(translated(tmp_path / "a.xlsx", say))
    sheet = openpyxl.load_workbook(tmp_path / "b.xlsx").active
    assert list(sheet.values) == [("text", "note"), (output, "stays"), ("=B2", 3)]
    assert (sheet["A2"].data_type, sheet["A3"].data_type) == ("s", "f")


def test_a_formula_in_a_csv_stays(tmp_path):
    path = saved(tmp_path, "a.csv", "text\n=lower(B2)\n=> next\n")
    assert translated(path) == b"text\n=lower(B2)\n'=> NEXT\n"


def test_a_page_keeps_the_encoding_that_it_declares(tmp_path):
    (tmp_path / "a.html").write_bytes('<meta charset="windows-1252"><p>café</p>'.encode("cp1252"))
    assert translated(tmp_path / "a.html", lambda lines: [line + " ł" for line in lines]).endswith(
        b"caf\xe9 &#322;</p>"
    )


@pytest.mark.parametrize(
    ("head", "unit", "added", "changes"),
    [
        (
            '1.2"><file source-language="en"',
            '<trans-unit id="1"><source>a <g id="1">dog</g><ph id="2">&lt;br></ph></source>{}'
            "<note>stays</note></trans-unit>",
            '<target state="needs-review-translation">A <g id="1">DOG</g><ph id="2">&lt;br></ph></target>',
            {'"en"': '"en" target-language="pl"'},
        ),
        (
            '2.0" srcLang="en"><file',
            '<unit><segment id="1"><source>a <pc id="1">dog</pc><ph id="2"/></source>{}</segment></unit>',
            '<target>A <pc id="1">DOG</pc><ph id="2"/></target>',
            {
                '"en"': '"en" trgLang="pl"',
                'segment id="1"': 'segment id="1" state="translated" subState="hf-bpeatt:needs-review"',
            },
        ),
    ],
)
def test_xliff_gets_targets_that_need_review(tmp_path, head, unit, added, changes):
    others = unit.replace('id="1"', 'id="5"')
    kept = others.format("<target>mine</target>") + f'<group translate="no">{others.format("")}</group>'
    before, after = (XLIFF.format(head, f"{unit.format(target)}{kept}</file>") for target in ("", added))
    for old, new in changes.items():
        after = after.replace(old, new)
    found = translated(saved(tmp_path, "a.xlf", before))
    assert etree.canonicalize(found.decode()) == etree.canonicalize(after)
    source = re.search("<source>(.*)</source>", unit)[1]
    copied = before.replace("</source>", f'</source><target state="new">{source}</target>', 1)
    if head.startswith("1.2"):
        assert translated(saved(tmp_path, "b.xlf", copied)) == found
    with pytest.raises(ValueError, match="is for en, but the model translates de to pl"):
        translated(tmp_path / "a.xlf", languages=("de", "pl"))


TEMPLATE = r"""# a comment
msgid ""
msgstr "Content-Type: text/plain; charset=CHARSET\nPlural-Forms: nplurals=INTEGER; plural=EXPRESSION;\n"

#: a.c:1
#, c-format
msgctxt "menu"
msgid " open %s\nnow\n"
msgstr ""

#, c-format
msgid "%d file"
msgid_plural "%d files"
msgstr[0] ""
msgstr[1] ""

msgid "done"
msgstr "mine"
"""


def accepted_by_gettext(path):
    if not shutil.which("msgfmt"):
        pytest.skip("needs gettext")
    succeed(["msgfmt", "--check", "--use-fuzzy", "--output-file", path.with_suffix(".mo"), path])


def test_po_entries_are_filled_and_marked_fuzzy(tmp_path):
    (tmp_path / "pl.po").write_bytes(translated(saved(tmp_path, "a.pot", TEMPLATE)))
    first, plural, done = polib.pofile(tmp_path / "pl.po")
    assert (first.msgstr, first.msgctxt, first.occurrences) == (" OPEN %s\nNOW\n", "menu", [("a.c", "1")])
    assert plural.msgstr_plural == {0: "%d FILE", 1: "%d FILES", 2: "%d FILES"}
    assert (first.fuzzy, plural.fuzzy, done.fuzzy, done.msgstr) == (True, True, False, "mine")
    accepted_by_gettext(tmp_path / "pl.po")


def test_public_documents_keep_their_content(real_data, tmp_path):
    for path in (real_data / "formats").glob("*.srt"):
        assert translated(path, list) == path.read_bytes()
        assert translated(path).decode().upper().split() == path.read_text().upper().split()
    for path in (real_data / "formats").glob("*.xlf"):
        before, after = etree.parse(path), etree.fromstring(translated(path, list, (None, None)))
        for target in after.xpath("//*[contains(@state, 'needs-review')] | //*[@subState]/*[local-name() = 'target']"):
            assert "".join(target.itertext()) == "".join(target.getparent().find("{*}source").itertext())
            target.getparent().remove(target)
        assert "".join(after.itertext()).split() == "".join(before.getroot().itertext()).split()
    for path in (real_data / "formats").glob("*.po"):
        (tmp_path / path.name).write_bytes(translated(path, list, ("en", "be")))
        old, new = polib.pofile(path.read_text("utf-8")), polib.pofile(tmp_path / path.name)
        assert {entry.msgid_with_context: entry.msgstr for entry in new} == {
            entry.msgid_with_context: entry.msgstr or entry.msgid * (not entry.obsolete and not entry.msgid_plural)
            for entry in old
        }
        if shutil.which("msgfmt"):
            succeed(["msgfmt", "--check", "--output-file", tmp_path / "a.mo", tmp_path / path.name])


@pytest.mark.parametrize("model", ["default_model", "good_model"])
def test_the_command_translates_a_document_with_any_model(bpeatt, refusal, request, tmp_path, model):
    folder, page = (
        request.getfixturevalue(model),
        "<h1>Die Frau malt das Haus.</h1>\n<p>Die Frau malt das <b>Haus</b>.</p>",
    )
    bpeatt("translate", folder, "-i", write_lines(tmp_path / "a.html", [page]), "-o", tmp_path / "b.html")
    assert re.fullmatch(
        r"<h1>The woman paints the house.</h1>\n<p>.+<b>.+</b>.*</p>\n", (tmp_path / "b.html").read_text()
    )
    assert "--column" in refusal("translate", folder, "-i", write_lines(tmp_path / "a.csv", ["a,b"]))
    assert "no column 'c'" in refusal("translate", folder, "-i", tmp_path / "a.csv", "--column", "c")
    table = ["translate", folder, "-i", write_lines(tmp_path / "b.csv", ["a", "Eins, zwei"]), "--column", "a"]
    assert "line 2: 2 columns instead of 1" in refusal(*table)
    assert "would hold csv" in refusal(*table, "-o", tmp_path / "b.xlsx")
    for ending in (".docx", ".yml", ".properties", ".tex"):
        assert f"cannot translate {ending}" in refusal("translate", folder, "-i", tmp_path / f"a{ending}")


def test_a_workbook_is_not_written_to_a_terminal(refusal, monkeypatch, good_model, tmp_path):
    openpyxl.Workbook().save(tmp_path / "a.xlsx")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "with -o" in refusal("translate", good_model, "-i", tmp_path / "a.xlsx", "--column", "1")
