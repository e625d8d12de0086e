"""Logistic regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from surefit.arrays import Floats
from surefit.checks import as_labels
from surefit.errors import InputError
from surefit.families.base import Outcome, Words
from surefit.families.glm import GLM
from surefit.families.links import Logit
from surefit.families.loss import Loss
from surefit.families.measures import BRIER, DEVIANCE, MEAN_DEVIANCE, Figure, Measure, concordance
from surefit.kernels.survival import risk_sets


def auc(loss: Loss, eta: Floats) -> float:
    """The concordance of cases that fail at once with controls that never do."""
    sets = risk_sets(-loss.y, loss.y > 0, np.zeros(len(eta), np.intp), loss.weights)
    return concordance(sets, eta, loss.weights)


def error_rate(loss: Loss, eta: Floats) -> float:
    return float(((eta > 0) != loss.y) @ loss.weights)


@dataclass(frozen=True)
class Binomial(GLM):
    """Two classes. y is 1 for the second, whose log odds are eta."""

    name = "binomial"
    link = Logit()
    words = Words(
        scale="the log odds", ratio="Odds ratio", mean="probability",
        events="rows of the rarer class", total="case",
        residuals="Each class forms a band. Rows far from zero are those that the model finds "
        "surprising.",
    )  # fmt: skip
    measures = (
        DEVIANCE,
        Measure("auc", "AUC", auc, True),
        Measure("error", "error rate", error_rate),
    )
    figures = MEAN_DEVIANCE, Figure("auc", "AUC", auc, True, limits=(0, 1)), BRIER
    plots = ("calibration", "roc")
    predictions = ("class",)
    n_classes = 2

    @property
    def title(self) -> str:
        return "binomial (logistic)"

    def log_likelihood(self, loss: Loss, eta: Floats, total_weight: float) -> float:
        return -total_weight * loss.mean_deviance(eta) / 2

    def read(self, y: Any, strata: Any = None) -> Outcome:
        classes, codes = as_labels("y", super().read(y, strata).y)
        if len(classes) != 2:
            shown = ", ".join(map(repr, classes[:5])) + (", ..." if len(classes) > 5 else "")
            count = "1 class" if len(classes) == 1 else f"{len(classes)} classes"
            raise InputError(f"y has {count} ({shown}), but the binomial family needs exactly two.")
        return Outcome(codes, classes)

    def sides(self, y: Floats) -> dict[str, Floats]:
        return {"rows of the second class": y, "rows of the first class": 1 - y}

    def intercept(self, y: Floats, eta: Floats, weights: Floats, guess: float) -> float:
        return guess or float(special.logit(weights @ y) - weights @ eta)

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        against = (1 - 2 * y) * eta
        return np.asarray(2 * (np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))))

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        chance = 1 / (1 + np.exp(-eta))
        return y - chance, self.variance(chance)

    def score(self, y: Floats, eta: Floats) -> Floats:
        work = np.exp(eta)
        work += 1
        np.reciprocal(work, out=work)
        work += y - 1
        return np.asarray(work)
