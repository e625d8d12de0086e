"""scikit-learn estimators."""

from dataclasses import replace
from inspect import signature
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from surefit.additive.tables import cells_of, evaluated
from surefit.api import fit
from surefit.arrays import Floats
from surefit.checks import as_nonnegative
from surefit.design.encoding import Column, Design
from surefit.design.groups import term_groups
from surefit.design.shapes import by_position
from surefit.design.vectors import by_label
from surefit.errors import InputError
from surefit.families import for_classes
from surefit.model import Model
from surefit.options import PathOptions, ShapeOptions, TuningOptions, declared, taken, takes

_ACCEPTED = {"accept_sparse": ("csc", "csr"), "dtype": (np.float64, np.float32)}


class _Estimator(BaseEstimator):  # type: ignore[misc]
    def _keep(self, kind: type, **given: Any) -> None:
        """Store a constructor's arguments, untouched as scikit-learn requires."""
        for name, parameter in signature(kind).parameters.items():
            setattr(self, name, given.get(name, parameter.default))

    model_: Model

    def _fit(self, X: Any, y: Any, sample_weight: Any, family: Any, columns: Any) -> Model:
        """`columns` are the labels of the frame that X was, or None."""
        if isinstance(sample_weight, Real):
            sample_weight = np.full(len(y), sample_weight)
        weights = as_nonnegative("sample_weight", sample_weight, len(y))
        if not weights.any():
            raise InputError("sample_weight is all zero. Give at least one row a positive weight.")
        options = self.get_params(deep=False)
        folds, seed, keep_data = (options.pop(name) for name in ("cv", "random_state", "keep_data"))
        if str(options["criterion"]).lower() not in ("none", "cv"):
            folds = None  # a search over criteria leaves `cv` set for all of them
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        names = None if columns is None else list(map(str, columns))
        options["penalty_factors"] = by_label(
            "penalty_factors", options["penalty_factors"], 1, names
        )
        if isinstance(sides := options["bounds"], tuple | list) and len(sides) == 2:
            limits = zip(sides, (-np.inf, np.inf), strict=True)
            options["bounds"] = tuple(by_label("bounds", *limit, names) for limit in limits)
        options |= vars(by_position(taken(ShapeOptions, options), names))
        if names is not None and options["penalty_groups"] is not None:
            design = Design(tuple(map(Column, names)), np.zeros(len(names)))
            options["penalty_groups"] = term_groups(
                options["penalty_groups"], len(names), design, names
            )
        model = fit(X, y, family=family, weights=weights, folds=folds, seed=seed, **options)
        if hasattr(self, "feature_names_in_"):
            model = _named(model, self.feature_names_in_, weights @ X / weights.sum())
        self.model_ = model if keep_data else model.without_data(brief=True)
        self.penalty_, self.lambda_ = model.penalty, model.lam
        self.df_, self.risk_ = model.df, model.risk
        return model

    def _linear_predictor(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **_ACCEPTED)
        slopes = self.coef_.reshape(self.model_.coef.shape)
        eta, tables = np.asarray(X @ slopes.T + self.intercept_), self.model_.tables
        return sum(evaluated(tables, cells_of(X)), eta.T).T if tables else eta

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class SureRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Penalized least squares, with the penalty and lambda chosen by estimated risk.

    The parameters are those of `surefit.fit`, under scikit-learn's names where it has them: `cv`
    is `folds` and `random_state` is `seed`. X is numeric; encode text earlier in a pipeline.
    With `keep_data`, `model_` keeps its path and so the training data, for plots of both.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients, on the scale of X. With `terms`, the curves in `model_` add to them.
    intercept_ : float
    penalty_, lambda_, df_, risk_, noise_variance_
        Those of the chosen model.
    model_ : surefit.Model
        For `summary`, `report` and `save`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> round(SureRegressor().fit(X, y).score(X, y), 1)
    0.5
    """

    @takes(declared(ShapeOptions, PathOptions, TuningOptions, without=("folds", "seed", "measure")))
    def __init__(
        self,
        penalty: Any = "auto",
        *,
        cv: Any = None,
        random_state: Any = 0,
        keep_data: bool = False,
        **options: Any,
    ) -> None:
        self._keep(
            SureRegressor,
            penalty=penalty,
            cv=cv,
            random_state=random_state,
            keep_data=keep_data,
            **options,
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose a model. Weights are precisions: row i has variance sigma^2 / sample_weight[i]."""
        columns = getattr(X, "columns", None)
        X, y = validate_data(self, X, y, y_numeric=True, **_ACCEPTED)
        model = self._fit(X, y, sample_weight, "gaussian", columns)
        self.coef_, self.intercept_ = model.coef, model.intercept
        self.noise_variance_ = model.noise_variance
        return self

    def predict(self, X: Any) -> Floats:
        """The fitted mean for each row of X."""
        return self._linear_predictor(X)


class SureClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Penalized logistic regression: binomial for two classes, and multinomial for more.

    The parameters are those of `SureRegressor`, with `measure` in place of `noise_variance`.

    Attributes
    ----------
    classes_ : ndarray
        The labels. With two, the model is of the log odds of the second.
    coef_ : ndarray of shape (1, n_features), or (n_classes, n_features) for more than two
        The coefficients, on the scale of X.
    intercept_ : ndarray of shape (1,) or (n_classes,)
    penalty_, lambda_, df_, risk_, model_
        As in `SureRegressor`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> SureClassifier("lasso").fit(X, y > 150).predict(X[:2]).tolist()
    [True, False]
    """

    @takes(
        declared(
            ShapeOptions, PathOptions, TuningOptions, without=("folds", "seed", "noise_variance")
        )
    )
    def __init__(
        self,
        penalty: Any = "auto",
        *,
        cv: Any = None,
        random_state: Any = 0,
        keep_data: bool = False,
        **options: Any,
    ) -> None:
        self._keep(
            SureClassifier,
            penalty=penalty,
            cv=cv,
            random_state=random_state,
            keep_data=keep_data,
            **options,
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose a model."""
        columns = getattr(X, "columns", None)
        X, y = validate_data(self, X, y, **_ACCEPTED)
        check_classification_targets(y)
        classes = np.unique(y)
        model = self._fit(X, y, sample_weight, for_classes(len(classes)), columns)
        self.classes_ = classes
        self.coef_, self.intercept_ = np.atleast_2d(model.coef), np.atleast_1d(model.intercept)
        return self

    def decision_function(self, X: Any) -> Floats:
        """The log odds of the second class; for more, (n, n_classes) linear predictors."""
        return self._linear_predictor(X)

    def predict_proba(self, X: Any) -> Floats:
        """(n, n_classes), in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Any) -> Floats:
        if (eta := self.decision_function(X)).ndim > 1:
            return np.asarray(special.log_softmax(eta, axis=1))
        return np.asarray(-np.logaddexp(0, np.outer(eta, [1, -1])))

    def predict(self, X: Any) -> Any:
        """The likeliest class."""
        eta = self.decision_function(X)
        return self.classes_[eta.argmax(axis=1) if eta.ndim > 1 else (eta > 0).astype(np.intp)]


def _named(model: Model, names: Any, means: Floats) -> Model:
    """The model as if it had been fitted on the frame, whose names scikit-learn took off."""
    encoding = Design(tuple(map(Column, names)), np.ravel(means))
    source = replace(model.source, encoding=encoding)
    path = model.path and replace(model.path, source=source)
    return replace(model, names=encoding.names, source=source, path=path)
