"""The saved format: versioned JSON, described in docs/saved-format.md."""

import json
import math
import os
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from surefit.design.dataset import Source
from surefit.design.encoding import Column, Design
from surefit.errors import InputError
from surefit.families.cox import Baseline
from surefit.io.writing import write_text
from surefit.penalties.base import PENALTIES, Penalty
from surefit.results.model import Model
from surefit.selection.choice import Candidate
from surefit.selection.criteria import CRITERIA
from surefit.selection.curves import Curve
from surefit.selection.held_out import MEASURES

FORMAT, VERSION = "surefit-model", 1
NonNegative = Annotated[float, Field(ge=0)]


class _Record(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)


class _Penalty(_Record):
    name: str
    parameters: dict[str, float]

    def build(self) -> Penalty:
        if self.name not in PENALTIES:
            raise ValueError(f"no penalty is named {self.name!r}")
        return PENALTIES[self.name](**self.parameters)


class _Column(_Record):
    name: str
    levels: list[str] = []
    baseline: str | None = None

    def build(self) -> Column:
        return Column(self.name, tuple(self.levels), self.baseline)


class _Encoding(_Record):
    columns: list[_Column]
    means: list[float]
    imputes: bool

    def build(self) -> Design:
        columns = tuple(column.build() for column in self.columns)
        return Design(columns, np.array(self.means), self.imputes)


class _Source(_Record):
    encoding: _Encoding | None
    response: str | None
    offset: str | None
    file: str | None
    rows_left_out: int
    notes: list[str]
    event: str | None = None
    strata: str | None = None
    classes: list[bool | int | float | str] = []
    stratum_labels: list[str] = []

    def build(self) -> Source:
        encoding = self.encoding.build() if self.encoding else None
        lists = {name: tuple(value) for name, value in self if isinstance(value, list)}
        return Source(**{**dict(self), "encoding": encoding, **lists})


class _Baseline(_Record):
    times: list[NonNegative]
    hazard: list[NonNegative]
    reference: float

    def build(self) -> Baseline:
        times, hazard = np.array(self.times, float), np.array(self.hazard, float)
        if len(times) != len(hazard) or (np.diff([times, hazard]) < 0).any():
            raise ValueError("a baseline's times and hazard must rise, and have one length")
        return Baseline(times, hazard, self.reference)


class _Curve(_Record):
    criterion: str
    method: str
    lambdas: list[NonNegative] = Field(min_length=1)
    values: list[float | None]
    se: list[float | None]
    noise_variance: float | None
    training_error: list[float | None] | None
    df: list[float | None] | None
    df_se: list[float | None] | None
    measure: str = "deviance"

    def build(self) -> Curve:
        arrays: dict[str, Any] = {
            name: np.array(value, float) for name, value in self if isinstance(value, list)
        }
        if len({len(array) for array in arrays.values()}) > 1:
            raise ValueError("the lists of the curve differ in length")
        return Curve(**{**dict(self), **arrays})


class _Candidate(_Record):
    penalty: _Penalty
    lam: NonNegative
    score: float | None
    se: float | None
    chosen: bool

    def build(self) -> Candidate:
        score, se = (math.nan if one is None else one for one in (self.score, self.se))
        return Candidate(self.penalty.build(), self.lam, score, se, self.chosen)


class _Model(_Record):
    family: Literal["gaussian", "binomial", "poisson", "cox"]
    names: list[str] = Field(min_length=1)
    coef: list[float]
    intercept: float
    scales: list[NonNegative]
    penalty: _Penalty
    lam: NonNegative
    n_rows: int = Field(ge=1)
    mean_weight: float = Field(gt=0)
    has_offset: bool
    kkt: float | None
    converged: bool
    is_convex: bool
    is_locally_convex: bool
    gamma_threshold: float | None
    df: float
    df_se: float
    df_method: str
    risk: float
    risk_se: float
    risk_criterion: str
    noise_variance: NonNegative
    noise_method: str
    training_error: NonNegative
    null_error: NonNegative
    mfdr: Annotated[float, Field(ge=0, le=1)] | None = None
    mfdr_is_trusted: bool = True
    measure: str = "deviance"
    stop_reason: str = ""
    ties: Literal["efron", "breslow"] | None = None
    baselines: list[_Baseline] = []
    criterion: str | None
    reason: str
    curve: _Curve | None
    comparison: list[_Candidate]
    source: _Source

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if not len(self.names) == len(self.coef) == len(self.scales) == len(set(self.names)):
            raise ValueError("names, coef and scales must have one entry for each term")
        encoding = self.source.build().encoding
        if encoding and (list(encoding.names), len(encoding.means)) != (self.names, len(self.coef)):
            raise ValueError("the encoding does not give the model's names")
        used = {self.risk_criterion, self.curve and self.curve.criterion}
        if not used <= {*CRITERIA, None} or self.criterion not in {*CRITERIA, "mfdr", None}:
            raise ValueError("a criterion is unknown")
        if not {self.measure, (self.curve or self).measure} <= set(MEASURES[self.family]):
            raise ValueError("a measure does not suit the family")
        classes, labels, is_cox = (
            self.source.classes,
            self.source.stratum_labels,
            self.family == "cox",
        )
        if not len(classes) == len(set(classes)) == 2 * (self.family == "binomial"):
            raise ValueError("a binomial model has two classes, and any other none")
        if (len(self.baselines), bool(self.ties)) != (is_cox * max(len(set(labels)), 1), is_cox):
            raise ValueError(
                "a Cox model has ties and a baseline for each stratum, and any other none"
            )
        return self

    def build(self) -> Model:
        built = {
            "names": tuple(self.names),
            "coef": np.array(self.coef),
            "scales": np.array(self.scales),
            "penalty": self.penalty.build(),
            "kkt": math.inf if self.kkt is None else self.kkt,
            "gamma_threshold": math.inf if self.gamma_threshold is None else self.gamma_threshold,
            "curve": self.curve.build() if self.curve else None,
            "comparison": tuple(one.build() for one in self.comparison),
            "source": self.source.build(),
            "baselines": tuple(one.build() for one in self.baselines),
        }
        return Model(**{**dict(self), **built})


def as_json(value: Any) -> Any:
    """Plain JSON values, with null for a number that is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Column):
        return as_json(value._asdict()) if value.levels else {"name": value.name}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, dict):
        return {name: as_json(item) for name, item in value.items()}
    if isinstance(value, Penalty):
        return {"name": value.name, "parameters": value.parameters()}
    if isinstance(value, Model | Source | Design | Curve | Candidate | Baseline):
        names = [field.name for field in fields(value) if field.name not in ("path", "fold_scores")]
        return {name: as_json(getattr(value, name)) for name in names}
    return value if value is None or isinstance(value, int | str) else str(value)  # a class label


def save(model: Model, file: str | os.PathLike[str]) -> None:
    record = {"format": FORMAT, "version": VERSION, **as_json(model)}
    lines = (f" {json.dumps(name)}: {json.dumps(value)}" for name, value in record.items())
    write_text(file, "{\n" + ",\n".join(lines) + "\n}\n")


def load(file: str | os.PathLike[str]) -> Model:
    """A model written by `Model.save`. It has no `path`, and loading runs nothing in the file."""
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
        if version != VERSION:
            raise ValueError(f"its version is {version!r}")
        return _Model.model_validate(record).build()
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc'])) or 'model'}: {first['msg']}"
    except (TypeError, ValueError) as error:
        fault = str(error)
    raise InputError(f"{name} is damaged ({fault}). {again}")
