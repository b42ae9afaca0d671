import io
import zipfile

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from python_calamine import load_workbook

from hf_bpeatt.documents.formats import translate_document
from hf_bpeatt.documents.segments import Job

MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
STRINGS = f"""<sst {MAIN}><si><t>text</t></si><si><t>twice</t></si>
<si><r><t xml:space="preserve">two </t></r><r><rPr><b/></rPr><t>runs</t></r><rPh sb="0" eb="1"><t>ヨミ</t></rPh></si>
<si><t>a_x005F_x0041_ b_x000B_c</t></si></sst>"""
SHEET = f"""<worksheet {MAIN}><sheetData>
<row r="2"><c r="AB2" t="s"><v>0</v></c></row>
<row><c r="AA3" t="s"><v>1</v></c><c t="s"><v>1</v></c><c><f>2*3</f><v>6</v></c></row>
<row r="4"><c r="AB4" t="s"><v>2</v></c></row>
<row r="5"><c r="AB5" t="s"><v>3</v></c></row>
<row r="6"><c r="AB6" t="inlineStr"><is><t>own</t></is></c></row>
<row r="7"><c r="AB7" t="str"><f>"sum"</f><v>sum</v></c></row>
<row r="8"><c r="AB8"><v>12</v></c></row></sheetData></worksheet>"""


def parts_of(file):
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rows_of(file, skips_margins=True):
    return load_workbook(file).get_sheet_by_index(0, load_merged_cells=False).to_python(skips_margins)


def zipped(path, parts):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


def exclaimed(path, column="text"):
    return io.BytesIO(translate_document("xlsx", Job(path, lambda lines: [f"{x}!" for x in lines], column=column)))


@pytest.fixture
def parts():
    book = openpyxl.Workbook()
    book.active.append(["text"])
    book.create_sheet().add_chart(chart := BarChart())
    chart.add_data(Reference(book.active, 28, 8))
    book.save(file := io.BytesIO())
    own = {"xl/sharedStrings.xml": STRINGS, "xl/worksheets/sheet1.xml": SHEET, "xl/drawings/shape.xml": "<shape />"}
    return parts_of(file) | own


def test_only_the_text_cells_of_the_column_change(tmp_path, parts):
    path = zipped(tmp_path / "a.xlsx", parts)
    old, new = rows_of(path), rows_of(exclaimed(path))
    assert [row.pop(1) for row in old] == ["text", "twice", "two runs", "a_x0041_ b\vc", "own", "sum", 12]
    assert [row.pop(1) for row in new] == ["text", "twice!", "two runs!", "a_x0041_ b\vc!", "own!", "sum", 12]
    assert new == old and new[1] == ["twice", 6]


def test_charts_and_shapes_stay_and_the_old_text_does_not(tmp_path, parts):
    path = zipped(tmp_path / "a.xlsx", parts)
    old, new = parts_of(path), parts_of(exclaimed(path))
    assert list(new) == list(old)
    assert all(new[name] == old[name] for name in ("xl/charts/chart1.xml", "xl/drawings/shape.xml", "xl/styles.xml"))
    assert b"runs" not in new["xl/sharedStrings.xml"]


@pytest.mark.parametrize(
    ("part", "message"), [("word/document.xml", "holds no xlsx sheet"), ("xl/workbook.xml", "not valid XML")]
)
def test_another_kind_of_zip_file_is_refused(tmp_path, part, message):
    with pytest.raises(ValueError, match=message):
        exclaimed(zipped(tmp_path / "a.xlsx", {part: "<cut"}))


def test_a_real_workbook_keeps_its_other_columns(real_data):
    path = real_data / "formats/Old_Testament.xlsx"
    old, new = rows_of(path, False), rows_of(exclaimed(path, "2"), False)
    before, after = ([row.pop(1) for row in rows] for rows in (old, new))
    assert new == old
    assert sum(a != b for a, b in zip(before, after, strict=True)) > 0.9 * sum(map(bool, before)) > 0
    assert [text.replace("!", "").split() for text in after] == [text.replace("!", "").split() for text in before]
