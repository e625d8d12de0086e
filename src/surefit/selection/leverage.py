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

# A leverage within this of 1 is 1, but for rounding.
INTERPOLATED = 1e-9


def _ridge_parts(objective: RowObjective, lambdas: Floats) -> tuple[Floats, Floats]:
    """(L, n) the residuals, and 1 less the leverages.

    Each is what lies outside all components plus the share lambda / (e + lambda) of what lies in
    them. As differences from y and from 1 they would lose every digit near interpolation.
    """
    parts, matrix = spectrum_for(objective, lambdas), objective.matrix
    basis, free = np.column_stack([parts.free, parts.vectors]).T, parts.free.shape[1]
    left = np.pad(lambdas[:, None] / (parts.values + lambdas[:, None]), [(0, 0), (free, 0)])
    shares = np.vstack([left, np.ones(len(basis))])
    scores, everything = basis @ parts.response, np.arange(objective.p)
    if parts.matrix is not matrix:
        basis = np.linalg.lstsq(parts.matrix.columns(everything).T, basis.T)[0].T.astype(float)
    fitted, leverages = np.zeros((2, len(shares), matrix.shape[0]))
    for some in spans(len(basis), 64):
        vectors = basis[some] if parts.matrix is matrix else matrix.fitted(everything, basis[some])
        fitted += (shares[:, some] * scores[some]) @ vectors
        leverages += shares[:, some] @ vectors**2
    outside = 1 - leverages[-1] - objective.options.fit_intercept * matrix.root_weights**2
    is_apart = outside > INTERPOLATED
    residuals = fitted[:-1] + is_apart * (objective.response - fitted[-1])
    return residuals, leverages[:-1] + is_apart * outside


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
        reach /= loss.counts.clip(1)
        shift = fit.score * reach / (1 - fit.curvature * reach).clip(1e-3)
        deviances.append(loss.left_out_deviances(fit.eta + fit.intercept - shift))
    return np.asarray(
        (np.count_nonzero(loss.weights) * loss.weights * deviances)[:, loss.weights > 0]
    )


def left_out_errors(objective: RowObjective, penalty: Penalty, solution: Solution) -> Floats:
    """(L, n) squared errors, (r_i / (1 - h_i))^2, or deviances; times weights that average 1.

    Of a row that stands for several observations, one is left out.
    """
    if isinstance(objective, LikelihoodObjective):
        return _left_out_deviances(objective, penalty, solution)
    matrix, response = objective.matrix, objective.response
    if is_spectral(objective, penalty) and objective.options.factors.any():
        residuals, unexplained = _ridge_parts(objective, solution.lambdas)
    else:
        residuals = response - matrix.fitted(solution.columns, solution.coef)
        unexplained = 1 - _leverages(objective, penalty, solution)
        unexplained -= objective.options.fit_intercept * matrix.root_weights**2
        unexplained[unexplained <= INTERPOLATED] = 0
    counts, counted = objective.rows.counts.clip(1), matrix.root_weights > 0
    unexplained = (unexplained + (counts - 1)) / counts
    # Where a row fits itself exactly the formula is 0 / 0; it is predicted by the mean.
    errors = np.where(unexplained > 1e-24, residuals / unexplained.clip(1e-24), response) ** 2
    return np.asarray(counted.sum() * errors[:, counted])
