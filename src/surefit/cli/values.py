"""Option values as they are typed, turned into the library's."""

import codecs
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from surefit.errors import InputError
from surefit.options import DataOptions, PathOptions, ShapeOptions


def items(
    given: Sequence[str] | None, is_whole: Callable[[str], object] = lambda _: False
) -> list[str]:
    """From an option that may be repeated or hold commas. A name may itself hold one."""
    return [
        part.strip()
        for text in given or ()
        for part in ([text] if is_whole(text) else filter(str.strip, text.split(",")))
    ]


def _number(flag: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{flag} has {text!r}, which is not a number such as 0.5.") from None


def numbers(flag: str, given: Sequence[str] | None) -> list[float] | None:
    return [_number(flag, text) for text in items(given)] if given else None


def by_name(flag: str, given: Sequence[str] | None) -> dict[str, float] | float | None:
    """NAME=NUMBER pairs, or one number for every predictor."""
    pairs = [text.rpartition("=") for text in items(given, lambda text: text.count("=") == 1)]
    if len(pairs) == 1 and not pairs[0][1]:
        return _number(flag, pairs[0][2])
    if not all(sign for _, sign, _ in pairs):
        raise InputError(f"{flag} takes one number, or NAME=NUMBER pairs, but not both.")
    return {name: _number(flag, text) for name, _, text in pairs} or None


def _groups(given: Sequence[str] | None) -> dict[str, list[str]] | str | None:
    pairs = [text.rpartition("=") for text in items(given, lambda text: text.count("=") == 1)]
    if len(pairs) == 1 and not pairs[0][1]:
        return pairs[0][2]
    groups: dict[str, list[str]] = {}
    for name, sign, group in pairs:
        if not sign:
            raise InputError("--penalty-groups takes NAME=GROUP pairs, or the word columns.")
        groups.setdefault(group, []).append(name)
    return groups or None


def path_options(
    typed: PathOptions, lower: list[str] | None, upper: list[str] | None
) -> PathOptions:
    factors = by_name("--penalty-factors", typed.penalty_factors)
    if isinstance(factors, float):
        raise InputError("--penalty-factors takes NAME=NUMBER pairs, such as age=0.")
    return replace(
        typed,
        gamma=numbers("--gamma", typed.gamma),
        lambdas=numbers("--lambdas", typed.lambdas),
        penalty_factors=factors,
        penalty_groups=_groups(typed.penalty_groups),
        bounds=(by_name("--lower", lower), by_name("--upper", upper)) if lower or upper else None,
    )


def as_written(typed: DataOptions) -> list[str]:
    """The columns whose cells are labels, even if they look like numbers."""
    names = [*(typed.categorical or ()), *(typed.drop or ())]
    return [*names, *items(names), *filter(None, [typed.strata, typed.clusters])]


def data_options(typed: DataOptions, is_column: Callable[[str], object]) -> DataOptions:
    pairs = [
        one.partition("=") for one in items(typed.reference, lambda text: text.count("=") == 1)
    ]
    if not all(sign for _, sign, _ in pairs):
        raise InputError("--reference takes COLUMN=LEVEL pairs, such as smoke=never.")
    return replace(
        typed,
        ties=typed.ties.lower(),
        drop=items(typed.drop, is_column),
        categorical=items(typed.categorical, is_column),
        reference={name: level for name, _, level in pairs},
    )


def family(name: str | None, flags: dict[str, float | None]) -> Any:
    """The family, with those of its parameters that were given."""
    from surefit.families import FAMILIES, as_family

    given: Any = {flag: value for flag, value in flags.items() if value is not None}
    for flag in given:
        owner = next(key for key, kind in FAMILIES.items() if flag in kind().parameters())
        if str(name).lower() != owner:
            raise InputError(f"--{flag} belongs to --family {owner}.")
    return replace(as_family(name), **given) if given else name


def response(target: str | None, event: str | None, start: str | None, formula: str | None) -> Any:
    """y, as `fit` takes it."""
    if formula is not None and (target or event or start) is not None:
        raise InputError("--formula names the response. Leave out --target, --start and --event.")
    if formula is None and target is None:
        raise InputError("Missing option '--target'. Name the response, or give --formula.")
    if start is not None and event is None:
        raise InputError("--start is for a Cox model. Give --event too.")
    return target if event is None else (target, event) if start is None else (start, target, event)


def shape_options(typed: ShapeOptions, is_column: Callable[[str], object]) -> ShapeOptions:
    given = items(typed.monotone, lambda text: is_column(text.rpartition("=")[0]))
    pairs = [one.rpartition("=") for one in given]
    if not all(sign for _, sign, _ in pairs):
        raise InputError("--monotone takes pairs such as age=increasing or dose=decreasing.")
    monotone = {name: way for name, _, way in pairs}
    return ShapeOptions(typed.terms, monotone, items(typed.linear, is_column))


def encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise InputError(f"Unknown encoding {name!r}. Try utf-8, cp1252 or utf-16.") from None
    return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name
