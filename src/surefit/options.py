"""Every option, declared once. Signatures, docstrings and the command's flags are made from these.

Nothing heavy is imported here, so that `surefit --help` is instant.
"""

import inspect
import textwrap
from collections.abc import Callable, Collection, Iterator
from dataclasses import Field, dataclass, field, fields
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
Group = TypeVar("Group")


class Flag(NamedTuple):
    """How the command takes an option: as a `kind`, shown as `metavar`."""

    metavar: str
    kind: type = str  # `list` for values that are repeated or separated by commas
    names: tuple[str, ...] = ()  # if not the option's own, with dashes


NAME, COLUMN, COLUMNS = Flag("NAME"), Flag("COLUMN"), Flag("COLUMNS", list)
NUMBER, NUMBERS, COUNT = Flag("NUMBER", float), Flag("NUMBERS", list), Flag("N", int)


def option(default: Any, flag: Flag | None, kinds: str, brief: str, more: str = "") -> Any:
    """`brief` is for both the command and Python; `kinds` and `more` only for Python."""
    about = {"flag": flag, "kinds": kinds, "brief": brief, "more": more}
    return field(default=default, metadata=about)


@dataclass(frozen=True, eq=False)
class DataOptions:
    """What the data mean."""

    family: Any = option(
        None, NAME, "str or Family",
        "gaussian, huber, binomial, multinomial, poisson, negative_binomial, gamma, tweedie, cox.",
        "By default a y of two labels, Booleans or 0 and 1 is binomial, more labels are "
        "multinomial, the names of two columns are Cox, and anything else is Gaussian, which may "
        "have several columns.",
    )  # fmt: skip
    positive_class: Any = option(
        None, Flag("LABEL"), "label", "The class that is modelled; for Cox, the event's label.",
        "By default the later of the two, in their declared or sorted order.",
    )  # fmt: skip
    ties: str = option("efron", NAME, "str", "For Cox: efron or breslow.")
    strata: Any = option(
        None, COLUMN, "str or array", "For Cox: labels of groups that each have their own baseline."
    )
    weights: Any = option(
        None, COLUMN, "str or array", "The precision of each row.",
        "The variance of y[i] is the noise variance over weights[i].",
    )  # fmt: skip
    offset: Any = option(None, COLUMN, "str or array", "A known part of the linear predictor.")
    exposure: Any = option(
        None, COLUMN, "str or array", "The time or size that each count was observed over.",
        "Its logarithm is an offset. It implies the Poisson family, and `predict` needs it too.",
    )  # fmt: skip
    counts: Any = option(
        None, COLUMN, "str or array", "How many observations each row stands for.",
        "The fit, its tuning and its inference are those of the repeated rows.",
    )  # fmt: skip
    trials: Any = option(
        None, COLUMN, "str or array", "The trials, of which the response counts the successes.",
        "It implies the binomial family.",
    )  # fmt: skip
    clusters: Any = option(
        None, COLUMN, "str or array", "Labels of rows that belong together, such as one patient's."
    )
    ordered_by: Any = option(
        None, COLUMN, "str or array", "Each row's place in time, as a number or a date."
    )
    missing: str | None = option(
        None, Flag("HOW"), "str", "Missing predictors: indicate (default), impute, drop or error.",
        '"indicate" fills in the mean and adds an indicator, and takes a blank category as a '
        'level. For an array the default is "error".',
    )  # fmt: skip
    drop: Any = option(None, COLUMNS, "str or list", "Columns to leave out.")
    categorical: Any = option(None, COLUMNS, "str or list", "Columns to take as categories.")
    reference: Any = option(
        None, Flag("COLUMN=LEVEL", list), "dict", "The baseline level of a categorical column."
    )
    date_order: str | None = option(
        None, Flag("ORDER"), "str", "dmy or mdy, where dates such as 01/02/2024 leave it in doubt."
    )


