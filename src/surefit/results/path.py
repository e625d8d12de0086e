"""The solutions of one penalty along a grid of lambdas."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from surefit.arrays import Flags, Floats
from surefit.design.dataset import Source
from surefit.design.table import default_names
from surefit.errors import (
    SMALLER_PATH,
    ConvergenceWarning,
    require_memory,
    short_of_memory,
    unknown,
    warn,
)
from surefit.inference.mfdr import MarginalFdr, marginal_fdr
from surefit.objective.base import Objective
from surefit.options import TuningOptions
from surefit.penalties import Penalty
from surefit.selection.convexity import (
    Convexity,
    convexity,
)
from surefit.selection.curves import Curve, estimate_df, risk_curve
from surefit.selection.tuning import as_tuning
from surefit.solvers.paths import certificates, has_converged, unscaled
from surefit.solvers.procedure import Procedure
from surefit.solvers.solution import Solution
from surefit.threads import serial_blas

DF_METHODS = ("auto", "formula", "perturbation")


@dataclass(frozen=True, eq=False, repr=False)
class SolvedPath:
    """The solutions of one procedure on the user's scale. `Path` describes the attributes."""

    procedure: Procedure
    objective: Objective
    solution: Solution
    source: Source = field(default_factory=Source)

    def __post_init__(self) -> None:
        if not self.converged.all():
            first = int(self.converged.argmin())
            warn(
                f"{np.sum(~self.converged)} of {len(self)} solutions miss tol="
                f"{self.objective.options.tol:g}; the first, at lambda = "
                f"{self.lambdas[first]:.4g}, has a certificate of {self.kkt[first]:.1e}. See "
                "`converged`. Rounding is the usual cause: use a larger tol or larger lambdas.",
                ConvergenceWarning,
            )

    def __len__(self) -> int:
        return len(self.solution)

    def __repr__(self) -> str:
        span = f" from {self.lambdas[0]:.4g} to {self.lambdas[-1]:.4g}" if len(self) else ""
        shape = f"{self.objective.n:,} x {self.objective.p:,}"
        return f"<Path {self.penalty}: {len(self)} lambdas{span}, on {shape}>"

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, such as the dense `coef`."""
        return {one.name: getattr(self, one.name) for one in fields(self)}

    @property
    def penalty(self) -> Penalty:
        return self.procedure.penalty

    @cached_property
    def names(self) -> tuple[str, ...]:
        encoding = self.source.encoding
        return default_names(self.objective.p) if encoding is None else encoding.names

    @cached_property
    def scales(self) -> Floats:
        """(p,) each predictor's standard deviation; with no intercept, its root mean square."""
        multiplier = self.objective.multiplier
        return np.sqrt(self.objective.diagonal) / np.where(multiplier > 0, multiplier, 1)

    @property
    def lambdas(self) -> Floats:
        """(L,), falling."""
        return self.solution.lambdas

    @property
    def stop_reason(self) -> str:
        """Why the path ends before its grid does, such as separation; empty if it does not."""
        return self.solution.stop

    @cached_property
    def _unscaled(self) -> tuple[Floats, Floats]:
        return unscaled(self.objective, self.solution)

    @cached_property
    def sparse_coef(self) -> sparse.csr_array:
        """(L, p); or (L, K p), with one output after another."""
        packed, p = sparse.csr_array(self._unscaled[0].reshape(len(self), -1)), self.objective.p
        outputs = self.objective.family.n_outputs
        places = np.add.outer(p * np.arange(outputs), self.solution.columns).ravel()
        parts = packed.data, places[packed.indices], packed.indptr
        return sparse.csr_array(parts, shape=(len(self), outputs * p))

    @cached_property
    @short_of_memory("coef", "Use sparse_coef.")
    def coef(self) -> Floats:
        """(L, p), or (L, K, p). For a very wide problem, `sparse_coef` is far smaller."""
        require_memory("coef", 8 * self.intercept.size * self.objective.p, "Use sparse_coef.")
        return self.widened(self._unscaled[0])

    def widened(self, packed: Floats) -> Floats:
        """Coefficients of the columns in use, among zeros for all the others."""
        full = np.zeros((*packed.shape[:-1], self.objective.p))
        full[..., self.solution.columns] = packed
        return full

    @property
    def intercept(self) -> Floats:
        """(L,), or (L, K)."""
        return self._unscaled[1]

    @property
    def kkt(self) -> Floats:
        """(L,) the largest distance from a gradient to its subdifferential, over lambda."""
        return certificates(self.objective, self.solution)

    @cached_property
    def converged(self) -> Flags:
        """(L,) whether each certificate is within tol."""
        return has_converged(self.objective, self.penalty, self.solution)

    @serial_blas()
    @short_of_memory("the degrees of freedom", SMALLER_PATH)
    def df(
        self, method: str = "auto", noise_variance: float | None = None, seed: int = 0
    ) -> Floats:
        """The degrees of freedom at each lambda, intercept included.

        Parameters
        ----------
        method : {"auto", "formula", "perturbation"}
            The formula is the divergence of the fitted values, which misses the jumps of a
            nonconvex fit. Perturbation counts them. "auto" is the formula wherever that is right.
        noise_variance, seed
            As in `fit`.

        Returns
        -------
        ndarray of shape (L,)
            `risk().df_se` has their standard errors.
        """
        if method not in DF_METHODS:
            raise unknown("method", method, DF_METHODS)
        tuning = as_tuning(TuningOptions("sure", noise_variance=noise_variance, seed=seed))
        return estimate_df(self.objective, self.procedure, self.solution, tuning, method).df

    @serial_blas()
    @short_of_memory("the risk", SMALLER_PATH)
    def risk(
        self,
        criterion: str | None = None,
        noise_variance: float | None = None,
        *,
        measure: str = "deviance",
        folds: Any = None,
        seed: int = 0,
    ) -> Curve:
        """A criterion at every lambda. The parameters are those of `fit`.

        To choose a model use `select`, which is steadier than the lowest point of this curve.

        Returns
        -------
        Curve
            With `values` and their standard errors `se`.
        """
        tuning = as_tuning(TuningOptions(criterion, measure, noise_variance, folds, seed=seed))
        return risk_curve(self.objective, self.procedure, self.solution, tuning)

    @serial_blas()
    @short_of_memory("this check", SMALLER_PATH)
    def convexity(self) -> Convexity:
        """The global condition on gamma, and the local test at each lambda.

        Returns
        -------
        Convexity
        """
        return convexity(self.objective, self.penalty, self.solution)

    @short_of_memory("the marginal FDR", SMALLER_PATH)
    def mfdr(self) -> MarginalFdr:
        """At each lambda, the share of the selected predictors that chance alone would select.

        Returns
        -------
        MarginalFdr
            With the counts `selected` and `expected_false`, and their ratio `rate`.
        """
        return marginal_fdr(self.objective, self.penalty, self.solution)
