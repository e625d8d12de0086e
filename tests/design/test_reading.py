"""Ordinary tables fit at first try, and give what a careful analyst would get by hand."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from scipy import sparse
from sklearn.model_selection import KFold, PredefinedSplit

import surefit as sf
from surefit.design import encoding
from surefit.design.dataset import prepare
from surefit.options import DataOptions
from surefit.sklearn import SureRegressor

N = 600
SEASON, HOUR = ["season sin", "season cos"], ["hour sin", "hour cos"]
each_library = pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def exact(X, y="y", **options):
    return sf.fit_path(X, y, "none", tol=1e-10, **options).at(0)


def effects(model):
    return dict(zip(model.names, model.coef, strict=True))


def notes(model):
    return " ".join(model.source.notes)


def encoded(cells, **options):
    frame = pl.DataFrame({"c": cells, "z": np.arange(len(cells)) % 7 / 2})
    return prepare(frame, np.arange(len(cells)) * 1.5, DataOptions(**options))


@each_library
def test_a_missing_number_is_filled_in_and_indicated(make, rng):
    x, absent = rng.normal(size=N), rng.random(N) < 0.1
    y = np.where(absent, 5, 2 * x)
    frame = make({"x": np.where(absent, None, x).tolist(), "y": y})
    model = exact(frame)
    assert effects(model) == pytest.approx({"x": 2, "x[missing]": 5 - 2 * x[~absent].mean()})
    assert model.predict(frame) == pytest.approx(y)
    assert f"an indicator: 'x' ({absent.sum()})" in notes(model)


def test_nan_in_an_array_is_an_error_unless_missing_says_otherwise(rng):
    X, y = rng.normal(size=(50, 2)), rng.normal(size=50)
    X[3, 0] = np.nan
    for options in {}, {"drop": "x1"}:
        with pytest.raises(sf.InputError, match="row 3"):
            exact(X, y, **options)
    assert exact(X, y, missing="indicate").predict(X)[3] == pytest.approx(y[3])
    with pytest.raises(sf.InputError, match="NaN at row 3"):
        exact(pd.DataFrame(X).dropna(), np.delete(y, 3)).predict(X)


@pytest.mark.parametrize("missing", [None, "impute", "drop"])
@pytest.mark.parametrize("blank", [None, "", " "])
def test_a_blank_beside_yes_is_the_other_answer(missing, blank, rng):
    smokes = rng.random(N) < 0.2
    frame = pd.DataFrame({"smoker": np.where(smokes, "yes", blank), "y": 20_000 * smokes + 500})
    assert effects(exact(frame, missing=missing)) == pytest.approx({"smoker[yes]": 20_000})


def test_na_is_a_level(rng):
    alley = rng.choice(["NA", "Grvl", "Pave"], N, p=[0.9, 0.05, 0.05])
    frame = pd.DataFrame({"Alley": alley, "y": 9 - 3 * (alley == "Grvl") + (alley == "Pave")})
    model = exact(frame)
    assert effects(model) == pytest.approx({"Alley[Grvl]": -3, "Alley[Pave]": 1})
    assert model.predict(frame.replace("NA", None)) == pytest.approx(frame["y"])


@pytest.mark.parametrize(
    "labels",
    [
        ["1Fam", "2fmCon", "Duplex"], ["1Story", "2Story", "1.5Fin"], ["1-1.5l", "1.5-2l", "<1l"],
        ["2WD", "4WD"], ['5" pipe', '6" pipe'], ["0", "1", "2", "3+"], ["02134", "10001", "94110"],
        ["AA", "Aa", "aa"], ["2010-11", "2011-12", "2012-13"], ["10-14", "15-19"], ["May", "June"],
        ["1.0.10", "1.1.2"], ["1:2", "1:10"],
    ],
)  # fmt: skip
def test_labels_with_digits_are_categories(labels):
    assert encoded(labels * 20).source.encoding.columns[0].levels == tuple(sorted(labels))


@pytest.mark.parametrize("form", ["${:,.2f}", "{} €", "{}%", "{} kg", "{}mm"])
def test_one_unit_on_every_number_is_set_aside(form):
    values = np.arange(1, 31) * 101.5
    cells = [form.format(one) for one in values]
    assert encoded(cells).X[:, 0].tolist() == values.tolist()
    assert exact(pl.DataFrame({"x": values, "y": cells})).coef == pytest.approx([1])


@pytest.mark.parametrize(("plus", "minus"), [("{}", "({})"), ("{}", "{}-"), ("${}", "(${})")])
def test_accountants_negative_numbers_are_read(plus, minus):
    values = np.arange(-9, 9) * 1.5
    cells = [(minus if one < 0 else plus).format(abs(one)) for one in values]
    assert encoded(cells).X[:, 0].tolist() == values.tolist()


@pytest.mark.parametrize(("levels", "rows"), [(57, 4208), (68, 10_000)])
def test_many_levels_are_categories(levels, rows, rng):
    codes, effect = rng.integers(levels, size=rows), rng.normal(size=levels)
    frame = pl.DataFrame({"state": [f"s{one}" for one in codes], "y": effect[codes]})
    assert exact(frame).predict(frame) == pytest.approx(effect[codes])


@pytest.mark.parametrize("missing", [None, "impute"])
def test_sparse_terms_are_the_dense_ones(missing, rng, monkeypatch):
    labels = np.where(rng.random(N) < 0.02, None, rng.integers(80, size=N).astype(str))
    x = np.where(rng.random(N) < 0.1, np.nan, rng.normal(size=N))
    frame = pd.DataFrame({"a": x, "g": labels, "b": rng.normal(size=N), "y": rng.normal(size=N)})
    options = {"missing": missing, "categorical": "g"}
    dense, model = prepare(frame, "y", DataOptions(**options)).X, exact(frame, **options)
    new = frame.assign(g=frame["g"].mask(np.arange(N) < 9, "new"))
    expected = model.predict(new, unseen="average")
    monkeypatch.setattr(encoding, "SPARSE_ENTRIES", 0)
    stored = prepare(frame, "y", DataOptions(**options)).X
    assert sparse.issparse(stored)
    assert np.array_equal(stored.toarray(), dense)
    assert model.predict(new, unseen="average") == pytest.approx(expected)


def test_names_and_row_numbers_are_left_out(rng):
    names = {"name": [f"person {k}" for k in range(N)], "patient_id": rng.permutation(N)}
    names["ticket"] = [f"{'A/' * (k % 4 == 0)}{7 * k}" for k in range(N)]
    model = exact(pl.DataFrame({**names, "x": rng.normal(size=N), "y": rng.normal(size=N)}))
    assert model.names == ("x",)
    assert "'name', 'patient_id', 'ticket'" in notes(model)


def test_levels_of_one_row_among_many_are_pooled():
    frame = pl.DataFrame({"c": ["a"] * 50 + ["b"] * 30 + [f"r{k}" for k in range(60)]})
    y = np.repeat([1.0, 3, 7], [50, 30, 60])
    model = exact(frame, y)
    assert model.source.encoding.columns[0].levels == ("a", "b", "(rare)")
    assert model.predict(frame) == pytest.approx(y)


FORMS = [
    "%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d-%b-%y", "%d %B %Y",
    "%B %d, %Y", "%a, %d %b %Y", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S+02:00",
    "%m/%d/%Y %I:%M %p",
]  # fmt: skip


@pytest.mark.parametrize("form", FORMS)
def test_dates_give_a_trend_a_season_and_weekdays_however_they_are_written(form, rng):
    days = pd.Series(pd.Timestamp("1998-01-01") + pd.to_timedelta(rng.integers(1500, size=N), "D"))
    years = (days - pd.Timestamp("2000-01-01")).dt.days / 365.2425
    y = 3 * years + 2 * np.sin(2 * np.pi * years) + 5 * (days.dt.day_name() == "Sunday")
    frame = pd.DataFrame({"day": days.dt.strftime(form), "y": y})
    model = exact(frame)
    found = {name: value for name, value in effects(model).items() if abs(value) > 1e-8}
    assert found == pytest.approx({"day[years]": 3, "day[season sin]": 2, "day[Sun]": 5})
    for typed in days, days.dt.date, days.dt.tz_localize("Asia/Tokyo"):
        assert model.predict(typed.to_frame("day")) == pytest.approx(y)
    assert "Dates" in notes(model)


@pytest.mark.parametrize(
    ("cells", "terms"),
    [
        ([f"2024-03-0{k}" for k in range(1, 9)], ["years"]),
        ([f"{k}-01-01" for k in range(1990, 2020)], ["years"]),
        ([f"{2000 + k // 4}Q{1 + k % 4}" for k in range(40)], ["years", *SEASON]),
        ([f"2024-03-0{1 + k // 24} {k % 24}:00" for k in range(72)], ["years", *HOUR]),
        (["9:30", "14:00", None], ["hours", "missing"]),
    ],
)  # fmt: skip
def test_dates_give_only_the_cycles_that_they_span(cells, terms):
    assert encoded(cells).source.encoding.names == (*(f"c[{term}]" for term in terms), "z")


def test_date_order_settles_a_doubt():
    for order, days in ("dmy", 1), ("mdy", 31):
        years = encoded(["01/01/2024", "02/01/2024"], date_order=order).X[:, 0]
        assert np.diff(years) * 365.2425 == pytest.approx(days)


def test_spellings_of_one_level_are_merged_in_the_fit_and_in_prediction():
    cells = ["gold", "gold", "GOLD", "New York", "New York", "New\u00a0York"] * 5
    frame = pl.DataFrame({"c": cells, "y": [4.0, 4, 4, 1, 1, 1] * 5})
    model = exact(frame)
    assert effects(model) == pytest.approx({"c[gold]": 3})
    assert "Spellings" in notes(model)
    assert model.predict(pl.DataFrame({"c": ["Gold", "new  york"]})) == pytest.approx([4, 1])
    assert len(encoded(cells, categorical="c").source.encoding.columns[0].levels) == 4


def test_all_faults_are_listed_with_the_options_that_get_past_them(rng):
    numbers = rng.normal(size=40).round(3).astype(str).tolist()
    faulty = {
        "a": [*numbers[1:], "about 3"], "b": ["n.d.", *numbers[1:]], "c": [np.inf] + [1.0] * 39,
        "d": ["01/02/2024", "03/02/2024"] * 20, "e": [[1]] * 40,
    }  # fmt: skip
    frame = pl.DataFrame({**faulty, "f": numbers, "g": numbers, "y": rng.normal(size=40)})
    with pytest.raises(sf.InputError, match="5 faults") as caught:
        exact(frame, drop="g")
    assert all(f"Column {name!r}" in str(caught.value) for name in faulty)
    assert f"drop={['g', *faulty]}" in str(caught.value)
    assert exact(frame, drop=["g", *faulty]).names == ("f",)


def test_every_new_row_is_scored_with_one_warning(rng):
    frame = pd.DataFrame({"g": rng.choice(["a", "b", "c"], 500), "x": rng.normal(size=500)})
    y = frame["x"] + 3 * (frame["g"] == "a")
    model, new = exact(frame, y), frame.copy()
    new.loc[7, "g"], new.loc[[8, 9], "x"] = "d", np.nan
    with pytest.warns(UserWarning, match=r"3 of 500 rows.*'x' \(2\).*'g' \(1\).*row 7") as caught:
        found = model.predict(new)
    assert (len(caught), caught[0].filename) == (1, __file__)
    y[7] = frame["x"][7] + 3 * (frame["g"] == "a").mean()
    y[[8, 9]] += frame["x"].mean() - frame["x"][[8, 9]]
    assert found == pytest.approx(y)
    with pytest.raises(sf.InputError, match=r"499 more.*has not seen"):
        model.predict(frame.assign(g=frame["g"] + "?"))


@pytest.mark.parametrize("convert", [lambda one: one, pa.Table.from_pandas])
def test_a_declared_order_gives_the_class_and_the_baseline(convert, rng):
    dose = rng.choice(["none", "low", "high"], N, p=[0.2, 0.5, 0.3])
    is_case = rng.logistic(2 * (dose == "high") - 1) > 0
    frame = pd.DataFrame(
        {
            "dose": pd.Categorical(dose, ["none", "low", "high"]),
            "code": pd.Categorical(rng.integers(1, 4, N)),
            "y": pd.Categorical(np.where(is_case, "case", "control"), ["control", "case"]),
        }
    )
    model = exact(convert(frame))
    assert model.classes == ("control", "case")
    assert model.names == ("dose[low]", "dose[high]", "code[2]", "code[3]")
    assert model.predict(frame).mean() == pytest.approx(is_case.mean())
    assert exact(rng.normal(size=(N, 2)), frame["y"]).classes == ("control", "case")


def test_positive_class_and_reference(rng):
    smoke = rng.choice(["never", "former", "now"], N, p=[0.2, 0.5, 0.3])
    frame = pl.DataFrame({"smoke": smoke, "y": rng.choice(["case", "control"], N)})
    model = exact(frame, positive_class="case", reference={"smoke": "never"})
    assert (model.classes[1], model.names) == ("case", ("smoke[former]", "smoke[now]"))
    assert model.predict(frame) == pytest.approx(1 - exact(frame).predict(frame))
    assert exact(np.c_[smoke == "now"], frame["y"], positive_class="case").classes[1] == "case"
    for options, message in [
        ({"categorical": {"smoke": "never"}}, "reference="),
        ({"reference": {"smoke": "nevr"}}, "Did you mean 'never'"),
        ({"positive_class": "cases"}, "Did you mean 'case'"),
    ]:
        with pytest.raises(sf.InputError, match=message):
            exact(frame, **options)


def test_events_are_read_as_r_and_scikit_survival_read_them(rng):
    X = rng.normal(size=(200, 2))
    time, event = rng.exponential(np.exp(-X[:, 0])), rng.random(200) < 0.7
    expected = sm.PHReg(time, X, event).fit().params
    records = np.rec.fromarrays([event, time], names="event,time")
    labelled = pd.DataFrame(X).assign(t=time, s=np.where(event, "dead", "living"))
    for data in X, pd.DataFrame(X):
        assert exact(data, records).coef == pytest.approx(expected)
        assert exact(data, np.c_[time, event + 1], family="cox").coef == pytest.approx(expected)
    assert exact(labelled, ("t", "s"), positive_class="dead").coef == pytest.approx(expected)
    with pytest.raises(sf.InputError, match="positive_class"):
        exact(labelled, ("t", "s"))


def test_a_stored_index_is_no_predictor(rng):
    frame = pd.DataFrame({"x": rng.normal(size=50), "y": rng.normal(size=50)}).sort_values("y")
    frame.index = pd.Index(np.arange(50) ** 2, name="visit")
    assert exact(pa.Table.from_pandas(frame)).names == ("x",)


def test_rows_are_matched_by_index(rng):
    X = pd.DataFrame(rng.normal(size=(100, 2)), columns=["a", "b"])
    y = 3 * X["a"] - 2 * X["b"]
    assert exact(X.sample(frac=1, random_state=0), y).coef == pytest.approx([3, -2])
    assert exact(X, y.set_axis(range(500, 600))).coef == pytest.approx([3, -2])
    with pytest.raises(sf.InputError, match="only overlap"):
        exact(X[:80], y[20:])


@pytest.mark.parametrize("columns", [["a", "b", "c"], [30, 10, 20], [2, 0, 1]])
def test_factors_and_bounds_go_by_label(columns, rng):
    X, y = pd.DataFrame(rng.normal(size=(80, 3)), columns=columns), rng.normal(size=80)
    factors, upper = pd.Series([0, 9, 1], columns), pd.Series([9, 9, 0], columns)
    expected = sf.fit(X.to_numpy(), y, "ridge", penalty_factors=[0, 9, 1], bounds=(None, [9, 9, 0]))
    options = {"penalty_factors": factors[::-1], "bounds": (None, upper[::-1])}
    assert sf.fit(X, y, "ridge", **options).coef == pytest.approx(expected.coef)
    assert SureRegressor("ridge", **options).fit(X, y).coef_ == pytest.approx(expected.coef)


@pytest.mark.parametrize("make", [np.array, sparse.csr_array, pd.DataFrame])
def test_rows_far_outside_the_training_data_are_named_and_still_predicted(make, rng, tmp_path):
    X, new = rng.lognormal(size=(2, 400, 3))
    sf.fit_path(make(X), 2 * X[:, 1], lambdas=0.01).at(0.01, 1).save(tmp_path / "m.json")
    model = sf.load(tmp_path / "m.json")
    new[:, 0] = 1e6  # the model does not use it
    model.predict(make(X)), model.predict(make(new))
    new[[5, 9], 1] = 1e4
    with pytest.warns(UserWarning, match=r"2 of 400 rows.*far outside.*1e\+04 at row 5") as caught:
        assert model.predict(make(new)) == pytest.approx(new @ model.coef + model.intercept)
    assert len(caught) == 1


def test_a_masked_response_is_missing(rng):
    x = rng.integers(9, size=40)
    y = np.ma.masked_equal(np.where(np.arange(40) < 3, -999, 2 * x), -999)
    model = exact(pd.DataFrame({"x": x}), y)
    assert (model.n_rows, *model.coef) == pytest.approx((37, 2))


def test_folds_beside_missing_values(rng):
    frame = pd.DataFrame(rng.normal(size=(60, 3)), columns=["a", "b", "y"])
    frame.loc[3, "a"], labels = np.nan, np.arange(60) % 3
    with pytest.raises(sf.InputError, match="no fold label at row 0"):
        sf.fit(frame, "y", folds=pd.Series([pd.NA, *labels[1:]], dtype="Int64"))
    with pytest.raises(sf.InputError, match="no fold label at row 0"):
        sf.fit(np.c_[frame["b"]], frame["y"], folds=[pd.NA, *labels[1:]])
    for folds, same in (PredefinedSplit(labels), np.delete(labels, 3)), (KFold(3), KFold(3)):
        found = sf.fit(frame, "y", "lasso", folds=folds, missing="drop").curve.values
        assert found == pytest.approx(sf.fit(frame.dropna(), "y", "lasso", folds=same).curve.values)


@pytest.mark.parametrize("typed", ["male.", "\uff4d\uff41\uff4c\uff45"])
def test_a_label_with_a_period_or_in_full_width_is_the_same_level(typed, rng):
    labels = [typed, *["male", "female"] * 20]
    model = exact(pd.DataFrame({"sex": labels}), rng.normal(size=41))
    assert model.names == ("sex[male]",)
