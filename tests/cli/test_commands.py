import json
import shlex
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from cases import ROOT, SHARED, diabetes, needs_shared
from typer.testing import CliRunner

import surefit as sf
from surefit.cli import app

DIABETES = ROOT / "examples" / "diabetes.csv"
FIT = ("fit", DIABETES, "--target", "y")


def run(*arguments, **options):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)


def test_the_summary_names_the_seven_diabetes_predictors():
    result = run(*FIT, "--penalty", "lasso")
    assert (result.exit_code, result.stderr) == (0, "")
    table = result.stdout.split("(intercept)")[1].split("\n\n")[0].splitlines()[1:]
    assert {line.split()[0] for line in table} == {"sex", "bmi", "bp", "s1", "s3", "s5", "s6"}


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--penalty mcp --gamma 2,5 --seed 3", {"penalty": "mcp", "gamma": [2, 5], "seed": 3}),
        ("--penalty elasticnet --l1-ratio 0.9", {"penalty": sf.ElasticNet(0.9)}),
        ("--criterion cv --folds 4 --one-se", {"criterion": "cv", "folds": 4, "one_se": True}),
        ("--lower 0 --lambda 2", {"bounds": (0, None), "lambdas": 2}),
        ("--penalty-factors age=0,sex=2", {"penalty_factors": [0, 2] + [1] * 8}),
    ],
)
def test_json_from_standard_input_is_the_librarys_fit(flags, options):
    X, y, names = diabetes()
    model = sf.fit(X, y, **options)
    result = run("fit", "-", "-t", "y", "--json", *flags.split(), input=DIABETES.read_bytes())
    record = json.loads(result.stdout)
    assert (record["penalty"], record["n_rows"]) == (model.penalty.name, 442)
    assert record["coef"] == pytest.approx(dict(zip(names, model.coef, strict=True)))
    found = [record[key] for key in ("lambda", "df", "risk", "intercept")]
    assert found == pytest.approx([model.lam, model.df, model.risk, model.intercept])


@pytest.mark.parametrize(
    ("file", "target"),
    [(DIABETES, "y"), pytest.param(SHARED / "data/hitters.csv", "Salary", marks=needs_shared)],
)
def test_predicting_shuffled_columns_gives_the_librarys_predictions(tmp_path, file, target):
    model, new, page = tmp_path / "m.json", tmp_path / "new.csv", tmp_path / "r.html"
    assert run("fit", file, "-t", target, "--save", model, "--report", page).exit_code == 0
    assert f"A model for {target}" in page.read_text("utf-8")
    frame = pl.read_csv(file, infer_schema_length=None)
    frame.select(np.random.default_rng(0).permutation(frame.columns).tolist()).write_csv(new)
    printed = pl.read_csv(run("predict", model, new).stdout.encode())
    assert printed["prediction"].to_numpy() == pytest.approx(
        sf.fit(frame, target).predict(frame), rel=1e-12
    )


