"""Choose a penalty and a lambda."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from surefit.errors import InputError
from surefit.families.measures import DEVIANCE
from surefit.objective.base import Objective
from surefit.objective.kinds import (
    GramObjective,
    RowObjective,
    is_dependent,
    with_structure,
)
from surefit.objective.partitioned import PartitionedObjective
from surefit.penalties import Lasso
from surefit.selection.comparison import (
    Candidate,
    Entry,
    Verdict,
    compare,
    default_candidates,
    race,
)
from surefit.selection.constants import (
    EXPANSIONS,
    INFORMATION_PER_DF,
    MODEL_ERROR,
    MODEL_ERROR_SHARE,
    STRETCH,
)
from surefit.selection.criteria import SURE, Criterion, CrossValidation, DfCriterion
from surefit.selection.curves import Curve, curve_of_scores, on_customary_scale
from surefit.selection.dependence import follows_row_order, twins
from surefit.selection.estimators import (
    ByFormula,
    ByPerturbation,
    Estimator,
    estimator_for,
    has_formula,
)
from surefit.selection.local import expansion_at, pilot_model
from surefit.selection.noise import noise_level, noise_of
from surefit.selection.outliers import one_row_columns
from surefit.selection.partitioned import model_folds
from surefit.selection.scores import Scores
from surefit.selection.search import Scan, pick, scan
from surefit.selection.tuning import Tuning, doubt_about_sure, suited
from surefit.solvers.grid import GridRequest, extended
from surefit.solvers.paths import BEYOND_ALL, has_converged, within_cap
from surefit.solvers.procedure import Procedure
from surefit.solvers.solution import Solution


@dataclass(frozen=True, eq=False)
class Choice:
    objective: Objective  # with what was learnt of its rows and columns
    procedure: Procedure
    solution: Solution  # the path, as far as it was scored
    index: int
    criterion: Criterion
    curve: Curve
    comparison: tuple[Candidate, ...]
    reason: str  # why this one, in words
    again: Callable[[Objective], "Choice"]  # the whole search, on other rows
    is_order_guessed: bool = False  # the objective's rows only seem to be in time


@dataclass(frozen=True, eq=False)
class Search:
    """What the user asked for."""

    procedures: Sequence[Procedure] | None  # None for the default candidates
    request: GridRequest
    tuning: Tuning

    def __call__(self, objective: Objective, solved: Solution | None = None) -> Choice:
        """`solved` is the path of the only procedure, if that is at hand."""
        objective = self._prepared(objective)
        tuning, choice = suited(objective, self.tuning), None
        if isinstance(objective, PartitionedObjective):
            return self._in_passes(objective, tuning, solved)
        doubt = doubt_about_sure(objective, tuning) if tuning.is_default else ""
        if isinstance(tuning.criterion, SURE) and (model := pilot_model(objective)):
            choice = self._by_model(objective, model, tuning, solved)
            if choice is None:
                doubt = "The loss is too far from quadratic for SURE"
                tuning = (
                    replace(tuning, criterion=CrossValidation()) if tuning.is_default else tuning
                )
        choice = choice or self._directly(objective, tuning, solved)
        if doubt and tuning.is_default:
            choice = replace(choice, reason=f"{choice.reason} {doubt}, so CV was used.".strip())
        return _with_order(choice)

    def _in_passes(
        self, objective: PartitionedObjective, tuning: Tuning, solved: Solution | None
    ) -> Choice:
        """Every criterion goes by the quadratic model. Failing that, only closed forms are left."""
        if tuning.measure != DEVIANCE.name:
            raise InputError(f"measure={tuning.measure!r} needs the rows in memory. Leave it out.")
        if isinstance(tuning.criterion, CrossValidation):
            tuning = replace(tuning, folds=model_folds(objective, tuning.folds, tuning.seed))
        model = pilot_model(objective)
        if model and (choice := self._by_model(objective, model, tuning, solved)):
            return choice
        procedures = self.procedures or [Procedure(Lasso())]
        is_smooth = all(has_formula(objective, one, 0.0) for one in procedures)
        if not (is_smooth and isinstance(tuning.criterion, DfCriterion)):
            raise InputError(
                "The loss is too far from quadratic to make this choice without the rows in "
                "memory, as when classes are all but separated. Use the lasso or ridge, and SURE."
            )
        choice = replace(self, procedures=procedures)._directly(objective, tuning, solved)
        why = "The loss is too far from quadratic to compare penalties, so the lasso was used."
        return choice if self.procedures else replace(choice, reason=why)

    def _prepared(self, objective: Objective) -> Objective:
        if self.procedures is None and len(lone := one_row_columns(objective)):
            lower, upper = objective.options.lower.copy(), objective.options.upper.copy()
            lower[lone] = upper[lone] = 0
            objective = replace(
                objective, options=replace(objective.options, lower=lower, upper=upper)
            )
        if not isinstance(objective, RowObjective) or is_dependent(objective):
            return objective
        return (
            objective
            if (found := twins(objective)) is None
            else with_structure(objective, clusters=found)
        )

    def _enter(self, objective: Objective, estimator: Estimator, procedure: Procedure) -> Entry:
        owner = objective if procedure.penalty.selects else estimator.objective
        grid = procedure.grid(owner, self.request)
        if self.request.is_default:
            grid = grid[:: estimator.stride]
        found = scan(
            estimator, procedure, extended(grid, procedure.penalty, self.request), len(grid)
        )
        return Entry(found, pick(estimator.objective, found.scores))

    def _entries(
        self, objective: Objective, scored: Objective, tuning: Tuning
    ) -> tuple[Estimator, list[Entry]]:
        if self.procedures is not None:
            estimator = estimator_for(scored, self.procedures, tuning)
            return estimator, [self._enter(objective, estimator, one) for one in self.procedures]
        candidates, tuning = (
            default_candidates(objective),
            replace(tuning, is_rough=tuning.is_default),
        )
        estimator = estimator_for(scored, list(map(Procedure, candidates)), tuning)
        return estimator, race(
            scored, candidates, lambda one: self._enter(objective, estimator, Procedure(one))
        )

    def _empty(self, estimator: Estimator, lasso: Entry) -> Scores | None:
        """The score of the model with no penalized predictor, if that is a candidate."""
        if (
            self.procedures is not None
            or self.request.lambdas is not None
            or not lasso.scan.lambdas[0]
        ):
            return None
        return scan(
            estimator, lasso.scan.procedure, BEYOND_ALL * lasso.scan.lambdas[:1], 1, True
        ).scores

    def _sharpened(
        self, objective: Objective, estimator: Estimator, entry: Entry, tuning: Tuning
    ) -> tuple[Estimator, Scan]:
        """Draws are needed only to compare a convex penalty fairly. Their noise raises lambda."""
        procedure, scored = entry.scan.procedure, estimator.objective
        if (
            not isinstance(estimator, ByPerturbation)
            or is_dependent(scored)
            or not has_formula(scored, procedure, 0.0)
        ):
            return estimator, entry.scan
        estimator = ByFormula(scored, estimator.criterion, noise_of(scored, tuning.noise_variance))
        return estimator, self._enter(objective, estimator, procedure).scan

    def _directly(self, objective: Objective, tuning: Tuning, solved: Solution | None) -> Choice:
        estimator, entries = self._entries(objective, objective, tuning)
        empty = self._empty(estimator, entries[0])
        verdict = compare(objective, entries, empty)
        estimator, best = self._sharpened(
            objective, estimator, entries[max(verdict.winner, 0)], tuning
        )
        solution = solved or best.solution or best.procedure.solve(objective, best.lambdas)
        table = _table(objective, tuning, entries, empty, verdict)
        return self._choice(objective, estimator, best, solution, table, verdict, tuning)

    def _by_model(
        self, objective: Objective, model: GramObjective, tuning: Tuning, solved: Solution | None
    ) -> Choice | None:
        """Compare on the quadratic model, and solve only the winner on the true loss.

        Its scores are then corrected to that loss. None if the model proves too far out, even when
        formed again about the winner.
        """
        variance = noise_of(objective, None).variance
        modelled = replace(tuning, noise_variance=variance)
        for _ in range(EXPANSIONS):
            estimator, entries = self._entries(objective, model, modelled)
            if (empty := self._empty(estimator, entries[0])) is not None:
                lasso, first = entries[0].scan.procedure, BEYOND_ALL * entries[0].scan.lambdas[:1]
                true, own = (lasso.solve(one, first).errors for one in (objective, model))
                empty = empty.shifted(true - own)
            verdict = compare(model, entries, empty)
            estimator, best = self._sharpened(
                objective, estimator, entries[max(verdict.winner, 0)], modelled
            )
            place = pick(model, best.scores)
            lambdas = best.lambdas[: place + STRETCH]
            solution = (solved or best.procedure.solve(objective, lambdas))[: len(lambdas)]
            own = (best.solution or best.procedure.solve(model, lambdas)).errors
            count = min(len(solution), len(own))
            if count <= place:
                return None
            information, expanded = expansion_at(objective, solution[place : place + 1])
            if (
                not objective.family.has_dispersion
                and information < INFORMATION_PER_DF * best.scores.df[place]
            ):
                return None
            corrections = solution.errors[:count] - own[:count]
            gain = objective.null_error - solution.errors[place]
            if abs(corrections[place]) <= max(
                MODEL_ERROR * variance / objective.n, MODEL_ERROR_SHARE * gain
            ):
                # The model's own errors still say how far the path counts: at its start the
                # corrections are large, and could pass for a turn.
                scores = best.scores.at(slice(count))
                scores = scores.shifted(corrections)._replace(errors=scores.errors)
                best = replace(best, lambdas=lambdas[:count], scores=scores)
                table = _table(objective, tuning, entries, empty, verdict)
                return self._choice(objective, estimator, best, solution, table, verdict, tuning)
            model = expanded()
        return None

    def _choice(
        self, objective: Objective, estimator: Estimator, best: Scan, solution: Solution,
        table: list[Candidate], verdict: Verdict, tuning: Tuning,
    ) -> Choice:  # fmt: skip
        penalty, reason = best.procedure.penalty, verdict.reason
        solution = within_cap(objective, solution[: len(best.lambdas)])
        scores = best.scores.at(slice(len(solution)))
        scores = scores._replace(
            converged=scores.converged & has_converged(objective, penalty, solution)
        )
        steady = scores
        if objective.family.is_robust:  # outliers swell the error of all scores alike
            most = noise_level(objective, scores.errors) * np.sqrt(2 / objective.n)
            steady = scores._replace(se=np.minimum(scores.se, most))
        index = 0 if verdict.winner < 0 else pick(estimator.objective, steady, tuning.one_se)
        if tuning.one_se and verdict.winner >= 0:
            reason = (
                f"{reason} Lambda is the largest within one standard error of the best.".strip()
            )
        curve = curve_of_scores(objective, estimator.method(penalty), solution, scores, tuning)
        return Choice(
            objective,
            best.procedure,
            solution,
            index,
            tuning.criterion,
            curve,
            tuple(table),
            reason,
            self,
        )


def _table(
    objective: Objective,
    tuning: Tuning,
    entries: list[Entry],
    empty: Scores | None,
    verdict: Verdict,
) -> list[Candidate]:
    rows = [(one.scan.procedure.penalty, one.scan.lambdas[one.place], one.score) for one in entries]
    if empty is not None:
        rows.append((rows[0][0], entries[0].scan.lambdas[0], empty.values[0]))
    scores, errors = on_customary_scale(
        objective, tuning, np.array([row[2] for row in rows]), np.array(verdict.errors)
    )
    return [
        Candidate(
            penalty,
            float(lam),
            float(scores[k]),
            float(errors[k]),
            k == verdict.winner % len(rows),
            k == len(entries),
        )
        for k, (penalty, lam, _) in enumerate(rows)
    ]


def _with_order(choice: Choice) -> Choice:
    """With the rows in time, if its residuals follow their order. That is for the figures: the
    order of the rows never changes a fit."""
    objective, point = choice.objective, choice.solution[choice.index : choice.index + 1]
    if not isinstance(objective, RowObjective) or is_dependent(objective):
        return choice
    if objective.family.n_outputs > 1 or not follows_row_order(objective, point):
        return choice
    ordered = with_structure(objective, order=np.arange(float(len(objective.response))))
    return replace(choice, objective=ordered, is_order_guessed=True)


def choose(
    objective: Objective, procedures: Sequence[Procedure] | None, request: GridRequest,
    tuning: Tuning, solved: Solution | None = None,
) -> Choice:  # fmt: skip
    """The best of `procedures`, or of the default ones. `solved` is the only one's path."""
    return Search(procedures, request, tuning)(objective, solved)
