"""Binary, count and survival responses, through the library and the command."""

import io
import json
import re

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from typer.testing import CliRunner

import surefit as sf
from surefit.cli import app, sources

N = 150
RNG = np.random.default_rng(0)
X = RNG.standard_normal((N, 3)) + np.array([0, 0, 50])
ETA = X[:, 0] - 0.5 * X[:, 1]
EXPOSURE = RNG.uniform(-1, 1, N)
FRAME = pl.DataFrame(X, schema=["a", "b", "c"]).with_columns(
    sick=np.where(RNG.logistic(ETA) > 0, "yes", "no"),
    visits=RNG.poisson(np.exp(ETA + EXPOSURE)),
    exposure=EXPOSURE,
    time=np.ceil(10 * RNG.exponential(np.exp(-ETA))),
    status=RNG.binomial(1, 0.8, N),
    site=RNG.choice(["01", "north"], N),
)
CASES = {
    "binomial": (["sick"], {"y": "sick"}, "-t sick"),
    "poisson": (
        ["visits", "exposure"],
        {"y": "visits", "family": "poisson", "offset": "exposure"},
        "-t visits --family poisson --offset exposure",
    ),
    "cox": (
        ["time", "status", "site"],
        {"y": ("time", "status"), "strata": "site"},
        "-t time --event status --strata site",
    ),
}
SURVIVAL = FRAME.select("time", "status").to_numpy()
each_family = pytest.mark.parametrize("family", CASES)


def table(family):
    return FRAME.select("a", "b", "c", *CASES[family][0])


def fitted(family, penalty="lasso", **options):
    return sf.fit(table(family), penalty=penalty, n_lambdas=12, **CASES[family][1] | options)


def run(*arguments):
    words = [word for one in arguments for word in (one.split() if isinstance(one, str) else [one])]
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def unpenalized(*data, **options):
    return sf.fit_path(*data, penalty="none", tol=1e-10, **options).at(0)


def test_probabilities_and_counts_are_those_of_glm():
    design, sick, visits = sm.add_constant(X), FRAME["sick"].to_numpy(), FRAME["visits"].to_numpy()
    logistic = sm.GLM(sick == "yes", design, sm.families.Binomial()).fit()
    model = unpenalized(table("binomial"), "sick")
    assert model.classes == ("no", "yes")
    assert model.predict(FRAME) == pytest.approx(logistic.fittedvalues, rel=1e-6)
    assert list(model.predict_class(X, threshold=0.3) == "yes") == list(logistic.fittedvalues > 0.3)
    assert (model.null_error, model.training_error) == pytest.approx(
        (logistic.null_deviance / N, logistic.deviance / N)
    )
    assert (model.risk_criterion, N * model.risk) == ("aic", pytest.approx(logistic.aic))
    counts = sm.GLM(visits, design, sm.families.Poisson(), offset=EXPOSURE).fit()
    model = unpenalized(table("poisson"), **CASES["poisson"][1])
    assert model.predict(FRAME) == pytest.approx(counts.fittedvalues, rel=1e-6)
    with pytest.raises(sf.InputError, match="offset"):
        model.predict(X)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_survival_follows_from_phreg_and_the_risk_sets(ties):
    (time, status), site = SURVIVAL.T, FRAME["site"].to_numpy()
    coef = sm.PHReg(time, X, status, strata=site, ties=ties).fit().params
    model = unpenalized(table("cox"), ("time", "status"), strata="site", ties=ties)
    assert model.coef == pytest.approx(coef, rel=1e-6)
    risk, times = np.exp(X @ coef), np.arange(time.max() + 2)

    def step(t, own):
        dying = own & (time == t) & (status == 1)
        gone = np.arange(dying.sum()) / max(dying.sum(), 1) * (ties == "efron")
        return np.sum(1 / (risk[own & (time >= t)].sum() - gone * risk[dying].sum()))

    baseline = {one: np.cumsum([step(t, site == one) for t in times]) for one in set(site)}
    expected = np.exp(-risk[:, None] * np.array([baseline[one] for one in site]))
    assert model.survival(FRAME, times) == pytest.approx(expected, abs=1e-6)
    assert model.survival(X, times, strata=site) == pytest.approx(expected, abs=1e-6)
    medians = np.where(expected <= 0.5, times, np.inf).min(axis=1)
    assert np.array_equal(model.median_survival(FRAME), medians)
    north = model.baseline_hazard("north")
    at_zero = north.hazard / np.exp(north.reference)
    assert at_zero == pytest.approx(baseline["north"][north.times.astype(int)], rel=1e-4)


def test_survival_does_not_depend_on_where_columns_are_centred():
    near, far = (unpenalized(X + shift, SURVIVAL, family="cox") for shift in (0, 1e4))
    assert far.survival(X + 1e4, [3, 9]) == pytest.approx(near.survival(X, [3, 9]), abs=1e-7)
    with pytest.raises(sf.InputError, match="linear predictor"):
        far.predict(X + 1e4)


