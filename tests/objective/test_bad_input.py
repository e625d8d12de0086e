import numpy as np
import pytest
from cases import T_X, T_Y, simulate
from scipy import sparse
from sklearn.model_selection import GroupKFold, LeaveOneOut

import surefit as sf


@pytest.mark.parametrize("store", [np.array, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("p", [5, 500])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("row", [0, 7])
def test_a_bad_entry_is_named_with_its_place(store, p, value, word, row):
    X, y = simulate(20, p)
    X[row, 3] = value
    with pytest.raises(sf.InputError, match=f"X has {word} at row {row}, column 3"):
        sf.fit_path(store(X), y)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": [1, np.nan, 3, 4]}, "y has NaN at row 1"),
        ({"y": np.ma.array(T_Y, mask=[0, 0, 1, 0])}, "y has NaN at row 2"),
        ({"y": T_Y[:3]}, "y has 3 values, but X has 4 rows"),
        ({"y": np.ones((4, 2))}, r"y has shape \(4, 2\)"),
        ({"y": T_Y * 1e200}, "y has values of size"),
        ({"X": T_X * 1e200}, "Column 0 of X has values of size"),
        ({"X": T_X * 1e-200}, "Column 0 of X has values of size"),
        ({"X": np.empty((0, 2)), "y": []}, "X has no rows"),
        ({"X": np.empty((4, 0))}, "X has no columns"),
        ({"X": T_Y}, "reshape"),
        ({"X": T_X * 1j}, "X must hold real numbers"),
        ({"weights": [1, -2, 1, 1]}, "weights is -2 at row 1"),
        ({"weights": [0, 0, 0, 0]}, "weights are all 0"),
        ({"offset": [0, 0, np.inf, 0]}, "offset has infinity at row 2"),
        ({"penalty_factors": [1]}, "penalty_factors has 1 values, but X has 2 columns"),
        ({"bounds": (1, 2)}, "bounds for column 0 .* must include 0"),
        ({"bounds": 0}, r"bounds must be \(lower, upper\)"),
        ({"ties": "breslow"}, "ties belongs to family='cox'"),
        ({"lambdas": [1, -1]}, "lambdas has -1 at index 1"),
        ({"lambdas": [np.nan]}, "lambdas has NaN at index 0"),
        ({"n_lambdas": 0}, "n_lambdas is 0"),
        ({"n_lambdas": 10**9}, "too long"),
        ({"min_ratio": 2}, "min_ratio is 2"),
        ({"tol": 0}, "tol is 0"),
        ({"penalty": "laso"}, "Unknown penalty 'laso'. Did you mean 'lasso'"),
        ({"penalty": "lasso", "gamma": 3}, "gamma belongs to MCP and SCAD"),
        ({"penalty": "ridge", "max_size": 1}, "max_size is 1"),
    ],
)
@pytest.mark.parametrize("door", [sf.fit, sf.fit_path])
def test_errors_name_the_argument_and_the_place(door, changes, message):
    with pytest.raises(sf.InputError, match=message):
        door(**{"X": T_X, "y": T_Y, **changes})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": "cp"}, "Unknown criterion 'cp'"),
        ({"noise_variance": -1}, "noise_variance is -1"),
        ({"seed": 0.5}, "seed is 0.5"),
        ({"criterion": "bic", "folds": 2}, "Folds belong to the criterion 'cv'"),
        ({"folds": GroupKFold(2)}, "give a fold label for each row"),
        ({"criterion": "cv", "folds": 1}, "folds is 1"),
        ({"criterion": "cv", "folds": [0, 1]}, "folds has shape"),
        ({"criterion": "cv", "folds": [0, 0, 0, 0]}, "at least two folds"),
    ],
)
def test_tuning_errors_name_the_argument(options, message):
    with pytest.raises(sf.InputError, match=message):
        sf.fit(T_X, T_Y, **options)


def _sparse_and_wide():
    rng = np.random.default_rng(0)
    return sparse.random_array((5000, 6000), density=0.001, rng=rng), rng.standard_normal(5000)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sf.fit(*simulate(50_000, 2), folds=np.arange(50_000)), "50,000 refits"),
        (lambda: sf.fit(*simulate(50_000, 2), folds=LeaveOneOut()), "50,000 refits"),
        (lambda: sf.fit(*simulate(100, 2), "lasso").stability(10**8), "fewer pairs"),
        (lambda: sf.fit_path(*simulate(5, 9000), "ridge", n_lambdas=10**5), "fewer lambdas"),
        (lambda: sf.fit_path(*_sparse_and_wide(), "none"), "no single fit"),
    ],
)
def test_work_past_a_limit_is_refused_before_it_starts(call, message):
    with pytest.raises(sf.InputError, match=message):
        call()
