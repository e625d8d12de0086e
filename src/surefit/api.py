"""`fit` and `fit_path`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from surefit.design.dataset import Dataset, Source, prepare
from surefit.design.groups import term_groups
from surefit.design.outcome import described
from surefit.design.roles import checked
from surefit.design.shapes import is_linear, request_of, with_signs
from surefit.design.table import counted
from surefit.errors import InputError, short_of_memory
from surefit.families import Outcome, with_ties
from surefit.large.datasets import dataset_of, is_rowless
from surefit.large.likelihood import whole_objective
from surefit.large.plan import Plan
from surefit.large.sample import Sample
from surefit.large.shapes import refitted
from surefit.model import Model, Path
from surefit.objective.base import Objective
from surefit.objective.copies import without_copies
from surefit.objective.moments import SampleMoments
from surefit.objective.rows import Options, as_options, as_rows, with_groups
from surefit.objective.standardize import from_moments, reweighted, standardize
from surefit.options import (
    DataOptions,
    PathOptions,
    ShapeOptions,
    TuningOptions,
    declared,
    taken,
    takes,
)
from surefit.penalties import MCP, Concave, Penalty, as_penalty
from surefit.results.cautions import with_cautions
from surefit.results.fit import Fit, chosen
from surefit.results.hints import set_aside, with_hints
from surefit.results.shapes import with_shapes
from surefit.selection.choice import choose
from surefit.selection.nuisance import with_nuisance
from surefit.selection.tuning import as_tuning
from surefit.solvers.grid import as_grid_request
from surefit.solvers.procedure import Procedure
from surefit.solvers.two_stage import procedure_for
from surefit.threads import serial_blas

LESS_MEMORY = (
    "Store X as float32 or as a sparse matrix, set `max_size`, use fewer `folds`, or give fewer "
    "columns. For many rows, give a Dask collection, which is read in parts."
)


def _dataset(
    X: Any, y: Any, data: DataOptions, path: PathOptions, folds: Any = None, seed: int = 0,
    criterion: str | None = None, has_shapes: bool = False,
) -> Dataset:  # fmt: skip
    """The data as numbers."""
    as_options(1, None, None, tol=path.tol, max_size=path.max_size)  # before a pass over large data
    if is_rowless(X):
        return dataset_of(
            X, Plan(y, checked(data), folds, seed, has_shapes), path.fit_intercept, criterion
        )
    return prepare(X, y, checked(data), path.fit_intercept, folds)


def _of_formula(
    formula: str, X: Any, y: Any, data: DataOptions, path: PathOptions, folds: Any,
    allowed: ShapeOptions,
) -> tuple[Dataset, PathOptions]:  # fmt: skip
    """Each term is a group, unless another option speaks of single columns."""
    from surefit.design.parsing import parse

    parsed = parse(formula, None if is_rowless(X) else X, y, checked(data), folds)
    path = replace(path, fit_intercept=path.fit_intercept and parsed.has_intercept)
    dataset = parsed.described(_dataset(parsed.table, parsed.y, parsed.data, path, folds))
    is_free = all(one is None for one in (path.penalty_groups, path.bounds))
    if is_linear(allowed, path) and is_free and not allowed.monotone:
        path = replace(path, penalty_groups=parsed.groups_among(dataset.predictors))
    return dataset, path


def _objective(
    dataset: Dataset,
    data: DataOptions,
    path: PathOptions,
    procedures: list[Procedure] | None,
    has_shapes: bool = False,
) -> tuple[Objective, Source]:
    family = with_ties(dataset.family, data.ties)
    is_moments = isinstance(dataset.X, SampleMoments)
    outcome = Outcome(None) if is_moments else family.read(dataset.y, dataset.strata)
    family, source = family if is_moments else family.sized(outcome), described(dataset, outcome)
    factors = dataset.by_term("penalty_factors", path.penalty_factors, 1.0)
    given = factors, dataset.bounds(path.bounds), path.standardize, path.fit_intercept

    def options_for(p: int) -> tuple[Options, Source]:
        names = term_groups(path.penalty_groups, p, source.encoding, dataset.predictors)
        options = as_options(p, *given, path.tol, path.max_size)
        options = with_groups(options, names, path.lasso_share, family.n_outputs)
        return options, replace(source, groups=names, lasso_share=options.lasso_share)

    if isinstance(dataset.X, SampleMoments):
        options, source = options_for(dataset.X.p)
        return from_moments(dataset.X, options), source
    vectors = dataset.weights, dataset.offset, dataset.counts, dataset.clusters, dataset.order
    rows = as_rows(dataset.X, outcome.y, *vectors)
    options, source = options_for(rows.matrix.shape[1])
    is_unpenalized = procedures is not None and all(one.penalty.is_zero for one in procedures)
    may_set_aside = procedures is None and not (has_shapes or isinstance(dataset, Sample))
    objective = with_nuisance(
        standardize(rows, options, family, outcome), is_unpenalized, may_set_aside
    )
    source = replace(source, notes=(*source.notes, *set_aside(rows, objective, dataset.place)))
    if isinstance(dataset, Sample):
        return whole_objective(dataset, objective), source
    if (weights := without_copies(objective)) is None:
        return objective, source
    merged = reweighted(objective, weights, rows.counts)
    copies = counted(objective.n - merged.n, "row")
    note = f"Merged {copies} into others that are exactly the same, as weight."
    return merged, replace(source, notes=(*source.notes, note))


def _procedures(penalty: Any, gamma: Any) -> list[Procedure] | None:
    """What to compare, or None for the default candidates."""
    is_auto = isinstance(penalty, str) and penalty.lower() == "auto"
    if is_auto and gamma is None:
        return None
    given = [MCP()] if is_auto else penalty if isinstance(penalty, list | tuple) else [penalty]
    procedures = [
        one if isinstance(one, Procedure) else procedure_for(as_penalty(one)) for one in given
    ]
    gammas = np.ravel(gamma).tolist()
    if not procedures or not gammas:
        raise InputError("penalty or gamma is an empty list. Give at least one value.")
    if gamma is None:
        return procedures
    if not any(isinstance(one.penalty, Concave) for one in procedures):
        raise InputError(
            f"gamma belongs to MCP and SCAD, not to {procedures[0].penalty}. Leave it out."
        )
    varied = [
        replace(one, penalty=replace(one.penalty, gamma=value))
        if isinstance(one.penalty, Concave)
        else one
        for one in procedures
        for value in gammas
    ]
    return list(dict.fromkeys(varied))


@takes(declared(DataOptions, PathOptions))
@serial_blas()
@short_of_memory("this path", LESS_MEMORY)
def fit_path(X: Any, y: Any = None, penalty: Penalty | str = "lasso", **options: Any) -> Path:
    """Fit one penalty at every lambda of a grid.

    It minimizes RSS / 2n, or for another family -loglik / n, plus the sum over j of
    penalty(b_j; lambda * factor_j).

    Parameters
    ----------
    X : array, sparse matrix, data frame, Dask collection or Moments
        n rows by p columns. It is never changed.
    y : array or str
        The n responses, or with a frame their column. For Cox, a time and an event, or a start,
        a stop and an event.
    penalty : str or Penalty, default "lasso"
        "lasso", "ridge", "elasticnet", "mcp", "scad", "relaxed", "adaptive" or "none".
    {options}

    Returns
    -------
    Path
        The solutions, each with its certificate.

    Examples
    --------
    >>> import surefit as sf
    >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [12.5, 13.5, 5.5, 8.5]
    >>> sf.fit_path(X, y, "lasso", lambdas=[2, 0.5]).coef.round(6).tolist()
    [[1.0, 0.0], [2.5, -0.5]]
    """
    data, path = taken(DataOptions, options), taken(PathOptions, options)
    procedures = _procedures(penalty, path.gamma)
    if procedures is None or len(procedures) > 1:
        raise InputError("A path has one penalty and one gamma. To compare several, use `fit`.")
    request, (procedure,) = (
        as_grid_request(path.lambdas, path.n_lambdas, path.min_ratio),
        procedures,
    )
    objective, source = _objective(_dataset(X, y, data, path), data, path, procedures)
    solution = procedure.solve(objective, procedure.grid(objective, request))
    return Path(procedure, objective, solution, source)


@takes(declared(DataOptions, ShapeOptions, PathOptions, TuningOptions))
@serial_blas()
@short_of_memory("this fit", LESS_MEMORY)
def fit(
    X: Any,
    y: Any = None,
    penalty: Penalty | str | Sequence[Penalty | str] = "auto",
    *,
    formula: str | None = None,
    **options: Any,
) -> Model:
    """Fit paths, and return the model of lowest estimated risk.

    A default grid is followed until the score has clearly turned up, which may be before or after
    its usual end.

    Parameters
    ----------
    X, y
        As in `fit_path`.
    penalty : str, Penalty or list, default "auto"
        One penalty, several to compare, or "auto" for a standard list from ridge to MCP.
    formula : str, optional
        In place of y, for a data frame: such as "log(price) ~ bs(age, df=4) + rooms * city".
    {options}

    Returns
    -------
    Model
        The chosen model, with its path and the comparison of the penalties.

    Examples
    --------
    >>> import numpy as np
    >>> import surefit as sf
    >>> X = np.random.default_rng(0).normal(size=(200, 5))
    >>> sf.fit(X, 3 * X[:, 1] + 1).coef.round(3).tolist()
    [0.0, 3.0, 0.0, 0.0, 0.0]
    """
    data, path = taken(DataOptions, options), taken(PathOptions, options)
    procedures, asked = _procedures(penalty, path.gamma), taken(TuningOptions, options)
    request, tuning = (
        as_grid_request(path.lambdas, path.n_lambdas, path.min_ratio),
        as_tuning(asked),
    )
    has_shapes = not is_linear(allowed := taken(ShapeOptions, options), path)
    if formula is None:
        dataset = _dataset(
            X, y, data, path, asked.folds, tuning.seed, tuning.criterion.name, has_shapes
        )
    else:
        dataset, path = _of_formula(formula, X, y, data, path, asked.folds, allowed)
    shapes = request_of(dataset, allowed)
    path = with_signs(dataset, path, shapes)

    def fitted_to(dataset: Dataset, has_shapes: bool) -> Fit:
        own = tuning if dataset.folds is None else replace(tuning, folds=dataset.folds)
        objective, source = _objective(dataset, data, path, procedures, has_shapes)
        choice = choose(objective, procedures, request, own)
        fitted = chosen(
            Path(choice.procedure, choice.objective, choice.solution, source), choice, own
        )
        fitted = with_cautions(fitted, objective, dataset.place)
        fitted = with_shapes(fitted, choice, shapes) if has_shapes else fitted
        return with_hints(fitted, objective, dataset.place)

    if not (has_shapes and isinstance(dataset, Sample)):
        return Model.of(fitted_to(dataset, has_shapes))
    if (found := fitted_to(dataset.alone, True)).is_linear:
        return Model.of(replace(fitted_to(dataset, False), shapes=found.shapes))
    return Model.of(refitted(found, dataset, shapes))
