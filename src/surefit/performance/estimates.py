"""A family's usual measures on held-out rows, with their intervals; and calibration."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from surefit.arrays import Floats, Indices
from surefit.families.measures import Figure
from surefit.families.outputs import VectorLoss
from surefit.performance.held_out import HeldOut

LEVEL = 0.95
GROUPS = 10  # for calibration
FEWEST_FOLDS = 3  # for an interval


@dataclass(frozen=True, eq=False, repr=False)
class Performance(Mapping[str, float]):
    """How well a model is expected to predict new rows: a mapping from measure to estimate.

    Attributes
    ----------
    intervals : dict
        For each measure, the ends of its 95% interval, where it has one.
    null : dict
        The same measures for a model with no predictors.
    beats_null : bool or None
        Whether the gain in any measure has a 95% interval above 0, if that is known.
    method : str
        How the estimates were made, or why there are none.
    interleaved : float or None
        For rows in time, where the estimates are for later rows: the first measure for new rows
        that lie among the old.
    later : float or None
        The reverse, for rows that only may be in time: the first measure for later rows.
    """

    estimates: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    null: dict[str, float] = field(default_factory=dict)
    beats_null: bool | None = None
    method: str = ""
    interleaved: float | None = None
    later: float | None = None

    def __getitem__(self, name: str) -> float:
        return self.estimates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.estimates)

    def __len__(self) -> int:
        return len(self.estimates)

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{name!r}: {value:.4g}" for name, value in self.items()) + "}"


def _margin(values: Floats, rounds: float) -> float:
    """Half of an interval's width, from an estimate's values without each fold in turn."""
    count, size = len(values), np.abs(values).max() or 1.0
    se = size * np.std(values / size) * np.sqrt((count - 1) * rounds)
    return float(special.stdtrit(count - 1, (1 + LEVEL) / 2) * se)


def _scores(held: HeldOut, figures: list[Figure]) -> dict[str, tuple[Floats, Floats]]:
    """For each figure: (folds, 2) its values for the model and for no predictors, and the folds'
    shares of the weight."""
    pairs = [(held.loss(fold), fold) for fold in held.folds] if figures else []
    sizes = np.array([held.whole.shares[fold.rows] @ fold.counts for fold in held.folds])
    return {
        one.name: (
            np.array([[one.of(loss, fold.eta), one.of(loss, fold.null)] for loss, fold in pairs]),
            sizes,
        )
        for one in figures
    }


def _pooled_scores(held: HeldOut, figure: Figure) -> Floats:
    """(1 + folds, 2) for the model and for no predictors: in all folds, then without each."""
    rests = (held.folds[:k] + held.folds[k + 1 :] for k in range(len(held.folds)))
    pools = (replace(held, folds=some).pooled() for some in (held.folds, *rests) if some)
    return np.array(
        [[figure.of(held.loss(one), eta) for eta in (one.eta, one.null)] for one in pools]
    )


@np.errstate(over="ignore")  # at a wild row that is held out, whose fold is then left out
def performance_of(held: HeldOut) -> Performance:
    """Each measure is the weighted mean of the folds', so that a measure of ranks never compares
    the predictions of two fits. Its interval is the jackknife's over the folds."""
    figures = held.family.figures
    found = _scores(held, [one for one in figures if one.is_agreement])
    found |= _scores(held.mixed(), [one for one in figures if not one.is_agreement])
    estimates, intervals, null, gains = {}, {}, {}, []
    for figure in figures:
        scores, sizes = found[figure.name]
        rounds = max(sizes.sum(), 1)  # repeated folds are no more evidence than one round of them
        if not (known := np.isfinite(scores).all(axis=1)).any():
            continue
        scores, weights, name = scores[known], sizes[known] / sizes[known].sum(), figure.name
        pooled = _pooled_scores(held, figure) if figure.is_pooled else None
        own, plain = weights @ scores if pooled is None else pooled[0]
        estimates[name], null[name] = (float(figure.shown(one, plain)) for one in (own, plain))
        if len(scores) < FEWEST_FOLDS:
            continue
        rest = ([own, plain] - weights[:, None] * scores) / (1 - weights[:, None])
        rest = rest if pooled is None else pooled[1:]
        if (margin := _margin(figure.shown(*rest.T), rounds)) > 1e-9 * abs(
            estimates[name]
        ) + 1e-300:
            ends = np.clip([estimates[name] - margin, estimates[name] + margin], *figure.limits)
            intervals[name] = float(ends[0]), float(ends[1])
        gain = own - plain if figure.is_agreement else plain - own
        gains.append(bool(gain > _margin(rest[:, 0] - rest[:, 1], rounds)))
    return Performance(estimates, intervals, null, any(gains) if gains else None, held.method)