def test_kept_columns_and_codes_stay_as_written(tmp_path):
    old, new, model, out = (tmp_path / name for name in ("old", "new", "m.json", "out.csv"))
    old.write_text("y,zip\n1,01\n1,01\n3,02\n3,02\n")
    new.write_text("id,zip\n007,02\n=A1,01\n-1,\n")
    run("fit", old, "-t", "y", "--categorical", "zip", "--penalty", "none", "--save", model)
    assert run("predict", model, new, "--keep", "id", "--missing", "drop", "-o", out).stdout == ""
    ids, predictions = pl.read_csv(out).get_columns()
    assert ids.to_list() == ["007", "'=A1", "-1"]
    assert predictions.to_list() == [pytest.approx(3), pytest.approx(1), None]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("fit", DIABETES, "-t", "bmii"), "Did you mean 'bmi'?"),
        ((*FIT, "--drop", "age,sexx"), "Did you mean 'sex'?"),
        ((*FIT, "--penalty", "laso"), "Did you mean 'lasso'?"),
        ((*FIT, "--gamma", "three"), "not a number"),
        ((*FIT, "--gamma", "0.5"), "above 1"),
        ((*FIT, "--folds", "5", "--criterion", "bic"), "belong to the criterion 'cv'"),
        ((*FIT, "--encoding", "klingon"), "Unknown encoding"),
        ((*FIT, "--save", "no/such/folder.json"), "does not exist"),
        (("fit", "absent.csv", "-t", "y"), "absent.csv"),
        (("predict", DIABETES, DIABETES), "not a saved model"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(arguments, message):
    result = run(*arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


def test_advice_is_given_as_flags():
    result = run("fit", "-", "-t", "y", "--missing", "error", input="y,x\n1,\n2,3\n")
    assert "--missing impute" in result.stderr


def test_all_faults_come_with_a_corrected_command_that_runs(tmp_path):
    rows = "".join(f"{k % 7},{k / 2},{k},{k * k}.5,0{1 + k % 2}/03/2024\n" for k in range(30))
    (file := tmp_path / "my data.csv").write_text(f'y,x,"a, b",c,d\n{rows}1,2,?!,n.d.,\n')
    result = run("fit", file, "-t", "y")
    assert (result.exit_code, result.stderr.count("\n- Column")) == (2, 3)
    corrected = run(*shlex.split(result.stderr.splitlines()[-1])[1:], "--json")
    assert list(json.loads(corrected.stdout)["coef"]) == ["x"]


def test_a_file_without_a_header_is_named_and_then_read(tmp_path):
    (file := tmp_path / "d.csv").write_text("5.1,a\n4.9,b\n5.1,a\n4.9,b\n")
    assert "--no-header" in run("fit", file, "-t", "x0").stderr
    flags = ("--no-header", "--penalty", "none", "--reference", "x1=b", "--json")
    record = json.loads(run("fit", file, "-t", "x0", *flags).stdout)
    assert record["coef"] == pytest.approx({"x1[a]": 0.2})


def test_a_libsvm_file_need_not_mention_every_column_of_the_model(tmp_path):
    old, new, model = tmp_path / "old", tmp_path / "new", tmp_path / "m.json"
    old.write_text("2 1:1\n4 1:2\n3 2:1\n5 1:1 2:1\n")
    new.write_text("0 1:1.5\n")
    run("fit", old, "-t", "y", "--penalty", "none", "--save", model)
    assert float(run("predict", model, new).stdout.split()[1]) == pytest.approx(3)


def test_no_output_replaces_an_input_or_another_output(tmp_path):
    data, link, other = tmp_path / "data.csv", tmp_path / "link.csv", tmp_path / "other"
    data.write_bytes(DIABETES.read_bytes())
    link.hardlink_to(data)
    for flags in ("--save", data), ("--report", link), ("--save", other, "--report", other):
        assert "would be lost" in run("fit", data, "-t", "y", *flags).stderr
    assert "would be lost" in run("predict", other, data, "-o", data).stderr
    assert data.read_bytes() == DIABETES.read_bytes()


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "surefit", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target" in result.stdout
    assert "numpy" not in result.stderr


def test_intervals_and_frequencies_are_printed_and_in_the_json():
    X, y, _ = diabetes()
    model = sf.fit(X, y, "lasso")
    flags = (*FIT, "--penalty", "lasso", "--inference", "--stability", "--level", "0.9")
    record = json.loads(run(*flags, "--json").stdout)
    lower = [row["lower"] for row in record["inference"]["predictors"].values()]
    assert lower == pytest.approx(model.inference(0.9).lower)
    frequency = [row["frequency"] for row in record["stability"]["predictors"].values()]
    assert frequency == pytest.approx(model.stability().frequency)
    assert "90% intervals" in run(*flags).stdout
    assert run(*FIT, "--level", "95").exit_code == 2


def test_a_model_can_be_chosen_under_a_marginal_fdr():
    X, y, _ = diabetes()
    record = json.loads(run(*FIT, "--mfdr", "0.05", "--json").stdout)
    assert record["criterion"] == "mfdr"
    assert record["lambda"] == pytest.approx(sf.fit_path(X, y).select_mfdr(0.05).lam)
    for flags in ("--criterion", "cv"), ("--penalty", "lasso,mcp"):
        assert "--mfdr chooses" in run(*FIT, "--mfdr", "0.05", *flags).stderr


def test_a_familys_parameters_and_a_start_have_flags(tmp_path):
    X, y, _ = diabetes()
    flags = ["--family", "huber", "--delta", "2", "--scale", "30", "--penalty", "none", "--json"]
    found = json.loads(run(*FIT, *flags).stdout)["coef"]
    assert list(found.values()) == pytest.approx(sf.fit(X, y, "none", family=sf.Huber(2, 30)).coef)
    assert "--power belongs to --family tweedie" in run(*FIT, "--power", 1.5).stderr
    table = pl.DataFrame({"x": X[:, 2], "from": y / 2, "to": y, "died": y % 3 > 0})
    table.write_csv(file := tmp_path / "rows.csv")
    flags = ["--start", "from", "--target", "to", "--event", "died", "--penalty", "none", "--json"]
    expected = sf.fit(table, ("from", "to", "died"), "none").coef[0]
    assert json.loads(run("fit", file, *flags).stdout)["coef"]["x"] == pytest.approx(expected)
