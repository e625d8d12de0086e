"""Proximal Newton steps along a path, for any smooth loss.

Each step minimizes the penalty plus a quadratic model of the loss, and is kept only if the true
objective does not rise. Forming a Hessian costs as much as many steps, so one is kept while it
serves, and Anderson's method makes up for its age. The certificate is of the true gradient.

`follow` returns whenever it needs what it cannot work out, and goes on when it is called again.
"""

from typing import NamedTuple

import numpy as np

from surefit.arrays import Flags, Floats, Indices
from surefit.kernels.anderson import History, mix
from surefit.kernels.blas import add_scaled, copy
from surefit.kernels.compile import call_at, inner, kernel
from surefit.kernels.likelihood import Likelihood, evaluate, form_hessian, spreads
from surefit.kernels.path import WORK_PER_CALL, Run, Search, assess, forget
from surefit.kernels.penalty import Terms
from surefit.kernels.storage import Block, refresh

MOST_STEPS, HALVINGS = 200, 5
INNER_SHARE = 0.01  # each model is solved until this share of the violation is left
# A Hessian is renewed when a step leaves more than this share of the violation, or when the steps
# beyond the FREE_STEPS that any lambda needs have cost as much.
SLOW, FREE_STEPS = 0.6, 2
# Near a minimum, Newton steps move the linear predictor by about the tolerance. Towards a minimum
# at infinity each moves it by about 1, however small the gradient.
RUNAWAY, STEPS_BETWEEN_LOOKS = 0.1, 3
# A certified point is taken after so many such steps, if the data prove not to be separated.
DRIFTING_STEPS = 6
# Damping, as a share of the null curvature: its least, and where steps are too short to count.
LEAST_DAMPING, HOPELESS_DAMPING = 0.05, 1e4
NEAR = 0.85  # an idle column is modelled once its gradient is this share of what lets it in

# Why `follow` returns. It wants the other point evaluated, or the model formed at the current one;
# the last step may show separation; or the last solution is saturated or spread far.
DONE, PAUSED, EVALUATE, MODEL, SUSPECT, DOUBTFUL = range(6)
GO_ON = -1
# Where it goes on.
START, STARTED, BEGIN, PROPOSE, SOLVE, JUDGE, REVIEW = range(7)
# A step's linear term is from the current point, from the path carried on, or from Anderson's
# method.
PLAIN, AHEAD, MIXED = range(3)
# The entries of `counts`, of a point's `figures`, and of `levels`.
PHASE, INDEX, NOW, STEPS, DRIFTS, DEBT, HALVED, SOURCE, IS_FRESH, HAS_MODEL, LIVE = range(11)
LOSS, LEVEL, VIOLATION, OBJECTIVE, MOVED, SPREAD = range(6)
DAMPING, CONSTANT = range(2)


class Points(NamedTuple):
    """k points, among m coordinates."""

    coef: Floats  # (k, m)
    gradient: Floats  # (k, m) downhill
    figures: Floats  # (k, 6)


class Rules(NamedTuple):
    """What depends on the problem."""

    curvature: float  # of the null model
    rounding: float  # of the objective
    settled: float  # a step that moves the linear predictor less than this is not drifting
    far: float  # a fit whose linear predictor has a wider range is looked at
    may_separate: bool  # some columns may have no penalty to hold them back
    omits: bool  # the model leaves out columns that are far from entering
    order: int  # the highest, of the polynomial that carries the path on
    sweeps: bool  # the penalty is convex, and the model is solved by sweeps alone
    inner: float  # no model is solved beyond this share of the goal
    columns_per_step: float  # a Hessian of this many columns costs as much as a step


class State(NamedTuple):
    """The current point and another: a trial, or after a step the one before."""

    points: Points
    counts: Indices
    levels: Floats
    is_live: Flags  # (m,) the columns that the model is on


