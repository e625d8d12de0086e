"""Families: what a response is, and the loss that fits it. Each is one file, named here."""

from typing import Annotated, Any, TypeAlias

import numpy as np

from surefit.errors import InputError, unknown
from surefit.families.base import Family, Outcome, Words
from surefit.families.binomial import Binomial
from surefit.families.cox import Cox
from surefit.families.gaussian import Gaussian
from surefit.families.glm import GLM
from surefit.families.huber import Huber
from surefit.families.links import Identity, Link, Log, Logit
from surefit.families.multinomial import Multinomial
from surefit.families.negative_binomial import NegativeBinomial
from surefit.families.outputs import MultiGaussian
from surefit.families.poisson import Poisson
from surefit.families.tweedie import Gamma, Tweedie
from surefit.named import saved_by_name

__all__ = [
    "FAMILIES",
    "GLM",
    "Binomial",
    "Cox",
    "Family",
    "Gamma",
    "Gaussian",
    "Huber",
    "Identity",
    "Link",
    "Log",
    "Logit",
    "MultiGaussian",
    "Multinomial",
    "NegativeBinomial",
    "Outcome",
    "Poisson",
    "SavedFamily",
    "Tweedie",
    "Words",
    "as_family",
    "for_classes",
    "implied_family",
    "with_ties",
]  # fmt: skip

FAMILIES: dict[str, type[Family]] = {
    kind.name: kind for kind in (
        Gaussian, Binomial, Poisson, Cox, Multinomial, MultiGaussian, NegativeBinomial, Gamma,
        Tweedie, Huber,
    )
}  # fmt: skip
SavedFamily: TypeAlias = Annotated[Family, saved_by_name(FAMILIES)]


def as_family(family: object) -> Family:
    """A family itself, or the default one of that name."""
    if isinstance(family, Family):
        return family
    if isinstance(family, str) and family.lower() in FAMILIES:
        return FAMILIES[family.lower()]()
    raise unknown("family", family, FAMILIES)


def implied_family(y: Any) -> Family:
    """For an array of text or Booleans, binomial or multinomial; and Gaussian for any other."""
    values = np.asarray(y) if np.ndim(y) in (1, 2) else np.empty(0)
    is_labels = values.size and isinstance(values.flat[0], str | bool | np.bool_)
    return for_classes(len(set(map(str, values.flat)))) if is_labels else Gaussian()


def for_classes(count: int) -> Family:
    return Multinomial(count) if count > 2 else Binomial()


def with_ties(family: Family, ties: str) -> Family:
    """`family` under the option `ties`."""
    if (cox := Cox(ties)) == Cox():
        return family
    if not isinstance(family, Cox):
        raise InputError(f"ties belongs to family='cox', not to {family.name!r}. Leave it out.")
    return cox
