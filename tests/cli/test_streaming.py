import bz2
import gzip
import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner
from untidy import raw_frame, untidy_frame

import surefit as sf
from surefit.cli import app, sources
from surefit.io import chunks

FRAME = untidy_frame()
TEXT = FRAME.write_csv()
FIT = "-t y --json --penalty mcp --criterion cv --folds fold --weights w --offset base"
WRITERS = {
    "csv": lambda file: file.write_text(TEXT, "utf-8"),
    "windows": lambda file: file.write_text("Title\n\n" + TEXT + "\n", "utf-8-sig", newline="\r\n"),
    "gzip": lambda file: file.write_bytes(gzip.compress(TEXT.encode())),
    "bzip2": lambda file: file.write_bytes(bz2.compress(TEXT.encode())),
    "spaces": lambda file: FRAME.write_csv(file, separator=" ", null_value="NA"),
    "commas": lambda file: FRAME.write_csv(file, separator=";", decimal_comma=True),
    "multiline": lambda file: FRAME.with_columns(
        pl.col("city").str.replace("Rome", 'Ro\n\n\n"m"\n\ne')
    ).write_csv(file),
    "inches": lambda file: file.write_text(TEXT.replace("Rome", 'Rome"'), "utf-8"),
    "parquet": lambda file: FRAME.write_parquet(file, row_group_size=90),
}


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_CHARACTERS", 5000)
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 800)


def run(command, *arguments):
    words = [command, *(part for one in arguments for part in _words(one))]
    return CliRunner().invoke(app, words, catch_exceptions=False)


def _words(argument):
    return argument.split() if isinstance(argument, str) else [str(argument)]


def assert_same_json(result, expected):
    assert (result.exit_code, result.stderr) == (0, "")
    found, wanted = json.loads(result.stdout), json.loads(expected.stdout)
    assert found["coef"] == pytest.approx(wanted["coef"], abs=1e-8, rel=0)
    for key in ("lambda", "risk", "intercept", "n_rows", "rows_left_out"):
        assert found[key] == pytest.approx(wanted[key], rel=1e-8)
    assert found["notes"] == wanted["notes"]


@pytest.mark.parametrize("missing", ["drop", "impute", "indicate"])
@pytest.mark.parametrize("form", WRITERS)
def test_a_streamed_file_gives_the_fit_in_memory(tmp_path, form, missing):
    WRITERS[form](file := tmp_path / "data")
    fit = ("fit", file, FIT, f"--missing {missing}")
    assert_same_json(run(*fit, "--stream"), run(*fit, "--no-stream"))


def test_a_raw_file_is_streamed_by_the_rules_of_one_in_memory(tmp_path):
    raw_frame().drop("shop").write_csv(file := tmp_path / "d.csv")
    fit = ("fit", file, "-t y --json --penalty ridge --folds 3 --criterion cv --lambda 0.5")
    streamed, whole = (json.loads(run(*fit, how).stdout) for how in ("--stream", "--no-stream"))
    assert streamed["coef"] == pytest.approx(whole["coef"], abs=1e-8)
    assert streamed["notes"][:-1] == whole["notes"]


def test_a_folder_is_one_table(tmp_path):
    (folder := tmp_path / "parts").mkdir()
    FRAME[:100].write_csv(folder / "a.csv")
    FRAME[100:].select(FRAME.columns[::-1]).write_parquet(folder / "b.parquet")
    (folder / "_SUCCESS").touch()
    FRAME.write_csv(whole := tmp_path / "whole.csv")
    assert_same_json(
        run("fit", folder, FIT, "--missing drop"), run("fit", whole, FIT, "--missing drop")
    )
    assert "would be lost" in run("fit", folder, FIT, "--save", folder / "a.csv").stderr


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("about 3,1", "'about 3' at row 2002 of d.csv"),
        (",1", "'x' (1); one is at row 2002 of d.csv"),
        ("1,2,3", "Row 2002 of d.csv has 3 cells"),
        ('"1,2', "Row 2002 of d.csv opens a quote"),
        ("Total,5", "Row 2002 of d.csv starts with 'Total'"),
    ],
)
def test_a_fault_far_down_is_named_by_its_row(tmp_path, last, message):
    rows = "".join(f"{k / 8},{k % 7}\n" for k in range(2000))
    (file := tmp_path / "d.csv").write_text(f"x,y\n{rows}{last}\n")
    result = run("fit", file, "-t y --stream --missing error")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_chunks_cannot_disagree_about_the_decimal_mark(tmp_path):
    (file := tmp_path / "d.tsv").write_text("x\ty\n" + "1.234\t1\n" * 2000 + "0,5\t2\n" * 2000)
    assert "--decimal" in run("fit", file, "-t y --stream").stderr


def test_a_large_file_is_streamed_and_says_what_that_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "LARGE_BYTES", 1000)
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 4096)
    x, noise = np.random.default_rng(0).standard_normal((2, 3000))
    pl.DataFrame({"x": x, "y": x + x * noise}).write_parquet(file := tmp_path / "d.parquet")
    record = json.loads(run("fit", file, "-t y --json").stdout)
    assert record["criterion"] == sf.fit(pl.read_parquet(file), "y").criterion == "cv"
    assert "noise varies" in record["reason"]
    assert "Fitted from moments" in run("fit", file, "-t y --criterion sure").stdout
    pl.DataFrame({"x": x, "y": x + noise}).write_parquet(even := tmp_path / "even.parquet")
    assert "Fitted from moments" in run("fit", even, "-t y").stdout
    assert "chunk by chunk" in run("fit", file, "-t y --criterion cv").stdout
    assert run("fit", file, "-t y --criterion loo --penalty ridge").exit_code == 0


def test_streamed_predictions_are_the_same_and_come_whole_or_not_at_all(tmp_path):
    FRAME.write_csv(file := tmp_path / "d.csv")
    model, output = tmp_path / "m.json", tmp_path / "out.csv"
    run("fit", file, FIT, "--missing impute --stream --save", model)
    predict = ("predict", model, file, "--keep code")
    expected = pl.read_csv(run(*predict).stdout.encode(), schema_overrides={"code": pl.String})
    run(*predict, "--stream -o", output)
    found = pl.read_csv(output, schema=expected.schema)
    assert found["code"].to_list() == FRAME["code"].to_list()
    np.testing.assert_allclose(found["prediction"], expected["prediction"], rtol=0, atol=1e-6)
    before = output.read_bytes()
    file.write_text(TEXT.replace("Åre", "Lima"))
    assert run(*predict, "--stream --unseen error -o", output).exit_code == 2
    assert run(*predict, "--stream --unseen error").stdout == ""
    warned = run(*predict, "--stream").stderr
    assert warned == run(*predict).stderr
    assert warned.count("Warning") == 1
    assert f"{TEXT.count('Åre')} of 400 rows" in warned
    assert (output.read_bytes(), len(list(tmp_path.iterdir()))) == (before, 3)
