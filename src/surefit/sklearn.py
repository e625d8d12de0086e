"""scikit-learn estimators."""

from contextlib import suppress
from dataclasses import replace
from inspect import signature
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from surefit.additive.tables import cells_of, evaluated
from surefit.api import fit
from surefit.arrays import Floats
from surefit.checks import as_nonnegative, as_vector
from surefit.design.encoding import Column, Design
from surefit.design.groups import term_groups
from surefit.design.matching import new_offset
from surefit.design.shapes import by_position
from surefit.design.vectors import by_label
from surefit.errors import InputError, needing
from surefit.families import GLM, Log, as_family, for_classes
from surefit.model import Model
from surefit.options import PathOptions, ShapeOptions, TuningOptions, declared, taken, takes

with needing("sklearn", "surefit.sklearn"):
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.metrics import r2_score
    from sklearn.utils import check_random_state
    from sklearn.utils.class_weight import compute_sample_weight
    from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data

_ACCEPTED = {"accept_sparse": ("csc", "csr"), "dtype": (np.float64, np.float32)}


def _weights(sample_weight: Any, n: int) -> Floats:
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n, sample_weight)
    weights = as_nonnegative("sample_weight", sample_weight, n)
    if not weights.any():
        raise InputError("sample_weight is all zero. Give at least one row a positive weight.")
    return weights


class _Estimator(BaseEstimator):  # type: ignore[misc]
    # As for GroupKFold, there is no other use for them, so they need not be requested.
    __metadata_request__fit: ClassVar = {"groups": True}

    def _keep(self, kind: type, **given: Any) -> None:
        """Store a constructor's arguments, untouched as scikit-learn requires."""
        for name, parameter in signature(kind).parameters.items():
            setattr(self, name, given.get(name, parameter.default))

    model_: Model

    def get_metadata_routing(self) -> Any:
        """Metadata goes to `fit` itself, and to the splitter in `cv`."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        if not hasattr(self.cv, "get_n_splits"):
            return router
        mapping = MethodMapping().add(caller="fit", callee="split")
        return router.add(splitter=self.cv, method_mapping=mapping)

    def _folds(self, X: Any, y: Any, groups: Any, metadata: dict[str, Any]) -> Any:
        metadata = metadata if groups is None else metadata | {"groups": groups}
        routed = process_routing(self, "fit", **metadata)
        if str(self.criterion).lower() not in ("none", "cv"):
            return None  # a search over criteria leaves `cv` set for all of them
        asked = routed["splitter"]["split"] if hasattr(self.cv, "get_n_splits") else {}
        return list(self.cv.split(X, y, **asked)) if asked else self.cv

    def _fit(
        self, X: Any, y: Any, columns: Any, groups: Any, metadata: dict[str, Any], **data: Any
    ) -> Model:
        """`columns` are the labels of the frame that X was, or None. `data` is for `fit`."""
        options = self.get_params(deep=False)
        seed, keep_data = options.pop("random_state"), options.pop("keep_data")
        options = {name: one for name, one in options.items() if name not in ("cv", "class_weight")}
        options |= data | {"folds": self._folds(X, y, groups, metadata), "clusters": groups}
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
        model = fit(X, y, seed=seed, **options)
        if hasattr(self, "feature_names_in_"):
            model = _named(
                model, self.feature_names_in_, data["weights"] @ X / data["weights"].sum()
            )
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
    """Penalized regression, with the penalty and lambda chosen by estimated risk.

    The parameters are those of `surefit.fit`, under scikit-learn's names where it has them: `cv`
    is `folds` and `random_state` is `seed`. X is numeric; encode text earlier in a pipeline.
    With `keep_data`, `model_` keeps its path and so the training data, for plots of both.
    `family` is "gaussian", "huber", "poisson", "negative_binomial", "gamma", "tweedie" or a `GLM`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,), or (n_targets, n_features) for several responses
        The coefficients, on the scale of X. With `terms`, the curves in `model_` add to them.
    intercept_ : float, or ndarray of shape (n_targets,)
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

    __metadata_request__predict: ClassVar = {"offset": True, "exposure": True}
    __metadata_request__score: ClassVar = {"offset": True, "exposure": True}
    __metadata_request__fit: ClassVar = {"groups": True, "offset": True, "exposure": True}

    @takes(declared(ShapeOptions, PathOptions, TuningOptions, without=("folds", "seed", "measure")))
    def __init__(
        self,
        penalty: Any = "auto",
        *,
        family: Any = "gaussian",
        cv: Any = None,
        random_state: Any = 0,
        keep_data: bool = False,
        **options: Any,
    ) -> None:
        self._keep(
            SureRegressor,
            penalty=penalty,
            family=family,
            cv=cv,
            random_state=random_state,
            keep_data=keep_data,
            **options,
        )

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, offset: Any = None,
        exposure: Any = None, **metadata: Any,
    ) -> Self:  # fmt: skip
        """Choose a model.

        Parameters
        ----------
        X : array, sparse matrix or data frame of numbers
        y : array of shape (n,), or (n, n_targets) for the Gaussian family
        sample_weight : array, optional
            Precisions: row i has variance sigma^2 / sample_weight[i].
        groups : array, optional
            Labels of rows that belong together. They are `clusters` for `surefit.fit`, and go to a
            splitter that asks for them, such as `GroupKFold`.
        offset, exposure : array, optional
            As in `surefit.fit`. `predict` and `score` then need them too.
        **metadata
            Anything else that the splitter in `cv` requests.
        """
        columns, family = getattr(X, "columns", None), as_family(self.family)
        if family.predictions:
            raise InputError(
                f"SureRegressor predicts numbers, so it cannot take the {family.name} family. Use "
                "SureClassifier for classes, and surefit.fit for survival times."
            )
        X, y = validate_data(
            self, X, y, y_numeric=True, multi_output=family.is_quadratic, **_ACCEPTED
        )
        model = self._fit(
            X, y[:, 0] if y.shape[1:] == (1,) else y, columns, groups, metadata, family=family,
            weights=_weights(sample_weight, len(y)), offset=offset, exposure=exposure,
        )  # fmt: skip
        self.coef_, self.intercept_ = model.coef, model.intercept
        self.noise_variance_ = model.noise_variance
        return self

    def _shift(self, rows: int, offset: Any, exposure: Any) -> Any:
        source, has_offset = self.model_.source, self.model_.has_offset
        return new_offset(source, has_offset, None, rows, offset=offset, exposure=exposure)

    def predict(self, X: Any, *, offset: Any = None, exposure: Any = None) -> Floats:
        """The fitted mean for each row of X."""
        eta = self._linear_predictor(X)
        return self.model_.mean_at((eta.T + self._shift(len(eta), offset, exposure)).T)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, exposure: Any = None
    ) -> float:
        """R squared. With a log link it is the share of deviance explained, as in
        `PoissonRegressor`, beside one rate for all rows."""
        predicted = self.predict(X, offset=offset, exposure=exposure)
        family, n = self.model_.distribution, len(predicted)
        if not (isinstance(family, GLM) and isinstance(family.link, Log)):
            return float(r2_score(y, predicted, sample_weight=sample_weight))
        y, sizes = as_vector("y", y, n), np.exp(self._shift(n, offset, exposure))
        weights, kept = _weights(sample_weight, n), sizes > 0
        own, null = (
            weights[kept] @ family.unit_deviance(y[kept], np.log(mean[kept]))
            for mean in (predicted, sizes * (weights @ y) / (weights @ sizes))
        )
        return float(1 - own / null)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        with suppress(InputError):  # `fit` will say so
            family = as_family(self.family)
            tags.target_tags.multi_output = family.is_quadratic
            tags.target_tags.positive_only = isinstance(family.link, Log)
        return tags


class SureClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Penalized logistic regression: binomial for two classes, and multinomial for more.

    The parameters are those of `SureRegressor`, with `measure` in place of `noise_variance`.
    `class_weight` multiplies the weight of each row, as in `LogisticRegression`: it is a dict by
    label, or "balanced" to give every class the same total. Probabilities are then those of a
    population with the classes in those proportions.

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
        class_weight: Any = None,
        cv: Any = None,
        random_state: Any = 0,
        keep_data: bool = False,
        **options: Any,
    ) -> None:
        self._keep(
            SureClassifier,
            penalty=penalty,
            class_weight=class_weight,
            cv=cv,
            random_state=random_state,
            keep_data=keep_data,
            **options,
        )

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, **metadata: Any
    ) -> Self:
        """Choose a model. The arguments are those of `SureRegressor.fit`."""
        columns = getattr(X, "columns", None)
        X, y = validate_data(self, X, y, **_ACCEPTED)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        weights = _weights(sample_weight, len(y))
        if self.class_weight == "balanced":
            totals = np.bincount(codes, weights)[codes]
            weights = weights * weights.sum() / len(classes) / np.where(totals, totals, 1)
        else:
            weights = weights * compute_sample_weight(self.class_weight, y)
        family = for_classes(len(classes))
        model = self._fit(X, y, columns, groups, metadata, family=family, weights=weights)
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
