"""The lassos that look at y twice. `solvers/two_stage.py` has what they do."""

from dataclasses import dataclass

from surefit.checks import as_positive
from surefit.penalties.base import Penalty


class TwoStage(Penalty):
    """A lasso whose fit rests on an earlier fit to the same rows."""

    l1_ratio = 1.0


@dataclass(frozen=True)
class Relaxed(TwoStage):
    """The lasso at lambda selects, and the lasso at phi times lambda refits what it selected.

    Parameters
    ----------
    phi : float
        Between 0, where the refit is not shrunk, and 1, where it is the lasso.
    """

    name = "relaxed"
    meaning = "The relaxed lasso selects as the lasso does, and refits with less shrinkage."
    phi: float = 0.25

    def __post_init__(self) -> None:
        as_positive("phi", self.phi, below=1)


@dataclass(frozen=True)
class Adaptive(TwoStage):
    """The lasso, with each penalty factor divided by the size of a ridge coefficient."""

    name = "adaptive"
    meaning = (
        "The adaptive lasso penalizes each predictor less, the larger its effect in a first fit "
        "by ridge."
    )
