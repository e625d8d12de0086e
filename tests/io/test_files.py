import bz2
import gzip
import io
import lzma
import re
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

import surefit as sf
from surefit.design.dataset import prepare
from surefit.io.files import read_table
from surefit.io.reading import Reading
from surefit.options import DataOptions

CLEAN = "y,size,kind\n1.5,1200.25,a\n2.5,3,b\n-4,0.5,a\n8,2500,b\n"
Y, X = [1.5, 2.5, -4, 8], [[1200.25, 0], [3, 1], [0.5, 0], [2500, 1]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
LINES = CLEAN.splitlines()


def read(tmp_path, content, missing="error", **reading):
    file = tmp_path / "data [1].csv"
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return prepare(
        read_table(str(file), Reading(["y"], **reading)), "y", DataOptions(missing=missing)
    )


def parquet():
    stream = io.BytesIO()
    pl.read_csv(CLEAN.encode()).write_parquet(stream)
    return stream.getvalue()


def workbook(*sheets):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"in_memory": True}) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for i, row in enumerate(rows):
                sheet.write_row(i, 0, row)
    return stream.getvalue()


def zipped(**members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return stream.getvalue()


def by_pandas(writer, index=None, **options):
    stream, frame = io.BytesIO(), pd.read_csv(io.StringIO(CLEAN)).astype({"kind": "category"})
    getattr(frame if index is None else frame.set_axis(index), writer)(stream, **options)
    return stream.getvalue()


INDEX = pd.Index([9, 4, 7, 1], name="visit")
CELLS = [["y", "size", "kind"], *pl.read_csv(CLEAN.encode()).rows()]
SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200").replace("2500", "2.500"),
    "thousands spaces": EUROPEAN.replace("1200", "1\u00a0200"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"').replace("2500", '"2,500"'),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "title": "Sales, 2024\n\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "blank rows": CLEAN.replace("b\n", "b\n\n  \n,,\n"),
    "padded cells": CLEAN.replace(",", " , "),
    "padded quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN).replace(",", ", "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("a\n", "a,\n").replace("b\n", "b,\n"),
    "write.csv": "\n".join(f'"{i or ""}",{line}' for i, line in enumerate(LINES)),
    "write.table": "\n".join((f"r{i}," if i else "") + line for i, line in enumerate(LINES)),
    "no response": CLEAN + "n/a,1,a\nNA,1,a\n,1,a\n",
    "full-width digits": CLEAN.replace("2500", "\uff12\uff15\uff10\uff10"),
    "unicode minus": CLEAN.replace("-", "\u2212"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(**{"d.csv": CLEAN, "__MACOSX/._d.csv": "?"}),
    "spaces": '  y     size  kind\n1.5  1200.25  "a"\n2.5  3  b\n\n -4   0.5  a \n8 2500 b\n',
    "aligned tabs": CLEAN.replace(",", "\t").replace("\t3", "\t\t3").replace("y\t", "y\t\t"),
    "printed by R": "\n".join(f"{i or ''} {line}" for i, line in enumerate(LINES)).replace(
        ",", " "
    ),
    "dollars": CLEAN.replace("1200.25", '"$1,200.25"').replace("2500", '"$2,500"'),
    "euros": EUROPEAN.replace("1200,25", "1.200,25 €").replace("2500", "2.500 €"),
    "parquet": parquet(),
    "parquet with an index": by_pandas("to_parquet", INDEX),
    "feather with an index": by_pandas("to_feather", INDEX),
    "stata 114": by_pandas("to_stata", write_index=False),
    "stata 118": by_pandas("to_stata", write_index=False, version=118),
    "numbers as text in a workbook": workbook(
        [CELLS[0], ["1,5", "1.200,25", "a"], [2.5, "3", "b"], *CELLS[3:]]
    ),
    "workbook": workbook([["Sales"], [], *CELLS], []),
    "workbook with notes": workbook([["Read me"]], CELLS),
}


@pytest.mark.parametrize("form", SAME)
def test_files_as_people_save_them_give_the_clean_result(tmp_path, form):
    design = read(tmp_path, SAME[form])
    assert design.source.encoding.names == ("size", "kind[b]")
    assert (design.X.tolist(), design.y.tolist()) == (X, Y)


LONG = "y,size\n" + "".join(f"{i},{i % 7}\n" for i in range(300))
REFUSED = {
    "is empty": "",
    "no rows of data": LINES[0],
    "no header": "1,2\n3,4\n",
    "header=False": "1.5,a,3\n2.5,b,4\n",
    "row 1 holds numbers": "1.5,y,3\n2.5,y,4\n",
    "Row 3 .* Between spaces": "y a b\n1 2 3\n4 5\n6 7 8\n",
    "holds 'a', 'b'": zipped(a=CLEAN, b=CLEAN),
    "is R data.*CSV or Parquet": gzip.compress(b"X\n\0\0\0\3"),
    "is JSON": '[{"y": 1}]',
    "as a .dta file": by_pandas("to_stata", version=118)[:300],
    "as Feather": by_pandas("to_feather")[:-30],
    "as libsvm": "1 1:2 2:x\n",
    "2 columns named 'size'": CLEAN.replace("kind", "size"),
    "Column 2 of .* no name": CLEAN.replace("size", ""),
    "Row 3 of .* has 4 cells": CLEAN.replace("3,b", "3,b,c"),
    "Row 302 of .* has 3 cells": LONG + "1,2,3\n",
    "Row 3 of .* quote": CLEAN.replace("3,b", '"3,b'),
    "Row 4 of .* quote": CLEAN.replace("0.5,a", '0.5,"a'),
    "'size' has 'about 3' at row 3": CLEAN.replace(",3,", ",about 3,"),
    "'size' has 'about 3' at row 303": LONG + "\n1,about 3\n",
    "'size' has 'n.d.' at row 3": EUROPEAN.replace(";3;", ";n.d.;"),
    "'size' \\(1\\).*row 3": EUROPEAN.replace(";3;", ";#DIV/0!;"),
    "(?s)'y' has 'two'.*'size' has 'three'": CLEAN.replace("2.5,3", "two,three"),
    "missing in 1 column: 'size'.*row 3": CLEAN.replace(",3,", ",n/a,"),
    "'1.200' in column 'size'.*decimal": "y;size\n1;1.200\n2;950\n",
    "'1,200' at row 2.*decimal": 'y,size\n1,"1,200"\n2,950\n',
    "Row 4 of .*'Total'": "kind,y\na,1\nb,2\nTotal,3\n",
    "not utf-8.*encoding": CLEAN.replace("a", "\u00e4").encode("cp1252"),
    "damaged or cut short": gzip.compress(LONG.encode())[:-20],
    "cut short": parquet()[:-20],
    "as a workbook": workbook(CELLS)[:-200],
    "sheets 'Sheet1', 'Sheet2'": workbook(CELLS, CELLS),
    "'1,200' at row 2 of": workbook([["y", "size"], [1, "1,200"], [2, 950]]),
    "'x' at row 5": workbook([[], *CELLS[:3], [1, "x", "a"], *CELLS[3:]]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_doubtful_files_are_refused_with_the_cause(tmp_path, message):
    with pytest.raises(sf.InputError, match=message):
        read(tmp_path, REFUSED[message])


def test_options_settle_doubts(tmp_path):
    for mark, size in [(".", 1.2), (",", 1200)]:
        assert read(tmp_path, "y;size\n1;1.200\n2;950\n", decimal=mark).X[0, 0] == size
    assert read(tmp_path, CLEAN.encode("utf-16"), encoding="utf-16").X.tolist() == X
    assert read(tmp_path, workbook(CELLS[:2], CELLS), sheet="Sheet2").X.tolist() == X


def test_a_file_without_a_header_is_read_on_request(tmp_path):
    for content in "\n".join(LINES[1:]).encode(), workbook(CELLS[1:]):
        (file := tmp_path / "d").write_bytes(content)
        found = prepare(read_table(str(file), Reading(has_header=False)), "x0", DataOptions())
        assert (found.X.tolist(), found.y.tolist(), found.place(0)) == (X, Y, "row 1 of d")


def test_years_may_be_names_and_cells_may_be_long_or_hold_spaces(tmp_path):
    assert read(tmp_path, CLEAN.replace("size", "2019")).source.encoding.names[0] == "2019"
    assert read(tmp_path, CLEAN.replace(",a", "," + "a" * 140_000)).X.tolist() == X
    aligned = CLEAN.replace(",", "   ").replace(" b", ' "b, or c"')
    assert read(tmp_path, aligned).source.encoding.names == ("size", "kind[b, or c]")


def test_a_leading_zero_far_down_makes_a_column_codes(tmp_path):
    text = "y,zip\n" + "1,94110\n2,10001\n" * 150 + "3,02134\n" * 2
    for content in text, text.replace(",", ";"):
        levels = read(tmp_path, content).source.encoding.columns[0].levels
        assert levels == ("02134", "10001", "94110")


def test_spss_labels_are_categories_in_their_own_order(tmp_path):
    frame = pd.DataFrame({"y": Y, "dose": [1.0, 2, 2, 3], "age": [30.0, 99, 41, 50]})
    labels = {"dose": {1: "none", 2: "low", 3: "high"}, "age": {99: "99 or more"}}
    pyreadstat.write_sav(frame, file := tmp_path / "d.sav", variable_value_labels=labels)
    names = read(tmp_path, file.read_bytes()).source.encoding.names
    assert names == ("dose[low]", "dose[high]", "age")


def test_parquet_keeps_the_categories_of_pandas(tmp_path):
    order = pd.Categorical(["b", "a", "a", "b"], ["b", "a"])
    frame = pd.DataFrame({"y": Y, "code": pd.Categorical([1, 2, 3, 3]), "g": order})
    names = read(tmp_path, frame.to_parquet()).source.encoding.names
    assert names == ("code[2]", "code[3]", "g[a]")


def test_libsvm_stays_sparse(tmp_path):
    found = read(tmp_path, "1.5 1:2 3:4\n-2 2:0.5\n")
    assert found.source.encoding.names == ("x1", "x2", "x3")
    assert (found.X.toarray().tolist(), found.y.tolist()) == ([[2, 0, 4], [0, 0.5, 0]], [1.5, -2])


def test_names_are_not_patterns(tmp_path):
    for content in CLEAN, EUROPEAN:
        design = read(tmp_path, content.replace("size", "*").replace("kind", "^k.*$"))
        assert (design.source.encoding.names, design.X.tolist()) == (("*", "^k.*$[b]"), X)


def test_late_fractions_and_missing_values_are_read(tmp_path):
    design = read(tmp_path, LONG + "1,0.25\n2,n/a\n3,NA\n", missing="drop")
    assert (design.X[-1, 0], design.source.rows_left_out) == (0.25, 2)


def test_a_workbook_keeps_its_digits(tmp_path):
    sizes = [1.23456789012345e-12, 0.123456789012345, 1e20]
    design = read(tmp_path, workbook([["y", "size"], *enumerate(sizes)]))
    assert design.X[:, 0].tolist() == sizes


@settings(max_examples=250, derandomize=True, deadline=None, database=None)
@given(st.integers(0, len(CLEAN)), st.integers(0, 6), st.text(',;."\n\r\t -1ay\0^$*', max_size=6))
def test_an_edited_file_is_read_or_refused(tmp_path_factory, start, length, inserted):
    content = CLEAN[:start] + inserted + CLEAN[start + length :]
    try:
        design = read(tmp_path_factory.getbasetemp(), content)
    except sf.InputError:
        return
    assert np.isfinite(design.X).all()
    assert design.X.shape == (len(design.y), len(design.source.encoding.names))