class Model(NamedTuple):
    """What it takes to minimize the quadratic model. It is kept from the functions that can do
    without, since each array that is passed adds to the time of compiling."""

    linear: Floats  # (2, m) its linear term, and the mismatch of its gradient
    history: History
    only: Indices  # [0]
    search: Search
    run: Run  # of one lambda
    solver: int  # the address of `solve_block`
    server: int  # and that of `serve`, or 0 if the loss is not compiled


@kernel
def serve(request: int, data: Likelihood, state: State) -> int:
    """Form the model at the current point, or evaluate the other. Returns the work done."""
    now, (coef, gradient, figures) = state.counts[NOW], state.points
    if request == MODEL:
        form_hessian(data, now, state.levels[DAMPING], state.is_live)
        return data.columns.size * len(data.columns) // 8
    own = figures[1 - now]
    level = own[LEVEL]
    if state.counts[PHASE] == JUDGE:
        level = figures[now, LEVEL]
        for j in range(coef.shape[1]):
            level -= data.means[j] * (coef[1 - now, j] - coef[now, j])
    loss, level = evaluate(data, 1 - now, coef[1 - now], level, gradient[1 - now])
    if np.isnan(state.levels[CONSTANT]):  # the first point comes with its loss
        state.levels[CONSTANT] = own[LOSS] - loss
    own[LOSS], own[LEVEL] = loss + state.levels[CONSTANT], level
    own[MOVED], own[SPREAD] = spreads(data.rows, 1 - now, data.parameters[3])
    return 8 * data.columns.size + 100 * len(data.sparse.values) + 40 * data.rows.size


@inner
def _omits_entrants(state: State, thresholds: Floats, lam: float) -> bool:
    """Whether a column that the model leaves out is active, or should become so."""
    now, count = state.counts[NOW], 0
    coef, gradient = state.points.coef[now], state.points.gradient[now]
    for j in range(len(coef)):
        count += ((abs(gradient[j]) > lam * thresholds[j]) | (coef[j] != 0)) & ~state.is_live[j]
    return count > 0


@inner
def _renew(state: State, thresholds: Floats, bar: float) -> None:
    """The new model is on the columns that are active or may soon be."""
    counts = state.counts
    coef, gradient = state.points.coef[counts[NOW]], state.points.gradient[counts[NOW]]
    counts[LIVE] = counts[DEBT] = 0
    for j in range(len(coef)):
        state.is_live[j] = (coef[j] != 0) | (abs(gradient[j]) >= bar * thresholds[j])
        counts[LIVE] += state.is_live[j]
    counts[IS_FRESH] = counts[HAS_MODEL] = 1


@inner
def _carry_on(values: Floats, lambdas: Floats, index: int, order: int, out: Floats) -> None:
    """Add the change from values[index] to lambdas[index], by a polynomial in log lambda through
    the latest rows. Row k + 1 belongs to lambdas[k]."""
    for a in range(index - 1 - order, index - 1):
        share = 1.0
        for b in range(index - 1 - order, index):
            if b != a:
                share *= np.log(lambdas[index] / lambdas[b]) / np.log(lambdas[a] / lambdas[b])
        add_scaled(out, share, values[a + 1], len(out))
        add_scaled(out, -share, values[index], len(out))


@inner
def _order(lambdas: Floats, index: int, most: int) -> int:
    """Of the polynomial that the path can be carried on by: its steps must not lengthen."""
    order = 0
    while order < min(most, index - 1):
        above, middle = lambdas[index - order - 2], lambdas[index - order - 1]
        if not (above > middle > 0 and middle / above <= 1.01 * lambdas[index - order] / middle):
            break
        order += 1
    return order


