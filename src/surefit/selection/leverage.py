"""Leave-one-out errors from one fit, with the scaling and n lambda held fixed."""

import numpy as np

from surefit.arrays import Floats
from surefit.linalg.factor import inverse_root
from surefit.objective.kinds import LikelihoodObjective, RowObjective
from surefit.penalties import Penalty
from surefit.selection.df import FreeColumns, free_columns
from surefit.solvers.paths import is_spectral
from surefit.solvers.ridge import spectrum_for
from surefit.solvers.rotated import compact
from surefit.solvers.solution import Solution
from surefit.threads import parallel_map, spans


def _ridge_leverages(objective: RowObjective, lambdas: Floats) -> Floats:
    """(L, n): the sum over components of u_i^2 e / (e + lambda)."""
    parts, matrix = spectrum_for(objective, lambdas), objective.matrix
    basis = np.column_stack([parts.free, parts.vectors]).T
    shares = np.column_stack(
        [np.ones((len(lambdas), parts.free.shape[1])), parts.shrinkage(lambdas)]
    )
    if parts.matrix is matrix:
        return np.asarray(shares @ basis**2)
    everything = np.arange(objective.p)
    recipes = np.linalg.lstsq(parts.matrix.columns(everything).T, basis.T)[0].T.astype(float)
    groups = spans(len(basis), 64)
    return np.asarray(
        sum(shares[:, some] @ matrix.fitted(everything, recipes[some]) ** 2 for some in groups)
    )


def _leverages(objective: RowObjective, penalty: Penalty, solution: Solution) -> Floats:
    """(L, n): the diagonal of Z_A (G + D)^-1 Z_A'. Exact while leaving a row out keeps the active
    set."""
    columns, gram = objective.matrix.columns(solution.columns), objective.gram_of(solution.columns)

    def at(free: FreeColumns) -> Floats:
        places, curvatures = free
        if not len(places):
            return np.zeros(columns.shape[1])
        root, kept = inverse_root(gram[np.ix_(places, places)] + np.diag(curvatures))
        whitened = root @ columns[places[kept]]
        return np.asarray(np.einsum("ij,ij->j", whitened, whitened))

    return np.array(
        parallel_map(at, list(free_columns(objective, penalty, solution)), columns.size)
    )


def _left_out_deviances(
    objective: LikelihoodObjective, penalty: Penalty, solution: Solution
) -> Floats:
    """A Newton step without each row: eta - score q / (1 - curvature q), q = z'(H + D)^-1 z."""
    objective, solution = compact(objective, penalty, solution)
    loss = objective.loss
    values = objective.unweighted.columns(solution.columns)
    fits = objective.evaluations(solution.columns, solution.coef)
    deviances = []
    for index, (places, curvatures) in enumerate(free_columns(objective, penalty, solution)):
        fit, columns = fits[index], values[places]
        reach = np.full(len(fit.eta), objective.intercept_df / fit.curvature.sum())
        if len(places):
            if objective.options.fit_intercept:
                columns -= np.average(columns, axis=1, weights=fit.curvature)[:, None]
            root, kept = inverse_root(loss.hessian(fit, values[places]) + np.diag(curvatures))
            reach += np.sum((root @ columns[kept]) ** 2, axis=0)
        shift = fit.score * reach / (1 - fit.curvature * reach).clip(1e-3)
        deviances.append(loss.left_out_deviances(fit.eta + fit.intercept - shift))
    return np.asarray((objective.n * loss.weights * deviances)[:, loss.weights > 0])


def left_out_errors(objective: RowObjective, penalty: Penalty, solution: Solution) -> Floats:
    """(L, n) squared errors, (r_i / (1 - h_i))^2, or deviances; times weights that average 1."""
    if isinstance(objective, LikelihoodObjective):
        return _left_out_deviances(objective, penalty, solution)
    matrix, response = objective.matrix, objective.response
    if is_spectral(objective, penalty) and objective.options.factors.any():
        leverages = _ridge_leverages(objective, solution.lambdas)
    else:
        leverages = _leverages(objective, penalty, solution)
    unexplained = 1 - leverages - objective.options.fit_intercept * matrix.root_weights**2
    residuals = response - matrix.fitted(solution.columns, solution.coef)
    # Where a row fits itself exactly the formula is 0 / 0; it is predicted by the mean.
    errors = np.where(unexplained > 1e-9, residuals / unexplained.clip(1e-9), response) ** 2
    return np.asarray(objective.n * errors[:, matrix.root_weights > 0])
