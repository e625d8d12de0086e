"""Saved moments: versioned JSON, described in docs/large-data.md."""

import hashlib
import json
import os
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError

from surefit.errors import InputError
from surefit.io.writing import write_text
from surefit.large.accumulator import Accumulator
from surefit.objective.moments import SampleMoments

FORMAT, VERSION = "surefit-moments", 1


class _Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    count: int = Field(ge=1)
    weight: float = Field(gt=0)
    origin: list[float]
    means: list[float]
    covariance: list[list[float]]

    def build(self, size: int) -> SampleMoments:
        arrays = [np.array(one) for one in (self.origin, self.means, self.covariance)]
        if [one.shape for one in arrays] != [(size,), (size,), (size, size)]:
            raise ValueError("the moments do not have one entry for each term and the response")
        return SampleMoments(self.count, self.weight, *arrays)


class _Moments(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    predictors: tuple[str, ...]
    terms: tuple[tuple[str, str | None], ...]
    parts: dict[str, _Part]
    is_named: bool
    response: str | None
    offset: str | None
    missing: Literal["error", "drop", "impute"]
    rows: NonNegativeInt
    unanswered: NonNegativeInt
    dropped: NonNegativeInt
    fills: list[float]
    gaps: dict[str, NonNegativeInt]
    first_gaps: dict[str, str]
    levels: dict[str, dict[str, NonNegativeInt]]
    text: dict[str, str]
    declared: tuple[str, ...]
    notes: tuple[str, ...]

    def build(self) -> Accumulator:
        parts = {fold: part.build(len(self.terms) + 1) for fold, part in self.parts.items()}
        fills = {term: fill for term, fill in zip(self.terms, self.fills, strict=True) if fill}
        return Accumulator(**{**dict(self), "parts": parts, "fills": fills})


def _digest(body: Any) -> str:
    return hashlib.sha256(json.dumps(body).encode()).hexdigest()


def save(accumulator: Accumulator, file: str | os.PathLike[str]) -> None:
    body = {one.name: getattr(accumulator, one.name) for one in fields(accumulator)}
    body["fills"] = [accumulator.fills.get(term, 0.0) for term in accumulator.terms]
    body["parts"] = {
        fold: {name: np.asarray(value).tolist() for name, value in vars(part).items()}
        for fold, part in accumulator.parts.items()
    }
    record = {"format": FORMAT, "version": VERSION, "sha256": _digest(body), "moments": body}
    write_text(file, json.dumps(record) + "\n")


def load(file: str | os.PathLike[str]) -> Accumulator:
    name = repr(os.fspath(file))
    try:
        record = json.loads(Path(file).read_bytes())
        if not isinstance(record, dict) or record.get("format") != FORMAT:
            raise ValueError(f"its format is not {FORMAT!r}")
        if record.get("version") == VERSION:
            if record.get("sha256") != _digest(record.get("moments")):
                raise ValueError("its checksum does not match")
            return _Moments.model_validate(record["moments"]).build()
    except (ValueError, RecursionError) as error:
        fault = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise InputError(
            f"{name} does not hold saved moments, or is damaged ({fault}). "
            "Give a file written by `Moments.save`."
        ) from None
    raise InputError(
        f"{name} is in format version {record.get('version')!r}, and this surefit reads {VERSION}. "
        "Upgrade surefit."
    )