@inner
def _judge(state: State, rules: Rules, floor: float) -> int:
    """Keep the trial if the objective does not rise. If it does, the plain linear term is tried,
    then a fresh Hessian, then shorter steps, then damping."""
    counts, (coef, _, figures) = state.counts, state.points
    now = counts[NOW]
    trial = figures[1 - now]
    if trial[OBJECTIVE] <= figures[now, OBJECTIVE] + rules.rounding:
        counts[NOW], counts[IS_FRESH], counts[PHASE] = 1 - now, 0, REVIEW
        is_due = counts[STEPS] > 1 and counts[STEPS] % STEPS_BETWEEN_LOOKS == 1
        is_due = rules.may_separate and (is_due or counts[DRIFTS] > 0 or trial[LOSS] < floor)
        is_suspect = trial[MOVED] > RUNAWAY and (is_due or trial[SPREAD] > rules.far)
        return SUSPECT if is_suspect else GO_ON
    was_plain = counts[SOURCE] == PLAIN
    if was_plain and counts[IS_FRESH] and counts[HALVED] < HALVINGS:
        counts[HALVED] += 1
        for j in range(coef.shape[1]):
            coef[1 - now, j] = (coef[0, j] + coef[1, j]) / 2
        return EVALUATE
    counts[PHASE], counts[SOURCE] = PROPOSE, PLAIN
    if not was_plain:
        return GO_ON
    damping = max(4 * state.levels[DAMPING], LEAST_DAMPING * rules.curvature)
    state.levels[DAMPING] = damping * counts[IS_FRESH]
    return MODEL


@inner
def _review(state: State, rules: Rules, goal: float, omits_entrants: bool) -> int:
    """After a step, renew the Hessian; or else let the recent mismatches correct for its age."""
    counts, figures = state.counts, state.points.figures
    now, steps, damping = counts[NOW], counts[STEPS], state.levels[DAMPING]
    left, price = figures[now, VIOLATION], counts[LIVE] / rules.columns_per_step
    is_drifting = (steps > 1) & (left <= goal) & (figures[now, MOVED] > rules.settled)
    counts[DRIFTS] += is_drifting
    counts[DEBT] += steps > FREE_STEPS
    # It does most good after a lambda's first step, which lands nearest to the next solutions.
    is_old = (counts[DEBT] > 1 + price) & (steps == 1)
    is_old |= min(steps - 2 * FREE_STEPS, counts[DEBT]) > 2 * price
    is_slow = (steps > 2) & (left > SLOW * figures[1 - now, VIOLATION])
    renews = (
        (counts[HALVED] > 0) | is_drifting | (left > goal) & (is_old | is_slow | omits_entrants)
    )
    counts[PHASE], counts[SOURCE] = PROPOSE, PLAIN if renews or left <= goal else MIXED
    if renews:
        state.levels[DAMPING] = (damping >= LEAST_DAMPING * rules.curvature) * damping / 4
    return MODEL if renews else GO_ON


@inner
def _is_finished(state: State, rules: Rules, goal: float, floor: float) -> bool:
    counts, own = state.counts, state.points.figures[state.counts[NOW]]
    if state.levels[DAMPING] > HOPELESS_DAMPING * rules.curvature:
        counts[HAS_MODEL] = 0
        return True
    is_settled = (own[MOVED] <= rules.settled) | (counts[DRIFTS] >= DRIFTING_STEPS)
    is_solved = (own[VIOLATION] <= goal) & is_settled
    return bool(is_solved | (own[LOSS] < floor) | (counts[STEPS] == MOST_STEPS))


@inner
def _copy_point(target: Points, row: int, source: Points, own: int) -> None:
    for part in range(len(source)):
        copy(target[part][row], source[part][own], source[part].shape[1])


