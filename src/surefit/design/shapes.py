"""What shapes the user allows, checked against the columns."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from surefit.additive.stages import Request
from surefit.design.dataset import Dataset
from surefit.design.encoding import starts_of
from surefit.design.table import default_names
from surefit.errors import InputError, unknown
from surefit.objective.moments import SampleMoments
from surefit.objective.rows import as_table
from surefit.options import PathOptions, ShapeOptions

TERMS = "linear", "curves", "interactions"
DIRECTIONS: dict[Any, int] = {"increasing": 1, "decreasing": -1, 1: 1, -1: -1}
# These speak of single coefficients, which curves do not have.
LINEAR_ONLY = "bounds", "penalty_factors", "max_size", "fit_intercept"


def is_linear(asked: ShapeOptions, path: PathOptions) -> bool:
    """Whether no curves are asked for. If they are, the other options must allow them."""
    if not isinstance(asked.terms, str) or asked.terms not in TERMS:
        raise unknown("choice for terms", asked.terms, TERMS)
    for name in LINEAR_ONLY if asked.terms != "linear" else ():
        value, default = getattr(path, name, None), getattr(PathOptions, name, None)
        if (value is not None) if default is None else (value != default):
            raise InputError(
                f"{name} is for a linear model, and terms is {asked.terms!r}. Leave one of them "
                "out. To restrict a column's shape, use monotone or linear."
            )
    return asked.terms == "linear"


def _width(dataset: Dataset) -> int:
    X = dataset.X
    return X.p if isinstance(X, SampleMoments) else int(as_table(X).shape[1])


def _number(dataset: Dataset, what: str, label: Any) -> int:
    """The place among the encoded columns of a column of numbers, from its name or position."""
    design = dataset.source.encoding
    names = [one.name for one in design.columns] if design else [*default_names(_width(dataset))]
    offered = dataset.predictors or names
    is_position = isinstance(label, Integral) and str(label) not in offered
    name = offered[label] if is_position and 0 <= int(label) < len(offered) else str(label)
    if name not in names:
        raise unknown(f"predictor in {what}", name, names)
    if design is None:
        return names.index(name)
    if (column := design.columns[names.index(name)]).levels or column.date_terms:
        raise InputError(
            f"{what} names {name!r}, which holds categories or dates. It is for columns of numbers."
        )
    return int(starts_of(design.columns)[names.index(name)])


def _labels(asked: ShapeOptions) -> tuple[Mapping[Any, Any], list[Any]]:
    monotone, linear = asked.monotone, asked.linear
    if not isinstance(monotone, Mapping | None):
        raise InputError(f"monotone is {monotone!r}. Give a dict, such as {{'age': 'increasing'}}.")
    is_many = np.iterable(linear) and not isinstance(linear, str)
    return monotone or {}, [] if linear is None else list(linear) if is_many else [linear]


def by_position(asked: ShapeOptions, names: list[str] | None) -> ShapeOptions:
    """For an array that was a frame with those names."""
    (monotone, linear), places = _labels(asked), {name: j for j, name in enumerate(names or ())}
    for label in (*monotone, *linear):
        if names and isinstance(label, str) and label not in places:
            raise unknown("predictor", label, names)
    monotone = {places.get(label, label): way for label, way in monotone.items()}
    return ShapeOptions(asked.terms, monotone, [places.get(label, label) for label in linear])


def request_of(dataset: Dataset, asked: ShapeOptions) -> Request:
    (monotone, linear), signs = _labels(asked), {}
    for label, direction in monotone.items():
        if not np.isscalar(direction) or direction not in DIRECTIONS:
            raise unknown(f"direction for {label!r}", direction, ("increasing", "decreasing"))
        signs[_number(dataset, "monotone", label)] = DIRECTIONS[direction]
    straight = frozenset(_number(dataset, "linear", label) for label in linear)
    design = dataset.source.encoding
    return Request(asked.terms == "interactions", design.groups if design else (), signs, straight)


def with_signs(dataset: Dataset, path: PathOptions, request: Request) -> PathOptions:
    """A monotone column's coefficient is bounded by 0."""
    if not request.signs:
        return path
    if dataset.family.n_outputs > 1 or path.penalty_groups is not None:
        raise InputError(
            "monotone is for one response or two classes, without penalty_groups. Leave it out."
        )
    if path.bounds is not None:
        raise InputError("monotone sets bounds of its own. Give either monotone or bounds.")
    design = dataset.source.encoding
    if design is not None:
        sides: Any = [
            {design.names[j]: 0 for j, s in request.signs.items() if s == side} for side in (1, -1)
        ]
    else:
        signs = np.array([request.signs.get(j, 0) for j in range(_width(dataset))])
        sides = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
    return replace(path, bounds=tuple(sides))
