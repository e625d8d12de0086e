"""Penalties, each a table of quadratic pieces and a share of ridge."""

from typing import Annotated, TypeAlias

from surefit.errors import unknown
from surefit.named import saved_by_name
from surefit.penalties.base import Penalty
from surefit.penalties.concave import MCP, SCAD, Concave
from surefit.penalties.convex import ElasticNet, Lasso, LeastSquares, Ridge
from surefit.penalties.two_stage import Adaptive, Relaxed, TwoStage

__all__ = [
    "MCP", "PENALTIES", "SCAD", "Adaptive", "Concave", "ElasticNet", "Lasso", "LeastSquares",
    "Penalty", "Relaxed", "Ridge", "SavedPenalty", "TwoStage", "as_penalty",
]  # fmt: skip

PENALTIES: dict[str, type[Penalty]] = {
    kind.name: kind
    for kind in (Lasso, Ridge, ElasticNet, MCP, SCAD, Relaxed, Adaptive, LeastSquares)
}
SavedPenalty: TypeAlias = Annotated[Penalty, saved_by_name(PENALTIES)]


def as_penalty(penalty: object) -> Penalty:
    """A penalty itself, or the default one of that name."""
    if isinstance(penalty, Penalty):
        return penalty
    if isinstance(penalty, str) and penalty.lower() in PENALTIES:
        return PENALTIES[penalty.lower()]()
    raise unknown("penalty", penalty, PENALTIES)
