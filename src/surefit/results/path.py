"""The solutions of one penalty along a grid of lambdas."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from surefit.arrays import Flags, Floats
from surefit.design.dataset import Source
from surefit.design.table import default_names
from surefit.errors import ConvergenceWarning, InputError, require_memory, unknown
from surefit.inference.mfdr import MarginalFdr, marginal_fdr
from surefit.inference.stability import selects
from surefit.objective.base import Objective
from surefit.penalties.base import LeastSquares, Penalty
from surefit.results.likelihood import with_likelihood
from surefit.results.model import Model
from surefit.selection.choice import Choice, choose
from surefit.selection.convexity import (
    Convexity,
    convexity,
    is_convex,
    least_eigenvalue,
    locally_convex,
)
from surefit.selection.criteria import Tuning, as_tuning
from surefit.selection.curves import Curve, curve_on_df, estimate_df, risk_curve
from surefit.selection.noise import noise_of
from surefit.solvers.grid import GridRequest, as_grid_request
from surefit.solvers.paths import certificates, has_converged, solve_path
from surefit.solvers.solution import Solution, joined
from surefit.solvers.unscale import unscaled
from surefit.threads import serial_blas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DF_METHODS = ("auto", "formula", "perturbation")


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """L solutions, from the largest lambda down. Coefficients are on the user's scale.

    A path refers to X rather than copy it. Change X, and its methods no longer describe the fit.
    """

    penalty: Penalty
    objective: Objective
    solution: Solution
    source: Source = field(default_factory=Source)

    def __post_init__(self) -> None:
        if not self.converged.all():
            first = int(self.converged.argmin())
            warnings.warn(
                f"{np.sum(~self.converged)} of {len(self)} solutions miss tol="
                f"{self.objective.options.tol:g}; the first, at lambda = {self.lambdas[first]:.4g}, "
                f"has a certificate of {self.kkt[first]:.1e}. See `converged`. Rounding is the "
                "usual cause: use a larger tol or larger lambdas.",
                ConvergenceWarning,
                stacklevel=5,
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
        """(L, p)."""
        packed = sparse.csr_array(self._unscaled[0])
        parts = packed.data, self.solution.columns[packed.indices], packed.indptr
        return sparse.csr_array(parts, shape=(len(self), self.objective.p))

    @cached_property
    def coef(self) -> Floats:
        """(L, p). For a very wide problem, `sparse_coef` is far smaller."""
        require_memory("coef", 8 * len(self) * self.objective.p, "Use sparse_coef.")
        return self._spread(self._unscaled[0])

    def _spread(self, packed: Floats) -> Floats:
        full = np.zeros((*packed.shape[:-1], self.objective.p))
        full[..., self.solution.columns] = packed
        return full

    @property
    def intercept(self) -> Floats:
        """(L,)."""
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
    def df(
        self, method: str = "auto", noise_variance: float | None = None, seed: int = 0
    ) -> Floats:
        """(L,) degrees of freedom, intercept included. `risk().df_se` has their standard errors.

        "formula" is the divergence of the fitted values, which misses the jumps of a nonconvex fit.
        "perturbation" counts them. "auto" is the formula wherever that is right.
        """
        if method not in DF_METHODS:
            raise unknown("method", method, DF_METHODS)
        tuning = as_tuning("sure", noise_variance, seed)
        return estimate_df(self.objective, self.penalty, self.solution, tuning, method).df

    @serial_blas()
    def risk(
        self,
        criterion: str | None = None,
        noise_variance: float | None = None,
        *,
        measure: str = "deviance",
        folds: Any = None,
        seed: int = 0,
    ) -> Curve:
        """A criterion at every lambda. To choose a model use `select`, which is steadier than the
        lowest point of a curve by perturbation."""
        tuning = as_tuning(criterion, noise_variance, seed, folds, measure=measure)
        return risk_curve(self.objective, self.penalty, self.solution, tuning)

    @serial_blas()
    def convexity(self) -> Convexity:
        """The global condition on gamma, and the local test at each lambda."""
        return convexity(self.objective, self.penalty, self.solution)

    @serial_blas()
    def select(
        self, criterion: str | None = None, noise_variance: float | None = None, *,
        measure: str = "deviance", folds: Any = None, one_se: bool = False, seed: int = 0,
    ) -> Model:  # fmt: skip
        """The model on this path that the criterion prefers. The options are those of `fit`."""
        tuning = as_tuning(criterion, noise_variance, seed, folds, one_se, measure)
        request = GridRequest(self.lambdas)
        return self.chosen(
            choose(self.objective, [self.penalty], request, tuning, self.solution), tuning
        )

    def mfdr(self) -> MarginalFdr:
        """At each lambda, the share of the selected predictors that chance alone would select."""
        return marginal_fdr(self.objective, self.penalty, self.solution)

    @serial_blas()
    def select_mfdr(
        self, rate: float = 0.1, noise_variance: float | None = None, *, seed: int = 0
    ) -> Model:
        """The largest model whose marginal false discovery rate is at most `rate`.

        `noise_variance` and `seed` affect its df and risk, and not the choice.
        """
        tuning = as_tuning("sure", noise_variance, seed)
        model = self._model(self.mfdr().largest_under(rate), tuning)
        reason = f"It is the largest model with a marginal FDR of at most {100 * rate:.10g}%."
        return replace(model, criterion="mfdr", reason=reason)

    @serial_blas()
    def at(self, lam: float, noise_variance: float | None = None, *, seed: int = 0) -> Model:
        """The model at one lambda. Off the grid it is solved, from the grid point above."""
        wanted = as_grid_request(lam, 1, None).lambdas
        if wanted is None or len(wanted) != 1:
            raise InputError(
                f"lam is {lam!r}; give one number. For several, use fit_path(lambdas=)."
            )
        tuning = as_tuning("sure", noise_variance, seed)
        above = int(np.sum(self.lambdas >= wanted[0]))
        if isinstance(self.penalty, LeastSquares) or (
            above and self.lambdas[above - 1] == wanted[0]
        ):
            return self._model(max(above - 1, 0), tuning)
        before = self.solution[:above]
        solved = solve_path(self.objective, self.penalty, wanted, before if above else None)
        longer = replace(self, solution=joined([before, solved]))
        return replace(longer._model(above, tuning), path=self)

    def plot(self, kind: str = "coefficients", ax: "Axes | None" = None) -> "Axes":
        """Draw "coefficients", "risk", "df" or "mfdr" along the path, on `ax` or a new figure."""
        from surefit.report.plots import plot_path

        return plot_path(self, kind, ax)

    def chosen(self, choice: Choice, tuning: Tuning) -> Model:
        """The model of a choice that was made on this path."""
        model, curve = self._model(choice.index, tuning), choice.curve
        if curve.criterion in ("cv", "loo", "gcv"):
            risk, se = float(curve.values[choice.index]), float(curve.se[choice.index])
            model = replace(
                model, risk=risk, risk_se=se, risk_criterion=curve.criterion, measure=curve.measure
            )
        return replace(
            model,
            criterion=curve.criterion,
            reason=choice.reason,
            curve=curve,
            comparison=choice.comparison,
        )

    def _model(self, index: int, tuning: Tuning) -> Model:
        objective, penalty, point = self.objective, self.penalty, self.solution[index : index + 1]
        lam = float(self.lambdas[index])
        spent = estimate_df(objective, penalty, self.solution, tuning, only=index)
        sure = curve_on_df(objective, point, spent, replace(tuning, criterion="sure"))
        noise = noise_of(objective, tuning.noise_variance)
        coef, intercept = unscaled(objective, point)
        chance = None
        if selects(objective, penalty, lam):
            with suppress(InputError):  # `mfdr` gives the reason
                chance = marginal_fdr(objective, penalty, self.solution[: index + 1])
        model = Model(
            coef=self._spread(coef[0]),
            intercept=float(intercept[0]),
            names=self.names,
            family=objective.family,
            penalty=penalty,
            lam=lam,
            n_rows=objective.n,
            mean_weight=objective.mean_weight,
            has_offset=self.source.offset is not None
            or (objective.rows is not None and bool(objective.rows.offset.any())),
            kkt=float(self.kkt[index]),
            converged=bool(self.converged[index]),
            is_convex=is_convex(objective, penalty, lam),
            is_locally_convex=bool(
                locally_convex(objective, penalty, self.solution, np.array([index]))[0]
            ),
            gamma_threshold=penalty.least_gamma(least_eigenvalue(objective))
            if penalty.concavity
            else 0.0,
            df=float(spent.df[0]),
            df_se=float(spent.se[0]),
            df_method=spent.method,
            risk=float(sure.values[0]),
            risk_se=float(sure.se[0]),
            risk_criterion="aic" if objective.likelihood else "sure",
            noise_variance=noise.variance * objective.mean_weight,
            noise_method=noise.method,
            scales=self.scales,
            training_error=max(float(point.errors[0]), 0.0),
            null_error=objective.total,
            source=self.source,
            mfdr=float(chance.rate[index]) if chance else None,
            mfdr_is_trusted=chance is None or chance.is_trusted(index),
            stop_reason=self.stop_reason,
            path=self,
        )
        return with_likelihood(model, objective)