def test_a_dropped_row_gets_no_prediction_of_any_kind():
    new = FRAME.head(2).with_columns(a=pl.Series([None, 0.0]))
    assert list(fitted("binomial").predict_class(new, missing="drop") == None) == [True, False]  # noqa: E711
    cox = fitted("cox")
    assert list(np.isnan(cox.median_survival(new, missing="drop"))) == [True, False]
    assert list(np.isnan(cox.survival(new, 0, missing="drop")[:, 0])) == [True, False]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (pd.Series([False, True]), (False, True)),
        (pd.Series(["FALSE", "TRUE"]), (False, True)),
        (pd.Series(["None", "Some"]), ("None", "Some")),
        (pd.Series([1, 2], dtype="category"), (1, 2)),
    ],
)
def test_labels_mean_binomial_and_rows_without_one_are_left_out(labels, classes):
    sick = (FRAME["sick"] == "yes").to_numpy()
    y = labels.iloc[sick.astype(int)].reset_index(drop=True).convert_dtypes().mask(np.arange(N) < 2)
    model = unpenalized(pd.DataFrame(X).assign(y=y), "y")
    assert (model.family, repr(model.classes)) == ("binomial", repr(classes))
    assert model.coef == pytest.approx(unpenalized(X[2:], sick[2:]).coef)


def test_numbers_but_0_and_1_are_gaussian_and_those_may_be():
    status = FRAME["status"].to_numpy()
    for data in FRAME.select("a"), X:
        assert unpenalized(data, status + 1).family == "gaussian"
        assert unpenalized(data, status, family="gaussian").family == "gaussian"
        for y in status, status * 1.0, list(status):
            model = unpenalized(data, y)
            assert (model.family, model.classes) == ("binomial", (0, 1))
    assert unpenalized(FRAME.select("a"), ETA > 0, family="gaussian").family == "gaussian"


def test_every_form_of_a_survival_response_gives_one_fit():
    frame, codes = FRAME.to_pandas(), (FRAME["site"] == "north").to_numpy().astype(int)
    expected = unpenalized(X, SURVIVAL, family="cox", strata=codes)
    for y in SURVIVAL, frame[["time", "status"]].astype({"status": bool}):
        model = unpenalized(frame[["a", "b", "c"]], y, family="cox", strata=frame["site"])
        assert model.coef == pytest.approx(expected.coef)
    assert expected.survival(X, 5, strata=1.0 * codes) == pytest.approx(
        model.survival(X, 5, strata=frame["site"])
    )


@pytest.mark.parametrize("as_frame", [False, True])
@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.array(list("xyz") * 50), {"family": "binomial"}, "3 classes"),
        (np.arange(N) % 3, {"family": "binomial"}, "3 classes"),
        (np.ones(N), {"family": "binomial"}, "1 class"),
        (np.arange(N) - 1, {"family": "poisson"}, "-1 at row 0.*negative"),
        (np.zeros(N), {"family": "poisson"}, "no counts"),
        (SURVIVAL * [1, 0], {"family": "cox"}, "no events"),
        (SURVIVAL * 2, {"family": "cox"}, "1 for an event"),
        (SURVIVAL * [-1, 1], {"family": "cox"}, "negative"),
        (ETA, {"family": "cox"}, "two columns"),
        (SURVIVAL, {"family": "cox", "strata": [None] + ["a"] * (N - 1)}, "no stratum at row 0"),
        (ETA, {"strata": np.ones(N)}, "strata belong"),
        (ETA, {"family": "gamma"}, "family"),
        (ETA > 0, {"criterion": "gcv"}, "GCV is for Gaussian"),
        (ETA > 0, {"measure": "concordance"}, "measure"),
    ],
)
def test_a_response_that_does_not_suit_its_family_is_refused(y, options, message, as_frame):
    with pytest.raises(sf.InputError, match=message):
        sf.fit(pd.DataFrame(X) if as_frame else X, y, **options)


def test_mistakes_in_prediction_and_leaked_responses_are_refused():
    cox = fitted("cox")
    for mistake, message in [
        (lambda: cox.survival(X, 1), "strata"),
        (lambda: cox.survival(X, 1, strata=["south"] * N), "south"),
        (lambda: cox.survival(X, 1, strata=["north"]), "1 values"),
        (lambda: cox.survival(FRAME, [-1]), "negative"),
        (lambda: cox.predict_class(FRAME), "binomial"),
        (lambda: fitted("binomial").median_survival(FRAME), "cox"),
        (lambda: sf.fit(table("binomial"), FRAME["sick"]), "still holds"),
        (lambda: sf.fit(table("cox"), FRAME["time", "status"], family="cox"), "still holds"),
    ]:
        with pytest.raises(sf.InputError, match=message):
            mistake()


