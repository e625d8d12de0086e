"""Exact penalized regression paths, with the model chosen by an honest estimate of its risk."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from surefit.api import fit as fit
    from surefit.api import fit_path as fit_path
    from surefit.errors import ConvergenceWarning as ConvergenceWarning
    from surefit.errors import InputError as InputError
    from surefit.large.moments import Moments as Moments
    from surefit.penalties.base import MCP as MCP
    from surefit.penalties.base import SCAD as SCAD
    from surefit.penalties.base import ElasticNet as ElasticNet
    from surefit.penalties.base import Lasso as Lasso
    from surefit.penalties.base import LeastSquares as LeastSquares
    from surefit.penalties.base import Penalty as Penalty
    from surefit.penalties.base import Ridge as Ridge
    from surefit.results.model import Model as Model
    from surefit.results.path import Path as Path
    from surefit.results.predictors import InferenceTable as InferenceTable
    from surefit.results.predictors import StabilityTable as StabilityTable
    from surefit.results.saved import load as load
    from surefit.selection.blackbox import sure as sure

# Names are imported when first used, so that `surefit --help` does not wait for Numba.
_MODULES = {
    "api": ("fit", "fit_path"),
    "selection.blackbox": ("sure",),
    "errors": ("ConvergenceWarning", "InputError"),
    "large.moments": ("Moments",),
    "penalties.base": ("MCP", "SCAD", "ElasticNet", "Lasso", "LeastSquares", "Penalty", "Ridge"),
    "results.model": ("Model",),
    "results.path": ("Path",),
    "results.predictors": ("InferenceTable", "StabilityTable"),
    "results.saved": ("load",),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'surefit' has no attribute {name!r}")
    return getattr(import_module(f"surefit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