def from_training_error(error: float, null_error: float, df: float, n: int) -> Performance:
    """Of least squares without its rows, by generalized cross-validation."""
    if not df <= n - 1:
        return Performance(method="The fit leaves no degrees of freedom to measure its error by.")
    own, plain = error / (1 - df / n) ** 2, null_error / (1 - min(df, 1) / n) ** 2
    estimates, null = (
        {"rmse": float(np.sqrt(one)), "r2": 1 - one / plain if plain else 0.0}
        for one in (own, plain)
    )
    return Performance(estimates, {}, null, None, "the training error and df (GCV)")


@dataclass(frozen=True, eq=False)
class Calibration:
    """Held-out rows in up to ten groups, from the lowest predictions to the highest.

    Attributes
    ----------
    predicted, observed : ndarray
        Each group's mean prediction and mean response. For Cox they are the expected and the
        observed events for each row.
    lower, upper : ndarray
        The 95% interval around `observed`, for independent rows.
    slope : float
        The best multiple of the linear predictor. Below 1 the predictions are too extreme, and
        above 1 too alike. NaN if they do not vary, or for several classes or responses.
    """

    predicted: Floats
    observed: Floats
    lower: Floats
    upper: Floats
    slope: float


def groups_of(values: Floats, counts: Floats, most: int) -> Indices:
    """0, 1, ... by rising value, of about equal counts. Equal values stay together."""
    edges = np.quantile(values, np.arange(1, most) / most, weights=counts, method="inverted_cdf")
    return np.asarray(np.unique(np.searchsorted(edges, values), return_inverse=True)[1])


def _slope(held: HeldOut) -> float:
    """By Newton's method, on what the predictors add to a fit without them."""
    pooled = held.pooled()
    loss, added, slope = held.loss(pooled), (pooled.eta - pooled.null)[None], 1.0
    for _ in range(25):
        fit = loss.evaluate(slope * added[0])
        if not (fit.curvature.any() and (information := loss.hessian(fit, added)[0, 0]) > 0):
            break
        step = float(added[0] @ fit.score / information)
        slope += np.clip(step, -1 - abs(slope), 1 + abs(slope))
        if abs(step) < 1e-8:
            return float(slope)
    return np.nan


def calibration_of(held: HeldOut) -> Calibration:
    pooled, family = held.pooled(), held.family
    loss = held.loss(pooled)
    y, weights, counts, ranked = loss.y, loss.weights, pooled.counts, pooled.eta
    if isinstance(loss, VectorLoss):  # each output of each row counts as a row
        y, ranked = loss.targets.T.ravel(), (means := loss.means(pooled.eta).ravel())
        weights, counts = (np.tile(one, family.n_outputs) for one in (weights, counts))
    elif family.has_intercept:
        means = family.link.mean(pooled.eta)
    else:
        means = loss.y - loss.evaluate(pooled.eta - loss.offset).score / loss.weights
    groups = groups_of(ranked, counts, min(GROUPS, max(round(pooled.counts.sum()) // 15, 2)))
    totals = np.bincount(groups, weights)
    predicted, observed = (np.bincount(groups, weights * one) / totals for one in (means, y))
    z = special.ndtri((1 + LEVEL) / 2)
    squares = np.bincount(groups, weights**2 / counts * (y - means) ** 2)
    centers, margins = observed, z * np.sqrt(squares) / totals
    if family.n_classes:  # Agresti and Coull's, so that a group without events has an interval
        sizes = totals**2 / np.bincount(groups, weights**2 / counts) + z**2
        centers = observed + (0.5 - observed) * z**2 / sizes
        margins = z * np.sqrt(centers * (1 - centers) / sizes)
    ends = np.clip([centers - margins, centers + margins], y.min(), y.max())
    return Calibration(
        predicted, observed, ends[0], ends[1], _slope(held) if family.n_outputs == 1 else np.nan
    )