def test_moments_serve_no_likelihood_and_chunks_no_cox_model():
    lazy = da.from_array(X, (50, 3))
    for data, options in [
        ((sf.Moments.of(X, ETA),), {"family": "poisson"}),
        ((lazy, SURVIVAL), {"family": "cox"}),
    ]:
        with pytest.raises(sf.InputError, match="needs the rows"):
            sf.fit(*data, **options)


@each_family
def test_a_saved_model_predicts_and_reads_the_same(family, tmp_path):
    measure = {"binomial": "auc", "poisson": "deviance", "cox": "concordance"}[family]
    model = fitted(family, measure=measure)
    model.save(file := tmp_path / "m.json")
    loaded = sf.load(file)
    assert np.array_equal(loaded.predict(FRAME), model.predict(FRAME))
    assert (loaded.summary(), loaded.curve.measure) == (model.summary(), measure)
    assert loaded.classes == model.classes
    if family == "cox":
        assert np.array_equal(loaded.survival(FRAME, [1, 7]), model.survival(FRAME, [1, 7]))
    record = json.loads(file.read_text())
    file.write_text(json.dumps(record | {"family": "poisson" if family == "cox" else "cox"}))
    with pytest.raises(sf.InputError, match="damaged"):
        sf.load(file)


@each_family
def test_words_and_plots_suit_the_family(family, tmp_path):
    model = fitted(family, ["lasso", "mcp"])
    for one in model, model.path.at(model.lam).without_data():
        one.report(file := tmp_path / "r.html", stability=False)
        text = re.sub(r'src="[^"]*"', "", file.read_text()) + one.summary() + one._repr_html_()
        assert re.search(rf"Family +{family}", text, re.IGNORECASE)
        assert not re.search("squared error|RMS|noise variance", text)
        assert ("(intercept)" in text) == (family != "cox")
    assert "maximum likelihood" in model.inference().summary()
    assert "deviance" in fitted(family, criterion="cv").plot("risk").get_ylabel()
    with pytest.raises(sf.InputError, match="gaussian or huber model"):
        model.plot("quantiles")
    plt.close("all")


def test_residuals_are_deviance_residuals():
    model = unpenalized(table("poisson"), **CASES["poisson"][1])
    visits, family = FRAME["visits"].to_numpy(), sm.families.Poisson()
    expected = sm.GLM(visits, sm.add_constant(X), family, offset=EXPOSURE).fit().resid_deviance
    assert model.plot("residuals").lines[-1].get_ydata() == pytest.approx(expected, abs=1e-6)
    plt.close("all")


def test_labels_stay_text_and_the_highest_auc_is_the_best(tmp_path):
    hostile = "=<script>$\\frac$\x1b"
    frame = table("binomial").with_columns(pl.col("sick").replace({"yes": hostile, "no": "0x"}))
    model = sf.fit(frame, "sick", ["lasso", "ridge"], n_lambdas=8, measure="auc")
    model.report(page := tmp_path / "r.html", stability=False)
    assert "<script" not in page.read_text()
    assert "\x1b" not in page.read_text() + model.summary()
    assert f"{max(row.score for row in model.comparison):#.4g}</td><td>best" in page.read_text()
    unpenalized(frame, "sick").save(saved := tmp_path / "m.json")
    frame.write_csv(file := tmp_path / "d.csv")
    assert {
        line[:2] for line in run("predict", saved, file, "--type class").stdout.split()[1:]
    } == {"0x", "'="}


def test_separation_is_stated(tmp_path):
    model = sf.fit(X, ETA > 0, "mcp")
    model.report(page := tmp_path / "r.html")
    assert "Separation" in model.summary()
    assert "Separation" in page.read_text()


@each_family
def test_the_command_is_the_library_for_a_large_file_too(family, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "LARGE_BYTES", 100)
    table(family).write_csv(file := tmp_path / "d.csv")
    fit, saved = (
        ("fit", file, CASES[family][2], "--penalty lasso --n-lambdas 12"),
        tmp_path / "m.json",
    )
    model, record = (
        fitted(family, folds=4),
        json.loads(run(*fit, "--folds 4 --json --save", saved).stdout),
    )
    assert (record["family"], record["criterion"]) == (family, "cv")
    assert list(record["coef"].values()) == pytest.approx(model.coef)
    expected = {"": model.predict(FRAME), "--type linear": model.linear_predictor(FRAME)}
    if family == "cox":
        expected["--type median"] = model.median_survival(FRAME)
        expected["--times 2,7.5"] = model.survival(FRAME, [2, 7.5])
        expected["--type hazard --times 7"] = -np.log(model.survival(FRAME, 7))
    for flags, values in expected.items():
        found = pd.read_csv(io.StringIO(run("predict", saved, file, flags).stdout))
        assert found.to_numpy() == pytest.approx(values.reshape(N, -1))
    assert ("rows in memory" in run(*fit, "--stream").stderr) == (family == "cox")
    for flags in "--type survival", "--type odds", "--threshold 0.2", "--type linear --times 1":
        assert run("predict", saved, file, flags).exit_code == 2
