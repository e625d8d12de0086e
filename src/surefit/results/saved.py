"""The saved format: versioned JSON, described in docs/saved-format.md."""

import json
import os
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, to_jsonable_python

from surefit.arrays import Floats
from surefit.design.dates import all_terms
from surefit.design.encoding import Column
from surefit.design.stamps import CLOCK, DATE_ORDERS, YEAR_FIRST
from surefit.errors import InputError
from surefit.families import FAMILIES
from surefit.io.writing import write_text
from surefit.results.figures import Figures
from surefit.results.fit import Fit
from surefit.results.terms import derived_terms

FORMAT, VERSION = "surefit-model", 2
UNSAVED: Any = {"path": True, "assessment": True, "curve": {"fold_scores"}}


@cache
def _adapter() -> TypeAdapter[Fit]:
    return TypeAdapter(Fit)


def as_json(value: Any) -> Any:
    """Plain JSON values, with null for a number that is not finite."""
    return to_jsonable_python(
        value, inf_nan_mode="null",
        fallback=lambda one: one.tolist() if isinstance(one, np.ndarray | np.generic) else str(one),
    )  # fmt: skip


def save(fit: Fit, file: str | os.PathLike[str]) -> None:
    try:
        saved = _adapter().dump_python(fit.without_data(), exclude=UNSAVED)
    except PydanticSerializationError as error:
        raise error.__cause__ or error from None
    family = saved.pop("distribution")
    saved |= saved.pop("kept")
    record = {
        "format": FORMAT,
        "version": VERSION,
        "family": family["name"],
        **family["parameters"],
    }
    record |= as_json(saved)
    lines = (f" {json.dumps(name)}: {json.dumps(value)}" for name, value in record.items())
    write_text(file, "{\n" + ",\n".join(lines) + "\n}\n")


def _nested(record: dict[str, Any]) -> dict[str, Any]:
    """The family's name and parameters, and the figures, are keys of the file itself."""
    kind = FAMILIES.get(str(record.get("family")))
    parameters = {one.name: record.get(one.name) for one in fields(kind)} if kind else {}
    return record | {
        "distribution": {"name": record.get("family"), "parameters": parameters},
        "kept": {one.name: record[one.name] for one in fields(Figures) if one.name in record},
    }


def _lengths(value: object) -> set[int]:
    """Of the arrays among a dataclass's fields."""
    return {len(one) for one in vars(value).values() if isinstance(one, np.ndarray)}


def _is_rising(*lists: Floats) -> bool:
    return all(len(one) and np.isfinite(one).all() and (np.diff(one) >= 0).all() for one in lists)


def _figure_faults(fit: Fit) -> dict[str, Any]:
    found, evidence = fit.kept.performance, fit.kept.evidence
    spreads = [one for one in (fit.kept.spread, *fit.kept.spreads) if one]
    terms = [term for one in spreads for term in one.terms]
    positions = [*fit.forced, *fit.kept.drifts, *(evidence.columns if evidence else ())]
    positions += fit.extent.terms if fit.extent else ()
    positions += [one.column for one in terms if one.column is not None]
    return {
        "a position is not that of a term": not all(0 <= j < len(fit.names) for j in positions),
        "the lists of the evidence differ in length": evidence
        and _lengths(evidence) != {len(evidence.columns)},
        "the performance does not suit the family": found
        and not {*found} == {*found.null} <= {one.name for one in fit.distribution.figures},
        "the spread's lists must rise, and pair up": not all(
            _is_rising(spread.knots, spread.scales, spread.levels, spread.quantiles)
            and (len(spread.knots), len(spread.levels))
            == (len(spread.scales), len(spread.quantiles))
            and np.diff(spread.knots).all()
            for spread in spreads
        ),
        "there is a spread for each response": len(spreads)
        not in (0, len(fit.source.responses) or 1),
    }


def _shape_faults(fit: Fit) -> dict[str, Any]:
    design, p = fit.source.encoding, len(fit.names)
    groups, means = design.groups if design else (), np.zeros(p) if fit.means is None else fit.means
    return {
        "means must have a number for each term": means.shape != (p,)
        or not np.isfinite(means).all(),
        "an axis is not a number or a category of the model": not all(
            0 <= axis.columns[0] < p if axis.knots else axis.columns in groups
            for table in fit.tables
            for axis in table.axes
        ),
        "a table's values must be finite": not all(
            np.isfinite([*table.values.ravel(), table.size]).all() for table in fit.tables
        ),
        "a table must have values for each class or response": any(
            table.values.shape[:-1] != fit.coef.shape[:-1] for table in fit.tables
        ),
        "term_sizes must have a number for each term of several columns": {*fit.term_sizes}
        != {*derived_terms(fit.source)}
        or not np.isfinite([*fit.term_sizes.values()]).all(),
        "a model with tables has shapes": fit.tables and fit.is_linear,
    }