@kernel
def follow(
    block: Block, terms: Terms, state: State, model: Model, rules: Rules, data: Likelihood,
    asked: Floats, path: Points, last: int,
) -> int:  # fmt: skip
    """Solve the lambdas from counts[INDEX] to before `last`, each into the next row of `path`.

    `asked` holds the lambdas, the violations to get below, and the losses that count as saturated.
    """
    counts, (coef, gradient, figures), size = state.counts, state.points, len(state.is_live)
    linear, start, thresholds = model.linear, model.search.coef, terms.entry_thresholds
    work = 0
    while counts[INDEX] < last:
        index, now, phase, request = counts[INDEX], counts[NOW], counts[PHASE], GO_ON
        lam, goal, floor = asked[0, index], asked[1, index], asked[2, index]
        if (phase == BEGIN) | (phase == JUDGE):
            point = now if phase == BEGIN else 1 - now
            penalty, figures[point, VIOLATION] = assess(terms, lam, coef[point], gradient[point])
            figures[point, OBJECTIVE] = figures[point, LOSS] + penalty
        omits = ((phase == BEGIN) | (phase == REVIEW)) and _omits_entrants(state, thresholds, lam)
        if phase == START:
            _copy_point(state.points, 1 - now, path, index)
            counts[PHASE], request = STARTED, EVALUATE
        elif phase == STARTED:
            counts[NOW], counts[PHASE], counts[IS_FRESH] = 1 - now, BEGIN, 0
            _copy_point(path, index, state.points, 1 - now)
        elif phase == BEGIN:
            counts[PHASE], counts[SOURCE], counts[STEPS], counts[DRIFTS] = PROPOSE, AHEAD, 0, 0
            figures[now, MOVED] = 0.0
            if omits or not counts[HAS_MODEL]:
                request, state.levels[DAMPING] = MODEL, 0.0
        elif phase == PROPOSE and _is_finished(state, rules, goal, floor):
            _copy_point(path, index + 1, state.points, now)
            counts[INDEX], counts[PHASE] = index + 1, BEGIN
            if figures[now, LOSS] < floor or figures[now, SPREAD] > rules.far:
                return DOUBTFUL
        elif phase == PROPOSE:
            copy(start, coef[now], size)
            if counts[SOURCE] == MIXED:
                for j in range(size):
                    linear[1, j] = gradient[now, j] - block.gradient[j]
                mix(model.history, model.only, linear[:1], linear[1:], coef[now : now + 1])
            else:  # the linear term with which the model has the true gradient, here or ahead
                order = _order(asked[0], index, (counts[SOURCE] == AHEAD) * rules.order)
                counts[SOURCE], model.history.counts[0] = AHEAD if order else PLAIN, -1
                copy(linear[0], gradient[now], size)
                _carry_on(path.gradient, asked[0], index, order, linear[0])
                _carry_on(path.coef, asked[0], index, order, start)
                copy(block.linear, linear[0], size)
                refresh(block, start)
                for j in range(size):  # only sweeps gain from starting ahead as well
                    linear[0, j] += linear[0, j] - block.gradient[j]
                    ahead = min(max(start[j], terms.lower[j]), terms.upper[j])
                    start[j] = ahead if rules.sweeps & (ahead * coef[now, j] > 0) else coef[now, j]
            for j in range(size):
                block.linear[j] = linear[0, j] * state.is_live[j]
            counts[PHASE], counts[HALVED], counts[STEPS] = SOLVE, 0, counts[STEPS] + 1
            model.run.lambdas[0] = lam
            model.run.targets[0] = max(INNER_SHARE * figures[now, VIOLATION], rules.inner * goal)
        elif phase == SOLVE:
            arguments = block, terms, model.search, model.run, model.only[0]
            if work > WORK_PER_CALL or not call_at(model.solver, arguments):
                return PAUSED
            copy(coef[1 - now], start, size)
            counts[PHASE], request = JUDGE, EVALUATE
        elif phase == JUDGE:
            request = _judge(state, rules, floor)
        else:
            request = _review(state, rules, goal, omits)
        if request == MODEL:
            _renew(state, thresholds, NEAR * lam * rules.omits)
            forget(block)
        if request != GO_ON:
            if (
                not model.server
                or request == SUSPECT
                or (request == MODEL and not len(data.columns))
            ):
                return request
            work += call_at(model.server, (request, data, state))
    return DONE