@dataclass(frozen=True, eq=False)
class PathOptions:
    """The objective, and the lambdas at which to minimize it."""

    gamma: Any = option(
        None, NUMBERS, "float or list", "For MCP or SCAD; several values are compared.",
        "With no penalty named, it means MCP.",
    )  # fmt: skip
    lambdas: Any = option(
        None, Flag("NUMBERS", list, ("--lambdas", "--lambda")), "float or array",
        "Your own grid, in any order.",
        "The default grid is evenly spaced in logarithm, from the smallest lambda that gives the "
        "null model.",
    )  # fmt: skip
    n_lambdas: int = option(100, COUNT, "int", "The length of the default grid.")
    min_ratio: float | None = option(
        None, NUMBER, "float", "The default grid's last lambda over its first.",
        "0.001 if there are more rows than columns, and otherwise 0.05.",
    )  # fmt: skip
    penalty_factors: Any = option(
        None, Flag("NAME=X", list), "array or dict",
        "Multiply lambda for each predictor; 0 leaves it unpenalized, and inf leaves it out.",
    )  # fmt: skip
    penalty_groups: Any = option(
        None, Flag("NAME=GROUP", list), "array, dict or str",
        "Predictors to select together; 'columns' takes each categorical column whole.",
        "A label for each predictor, or a dict from each group to its predictors.",
    )  # fmt: skip
    lasso_share: float = option(
        0.0, NUMBER, "float", "The share of the groups' penalty that is a lasso within them.",
        "Above 0 it gives the sparse group lasso.",
    )  # fmt: skip
    bounds: Any = option(
        None, None, "tuple", "(lower, upper) limits on the coefficients, which must include 0.",
        "Each is None, a number, one number for each predictor, or a dict by name.",
    )  # fmt: skip
    standardize: bool = option(
        True, Flag("", bool), "bool", "Penalize on the scale where each column has unit variance."
    )
    fit_intercept: bool = option(
        True, Flag("", bool, ("--intercept/--no-intercept",)), "bool", "Fit a free intercept."
    )
    max_size: int | None = option(None, COUNT, "int", "Select at most so many predictors.")
    tol: float = option(
        1e-6, NUMBER, "float", "The tolerance on the certificate.",
        "No gradient may be further than tol * lambda from the penalty's subdifferential.",
    )  # fmt: skip


@dataclass(frozen=True, eq=False)
class ShapeOptions:
    """How the predictors may act."""

    terms: str = option(
        "linear", NAME, "str", "linear, curves or interactions.",
        '"curves" finds the shape of each numeric column, and "interactions" adds pairs of '
        "columns. Each falls back on the simpler model where that predicts as well.",
    )  # fmt: skip
    monotone: Any = option(
        None, Flag("COLUMN=WAY", list), "dict", "Hold a column's effect increasing or decreasing."
    )
    linear: Any = option(
        None, COLUMNS, "str or list", "Columns to keep straight, and out of pairs."
    )


@dataclass(frozen=True, eq=False)
class TuningOptions:
    """How to choose a model."""

    criterion: Any = option(
        None, NAME, "str or Criterion", "sure, cv, loo, gcv, aic, bic or ebic.",
        "By default SURE where its assumptions hold, and otherwise cross-validation.",
    )  # fmt: skip
    measure: str = option(
        "deviance", NAME, "str", "What cv scores: deviance, auc, error or concordance."
    )
    noise_variance: float | None = option(
        None, NUMBER, "float", "The variance of the noise in a row of weight 1, if you know it."
    )
    folds: Any = option(
        None, Flag("K|COLUMN"), "int, str, array or splitter",
        "A count (10), or a fold label for each row. It implies cv.",
    )  # fmt: skip
    one_se: bool = option(
        False, Flag("", bool, ("--one-se",)), "bool",
        "Take the largest lambda within one standard error of the best.",
    )  # fmt: skip
    seed: int = option(0, COUNT, "int", "Of the draws and folds. One seed gives one result.")

    def __post_init__(self) -> None:
        if isinstance(self.folds, Iterator):  # they are read again, for the model's performance
            object.__setattr__(self, "folds", list(self.folds))


def declared(*groups: type, without: Collection[str] = ()) -> list[Field[Any]]:
    return [one for group in groups for one in fields(group) if one.name not in without]


def taken(group: type[Group], given: dict[str, Any]) -> Group:
    """The group's options among those given."""
    return group(**{one.name: given[one.name] for one in declared(group) if one.name in given})


def signed(function: Function, extra: list[inspect.Parameter]) -> Function:
    """Give `function` a signature with `extra` in the place of its ** parameter."""
    signature = inspect.signature(function)
    own = [one for one in signature.parameters.values() if one.kind != one.VAR_KEYWORD]
    function.__signature__ = signature.replace(parameters=[*own, *extra])  # type: ignore[attr-defined]
    return function


def takes(options: list[Field[Any]]) -> Callable[[Function], Function]:
    """For a function of **options: accept just these, and show them in its signature and in its
    docstring, where that has {options}."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            for name in keywords.keys() - names:
                raise TypeError(
                    f"{function.__qualname__}() got an unexpected keyword argument {name!r}"
                )
            return function(*arguments, **keywords)

        kind = inspect.Parameter.KEYWORD_ONLY
        signed(checked, [inspect.Parameter(one.name, kind, default=one.default) for one in options])
        names = set(inspect.signature(checked).parameters)
        entries = "\n".join(map(_entry, options))
        checked.__doc__ = (inspect.getdoc(function) or "").replace("{options}", entries)
        return cast(Function, checked)

    return decorate


def _entry(one: Field[Any]) -> str:
    about, default = one.metadata, "optional" if one.default is None else f"default {one.default!r}"
    text = textwrap.indent(textwrap.fill(f"{about['brief']} {about['more']}", 84), "    ")
    return f"{one.name} : {about['kinds']}, {default}\n{text}"