def _is_sound(column: Column) -> bool:
    levels, terms = set(column.levels), set(column.date_terms)
    return {level for _, level in column.aliases} <= levels and (
        not terms
        or (
            column.date_order in (YEAR_FIRST, CLOCK, *DATE_ORDERS)
            and terms <= set(all_terms(column.date_order))
        )
    )


def _design_faults(fit: Fit) -> dict[str, Any]:
    design, formula = fit.source.encoding, fit.source.formula
    columns = design.columns if design else ()
    return {
        "the encoding does not give the model's names": design
        and (design.names, len(design.means)) != (fit.names, len(fit.names)),
        "a column has an unknown level or kind of date": not all(
            map(_is_sound, [*columns, *(formula.categories if formula else ())])
        ),
        "the formula does not give the model's columns": formula
        and not (
            design
            and {one.name for one in columns}.union(*formula.terms.values())
            <= {*formula.plain, *formula.derived}
        ),
    }


def _faults(fit: Fit) -> dict[str, Any]:
    """What must hold between the fields, and whether it fails."""
    source, family, curve = fit.source, fit.distribution, fit.curve
    design, classes = source.encoding, source.classes
    sizes = [fit.lam, fit.noise_variance, fit.training_error, fit.null_error, *fit.scales]
    figures = [
        *sizes,
        *fit.coef.ravel(),
        *np.ravel(fit.intercept),
        fit.mean_weight,
        fit.df,
        fit.df_se,
        fit.risk,
        fit.risk_se,
        fit.y_total or 0,
    ]
    outputs = (family.n_outputs,) if family.n_outputs != 1 else ()
    strata = max(len(source.stratum_labels), 1) * ("survival" in family.predictions)
    return (
        {
            "names, coef and scales must have one entry for each term": not (
                0 < len(fit.names) == fit.coef.shape[-1] == len(fit.scales) == len(set(fit.names))
            ),
            "coef and intercept must have one entry for each class or response": not (
                fit.coef.shape[:-1] == np.shape(fit.intercept) == outputs
                and len(fit.outputs) == sum(outputs)
            ),
            "groups must have one entry for each term": len(source.groups)
            not in (0, len(fit.names)),
            "a figure is out of range": not (
                np.isfinite([*figures, *(design.means if design else ())]).all()
                and min(sizes) >= 0
                and fit.mean_weight > 0
                and 0 < fit.n_rows < 2**63
                and 0 <= (fit.mfdr or 0) <= 1
            ),
            "the lists of the curve differ in length": curve and len(_lengths(curve)) > 1,
            "the curve has no lambdas": curve
            and not (len(curve.lambdas) and (curve.lambdas >= 0).all()),
            "a measure does not suit the family": {fit.measure, (curve or fit).measure}
            - {one.name for one in family.measures},
            "the classes do not suit the family": not len(classes)
            == len(set(classes))
            == family.n_classes,
            "a Cox model has a baseline for each stratum, and any other none": len(fit.baselines)
            != strata,
            "a stratum is named twice": len({*source.stratum_labels}) < len(source.stratum_labels),
            "a baseline's times and hazard must rise from 0, and have one length": not all(
                len(one.times) == len(one.hazard)
                and (np.diff([one.times, one.hazard], prepend=0) >= 0).all()
                and np.isfinite([*one.hazard, one.reference]).all()
                for one in fit.baselines
            ),
        }
        | _design_faults(fit)
        | _figure_faults(fit)
        | _shape_faults(fit)
    )


def read_fit(file: str | os.PathLike[str]) -> Fit:
    name, again = repr(os.fspath(file)), "Give a file written by `save`, or fit and save it again."
    try:
        record = json.loads(Path(file).read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not a saved model, or is damaged: {error}. {again}") from None
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise InputError(f"{name} is JSON, but not a saved model. {again}")
    version = record.get("version")
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            f"{name} is in format version {version}, and this surefit reads up to {VERSION}. "
            "Upgrade surefit."
        )
    try:
        if version not in range(1, VERSION + 1):
            raise ValueError(f"its version is {version!r}")
        fit = _adapter().validate_json(json.dumps(_nested(record)), strict=True)
        if not (fault := next((rule for rule, fails in _faults(fit).items() if fails), "")):
            return fit
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc'])) or 'model'}: {first['msg']}"
    except (TypeError, ValueError, OverflowError) as error:
        fault = str(error)
    raise InputError(f"{name} is damaged ({fault}). {again}")
