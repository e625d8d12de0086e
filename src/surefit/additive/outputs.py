"""A loss with K linear predictors, taken one at a time. With one, K is 1.

Each output has a Hessian of its own. That is all of it for several responses. Classes are coupled,
so theirs only precondition conjugate gradients, and a step costs K factorizations of size m, not
one of size K m.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from surefit.arrays import Floats
from surefit.families import Family
from surefit.families.loss import Evaluation, Loss
from surefit.families.multinomial import SoftmaxLoss
from surefit.families.outputs import VectorLoss

# A Newton step for classes is found to this share of its gradient, or in so many iterations.
STEP_TOLERANCE, MOST_ITERATIONS = 0.01, 20


def evaluate(loss: Loss, fitted: Floats, near: Evaluation | None = None) -> Evaluation:
    """At (K, n) linear predictors."""
    return loss.evaluate(fitted if len(fitted) > 1 else fitted[0], near.intercept if near else 0.0)


def each_output(loss: Loss, at: Evaluation) -> list[Evaluation]:
    """Each with its own (n,) score and curvature."""
    if not isinstance(loss, VectorLoss):
        return [at]
    own = loss.weights * at.curvature * (1 - at.curvature) if is_coupled(loss) else at.curvature
    curvatures = np.broadcast_to(own, at.score.shape).clip(1e-300)
    return [at._replace(score=a, curvature=b) for a, b in zip(at.score, curvatures, strict=True)]


def is_squared_error(family: Family, loss: Loss) -> bool:
    return loss.is_squared_error if isinstance(loss, VectorLoss) else family.is_quadratic


def is_coupled(loss: Loss) -> bool:
    return isinstance(loss, SoftmaxLoss)


def seen(loss: Loss, coef: Floats) -> Floats:
    """(K, m) less what the loss is blind to: for classes, their mean."""
    return coef - coef.mean(axis=0) if is_coupled(loss) else coef


def free_share(loss: Loss) -> float:
    """Of the K outputs, the share that can vary freely."""
    return len(loss.contrasts.T) / len(loss.contrasts) if isinstance(loss, VectorLoss) else 1.0


def hessians(loss: Loss, at: Evaluation, features: Floats) -> list[Floats]:
    """(m, m) for each output. Over `free_share`, they are exact for equally likely classes."""
    if not isinstance(loss, VectorLoss):
        return [loss.hessian(at, features)]
    outputs = each_output(loss, at)
    if not is_coupled(loss):
        return [Loss.hessian(loss, outputs[0], features)] * len(outputs)
    return [Loss.hessian(loss, one, features) / free_share(loss) for one in outputs]


def coupled_step(
    loss: Loss, at: Evaluation, features: Floats, coef: Floats, scales: Floats,
    inverses: Sequence[Floats],
) -> Floats:  # fmt: skip
    """(K, m) Newton's step from `coef` for classes, with the penalty |coef / scales|^2 / 2.

    `inverses` are the inverse roots of each class's own system, in coef / scales.
    """
    chances, weighted = at.curvature, at.curvature * loss.weights
    among_intercepts = np.linalg.pinv(
        np.diag(weighted.sum(axis=1)) - weighted @ chances.T, rcond=1e-12, hermitian=True
    )

    def in_eta(change: Floats) -> Floats:
        return np.asarray(weighted * (change - np.sum(chances * change, axis=0)))

    def system(flat: Floats) -> Floats:
        pull = in_eta(scales * flat.reshape(coef.shape) @ features)
        pull -= in_eta((among_intercepts @ pull.sum(axis=1))[:, None])
        return np.asarray(flat + (scales * (pull @ features.T)).ravel())

    def preconditioned(flat: Floats) -> Floats:
        pairs = zip(inverses, flat.reshape(coef.shape), strict=True)
        return np.concatenate([inverse @ one @ inverse for inverse, one in pairs])

    downhill = scales * (at.score @ features.T) - coef / np.where(scales, scales, 1)
    operator, guess = (
        LinearOperator((coef.size,) * 2, one, dtype=float) for one in (system, preconditioned)
    )
    step = cg(operator, downhill.ravel(), rtol=STEP_TOLERANCE, maxiter=MOST_ITERATIONS, M=guess)[0]
    return np.asarray(scales * step.reshape(coef.shape))
