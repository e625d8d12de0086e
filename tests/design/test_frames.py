import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from cases import T_X, T_Y

import surefit as sf

LIBRARIES = pytest.mark.parametrize(
    "make", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch, pl.LazyFrame]
)
N = 60


def columns():
    rng = np.random.default_rng(0)
    size, age = rng.normal(size=N), rng.integers(20, 60, N)
    city = np.array(["Oslo", "Rome", "Rome", "Bern"] * (N // 4))
    owner = rng.random(N) < 0.5
    y = 2 * size + 0.1 * age + 3 * (city == "Oslo") - owner + rng.normal(size=N)
    data = {"size": size, "city": city, "age": age, "owner": owner, "y": y}
    return {name: values.tolist() for name, values in data.items()}


def by_hand(data):
    city = np.array(data["city"])
    parts = [data["size"], city == "Bern", city == "Oslo", data["age"], data["owner"]]
    return np.column_stack(parts).astype(float), np.array(data["y"], float)


def lasso(X, y="y", **options):
    return sf.fit(X, y, "lasso", **options)


@LIBRARIES
def test_a_frame_fits_as_its_indicators_do(make):
    data = columns()
    model, plain = lasso(make(data)), lasso(*by_hand(data))
    assert model.names == ("size", "city[Bern]", "city[Oslo]", "age", "owner")
    assert model.path.names == model.names
    assert model.coef == pytest.approx(plain.coef)
    shuffled = make({"extra": ["?"] * N, **dict(reversed(data.items()))})
    assert model.predict(shuffled) == pytest.approx(plain.predict(by_hand(data)[0]))


def test_pandas_types_and_labels():
    frame = pd.DataFrame(columns())
    expected = lasso(frame).coef
    typed = frame.convert_dtypes().astype({"city": pd.CategoricalDtype(["Rome", "Bern", "Oslo"])})
    assert lasso(typed).coef == pytest.approx(expected)
    assert lasso(frame.astype(object)).coef == pytest.approx(expected)
    assert lasso(frame.drop(columns="y"), frame["y"]).coef == pytest.approx(expected)
    assert lasso(frame.drop(columns="y"), frame[["y"]]).source.response == "y"
    numbered = sf.fit_path(pd.DataFrame(T_X), T_Y, lambdas=0.5).at(0.5, 1)
    assert numbered.predict(pd.DataFrame(T_X)[[1, 0]]) == pytest.approx([12, 13, 7, 8])


def test_a_categorical_type_makes_levels_but_excuses_no_identifier():
    frame = pd.DataFrame(columns())
    codes = frame.assign(age=pd.Categorical([7, 8, 9] * 20), size=pd.cut(frame["size"], [-9, 0, 9]))
    assert {"age[8]", "age[9]", "size[(0, 9]]"} < set(lasso(codes).names)
    assert lasso(frame.assign(id=pd.Categorical(range(N)))).names == lasso(frame).names
    monthly = lasso(frame.assign(month=pd.period_range("2020", periods=N, freq="M")))
    assert monthly.names[-3:] == ("month[years]", "month[season sin]", "month[season cos]")


def test_a_leaked_response_is_refused():
    frame = pd.DataFrame(columns())
    with pytest.raises(sf.InputError, match="still holds the response"):
        lasso(frame, frame["y"])


@LIBRARIES
def test_rows_without_a_response_are_left_out_and_counted(make):
    data = columns()
    X, y = by_hand(data)
    data["y"][0], data["size"][0], data["city"][0] = None, None, "Nowhere"
    model = lasso(make(data))
    assert (model.n_rows, model.source.rows_left_out) == (N - 1, 1)
    assert model.coef == pytest.approx(lasso(X[1:], y[1:]).coef)
    assert "Left out 1 row with no 'y'" in model.summary()


@LIBRARIES
def test_missing_predictors(make):
    data = columns()
    X, y = by_hand(data)
    data["size"][3], data["city"][4] = None, None
    frame, rest = make(data), np.setdiff1d(np.arange(N), [3, 4])
    with pytest.raises(sf.InputError, match=r"'size' \(1\), 'city' \(1\).*row 3.*drop.*impute"):
        lasso(frame, missing="error")
    dropped = lasso(frame, missing="drop")
    assert dropped.coef == pytest.approx(lasso(X[rest], y[rest]).coef)
    with pytest.raises(sf.InputError, match="missing"):
        dropped.predict(frame, missing="error")
    assert np.flatnonzero(np.isnan(dropped.predict(frame, missing="drop"))).tolist() == [3, 4]
    X[3, 0], X[4, 1:3] = np.delete(X[:, 0], 3).mean(), np.delete(X[:, 1:3], 4, 0).mean(axis=0)
    imputed = lasso(frame, missing="impute")
    assert imputed.coef == pytest.approx(lasso(X, y).coef)
    one_row = make({name: values[3:4] for name, values in data.items()})
    assert imputed.predict(one_row) == pytest.approx(X[3] @ imputed.coef + imputed.intercept)


def test_arrays_can_be_imputed_without_being_changed():
    X, y = by_hand(columns())
    X[0, 0] = np.nan
    model = lasso(X, y, missing="impute")
    assert np.isnan(X[0, 0])
    filled = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    assert model.predict(X) == pytest.approx(lasso(filled, y).predict(filled))


def test_absent_columns_and_unseen_levels_are_named():
    frame = pl.DataFrame(columns())
    model = lasso(frame)
    with pytest.raises(sf.InputError, match=r"lacks columns.*'age'"):
        model.predict(frame.drop("age"))
    with pytest.raises(sf.InputError, match="data frame"):
        model.predict(np.zeros((2, 5)))
    moved = frame.with_columns(city=pl.lit("Paris"))
    with pytest.raises(sf.InputError, match=r"'city' has 'Paris' at row 0.*unseen='average'"):
        model.predict(moved)
    average = model.predict(moved, unseen="average").mean()
    assert average == pytest.approx(model.predict(frame).mean())


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*map(str, range(N - 1)), "about 3"], "'about 3' at row 59"),
        (["1", "2"] * (N // 2 - 1) + ["1", "two"], "'two' at row 59"),
        ([f"{i} {'kg' if i % 4 else 'lb'}" for i in range(N)], "'0 lb' at row 0"),
        ([f"{i}%" for i in range(N - 1)] + ["0.3"], "not a plain number"),
        (["1,200", "950"] * (N // 2), "'1,200' at row 0"),
        ([f"2024-01-{1 + i % 28}" for i in range(N - 1)] + ["soon"], "'soon' at row 59.*a date"),
        ([f"0{1 + i % 3}/05/2024" for i in range(N)], "'01/05/2024' at row 0.*date_order"),
        (["1:02:03", "59:30"] * (N // 2), "'59:30' at row 1"),
        ([float("inf")] + [1.0] * (N - 1), "infinity at row 0"),
    ],
)
@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_suspect_columns_never_become_indicators(make, cells, message):
    with pytest.raises(sf.InputError, match=message) as caught:
        lasso(make({**columns(), "odd": cells}))
    assert "'odd'" in str(caught.value)


def test_real_categories_are_not_taken_for_numbers_or_missing_values():
    extra = {"class": ["1st", "2nd", "3rd"] * 20, "pool": ["None", "Small"] * 30}
    assert {"class[2nd]", "pool[Small]"} < set(lasso(pl.DataFrame(columns() | extra)).names)
    frame = pl.DataFrame(columns() | {"region": ["EU", "NA"] * 30, "code": [1, 2, 3] * 20})
    with pytest.raises(sf.InputError, match="missing"):
        lasso(frame, missing="error")
    model = sf.fit(frame, "y", "ridge", categorical=["region", "code"])
    assert model.names[-3:] == ("region[NA]", "code[2]", "code[3]")
    as_floats = frame.with_columns(pl.col("code").cast(pl.Float64))
    assert np.array_equal(model.predict(as_floats), model.predict(frame))


def test_without_an_intercept_every_level_has_its_own_mean():
    frame = pl.DataFrame({"g": ["a", "a", "b", "b"], "y": T_Y})
    assert sf.fit(frame, "y", "none", fit_intercept=False).coef == pytest.approx([13, 7])


def test_options_follow_their_rows_and_columns():
    data = columns()
    X, y = by_hand(data)
    weights, offset, folds = np.linspace(1, 2, N), np.linspace(0, 5, N), np.arange(N) % 3
    data["y"][0] = None
    frame = pl.DataFrame(data | {"w": weights, "o": offset, "k": folds})
    expected = lasso(
        X[1:], y[1:], weights=weights[1:], offset=offset[1:], folds=folds[1:], criterion="cv",
        penalty_factors=[1, 0, 0, 1, 1], bounds=([-np.inf] * 4 + [0], None),
    )  # fmt: skip
    pairs = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(3)]
    for split, factors in [("k", {"city": 0}), (folds, [1, 0, 1, 1]), (pairs, {"CITY": 0})]:
        model = lasso(
            frame, weights="w", offset="o", folds=split, criterion="cv", drop="k",
            penalty_factors=factors, bounds=({"owner": 0}, None),
        )  # fmt: skip
        assert model.curve.values == pytest.approx(expected.curve.values)
        assert model.predict(frame) == pytest.approx(expected.predict(X, offset))
    with pytest.raises(sf.InputError, match="offset"):
        model.predict(frame.drop("o"))
    with pytest.raises(sf.InputError, match="Did you mean 'city'"):
        lasso(frame, penalty_factors={"citty": 0})


def test_fold_labels_follow_the_index():
    frame = pd.DataFrame({"x": np.arange(12.0) ** 2, "y": np.sin(np.arange(12))})
    labels = pd.Series(np.arange(12) % 3)
    curves = [lasso(frame, folds=one).curve.values for one in (labels, labels.sort_values())]
    assert np.array_equal(*curves)
