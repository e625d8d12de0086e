"""Saved moments: versioned JSON, described in docs/large-data.md."""

import hashlib
import json
import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from surefit.design.learning import DROP
from surefit.design.profile import EMPTY, LABELS, NUMBERS
from surefit.errors import InputError
from surefit.io.writing import write_text
from surefit.large.accumulator import Accumulator

FORMAT, VERSION = "surefit-moments", 2


@cache
def _adapter() -> TypeAdapter[Accumulator]:
    return TypeAdapter(Accumulator)


def _digest(body: Any) -> str:
    return hashlib.sha256(json.dumps(body).encode()).hexdigest()


def save(accumulator: Accumulator, file: str | os.PathLike[str]) -> None:
    body = _adapter().dump_python(accumulator, mode="json")
    record = {"format": FORMAT, "version": VERSION, "sha256": _digest(body), "moments": body}
    write_text(file, json.dumps(record) + "\n")


def _from_version_1(body: dict[str, Any]) -> dict[str, Any]:
    """It kept what is now a column's profile under the keys gaps, first_gaps, levels and text."""
    profiles = {}
    for name in body["gaps"] | body["levels"]:
        missing, is_labels = body["gaps"].get(name, 0), name in body["levels"]
        profiles[name] = {
            "kind": EMPTY if missing == body["rows"] else LABELS if is_labels else NUMBERS,
            "missing": missing,
            "first_missing": body["first_gaps"].get(name, ""),
            "levels": body["levels"].get(name, {}),
            "doubt": body["text"].get(name, ""),
            "is_mixed": is_labels and [name, None] in body["terms"],
        }
    left = {name: one | {"missing": 0} for name, one in profiles.items()}
    return body | {
        "fills": list(zip(body["terms"], body["fills"], strict=True)),
        "profiles": profiles,
        "remaining": left if body["missing"] == DROP else None,
    }


def _validated(body: Any) -> Accumulator:
    accumulator = _adapter().validate_python(body)
    size = len(accumulator.terms) + accumulator.n_outputs
    for part in accumulator.parts.values():
        arrays = part.origin, part.means, part.covariance
        if [np.shape(one) for one in arrays] != [(size,), (size,), (size, size)]:
            raise ValueError("the moments do not have one entry for each term and the response")
        is_finite = all(np.isfinite(one).all() for one in (*arrays, part.weight))
        if (
            not (is_finite and part.count >= 1 and part.weight > 0)
            or part.n_outputs != accumulator.n_outputs
        ):
            raise ValueError("a figure is out of range")
    return accumulator


def load(file: str | os.PathLike[str]) -> Accumulator:
    name = repr(os.fspath(file))
    try:
        record = json.loads(Path(file).read_bytes())
        if not isinstance(record, dict) or record.get("format") != FORMAT:
            raise ValueError(f"its format is not {FORMAT!r}")
        if (version := record.get("version")) in range(1, VERSION + 1):
            if record.get("sha256") != _digest(body := record["moments"]):
                raise ValueError("its checksum does not match")
            return _validated(_from_version_1(body) if version == 1 else body)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        fault = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise InputError(
            f"{name} does not hold saved moments, or is damaged ({fault}). "
            "Give a file written by `Moments.save`."
        ) from None
    raise InputError(
        f"{name} is in format version {version!r}, and this surefit reads up to {VERSION}. "
        "Upgrade surefit."
    )
