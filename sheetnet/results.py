"""Training without a workbook, and what comes of it."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sheetnet import limits, verdicts
from sheetnet.engine import quantities as q
from sheetnet.engine import step
from sheetnet.engine.tape import Quantity, Tape, Tensor
from sheetnet.engine.training import Course, Problem, Run, train_runs
from sheetnet.errors import SheetnetError
from sheetnet.experiment.experiment import Experiment
from sheetnet.experiment.loading import as_experiment
from sheetnet.formula.evaluate import evaluate
from sheetnet.formula.expr import Const, Expr, Span
from sheetnet.notation import Notation, numbered

if TYPE_CHECKING:
    import pandas as pd

    from sheetnet.engine.model import Model

# The history has outputs for this many examples at most, so that it stays a table that one can open.
_HISTORY_EXAMPLES = 10


@dataclass(frozen=True)
class Outcome:
    """One row of the summary. Accuracies are None for regression, and test figures without test rows."""

    run: int
    variant: str
    learning_rate: float
    final_cost: float
    converged_at: int | None
    verdict: str
    reason: str
    accuracy: float | None = None
    test_cost: float | None = None
    test_accuracy: float | None = None


def train(experiment: Experiment | str | os.PathLike[str]) -> "Result":
    """Train every run of an experiment."""
    experiment = as_experiment(experiment)
    schedule = experiment.schedule
    per_iteration = 3 + (3 * schedule.batch_size if schedule.is_batched else 0)
    per_iteration += sum(len(run.start) * (1 + len(run.optimizer.memory)) + 3 for run in experiment.runs)
    if schedule.iterations > (fitting := min(limits.HISTORY_VALUES // per_iteration, limits.ITERATIONS)):
        raise SheetnetError(
            f"{schedule.iterations:,} iterations are too many: training keeps every iteration's weights, up to "
            f"{limits.HISTORY_VALUES:,} numbers and {limits.ITERATIONS:,} iterations. {fitting:,} iterations would fit."
        )
    return Result(experiment, train_runs(experiment.problem, experiment.runs))


class Result:
    def __init__(self, experiment: Experiment, courses: list[Course]) -> None:
        self.experiment, self.courses = experiment, courses

    @cached_property
    def outcomes(self) -> list[Outcome]:
        problem = self.experiment.problem
        judged = [self._judged(*pair) for pair in zip(self.experiment.runs, self.courses, strict=True)]
        shared = verdicts.circumstances(
            problem.schedule,
            _span(problem.inputs.T),
            _span(problem.targets.T),
            _span(problem.targets[0]),
            Const(verdicts.CONVERGED_BELOW),
            [Const(costs[-1]) for costs, _ in judged],
            _keep,
        )
        outcomes = []
        for at, (run, course, (costs, accuracy)) in enumerate(
            zip(self.experiment.runs, self.courses, judged, strict=True)
        ):
            view = _ValuesView(problem, run, course)
            judgement = verdicts.judge(view, _span(np.minimum(costs, 1e300)), shared, _keep, _count_unsettled)
            converged_at = evaluate(judgement.converged_at)
            outcomes.append(
                Outcome(
                    at + 1,
                    self.experiment.variant(run),
                    run.learning_rate,
                    float(costs[-1]),
                    None if converged_at == verdicts.NEVER else int(converged_at),
                    evaluate(judgement.verdict),
                    evaluate(judgement.reason),
                    float(accuracy[-1]) if problem.has_classes else None,
                    *self._tested(run, course),
                )
            )
        return outcomes

    @property
    def best(self) -> Outcome:
        """The run with the lowest final cost, of those that did not diverge. Test rows have no say."""
        return min(self.outcomes, key=lambda each: (each.verdict == verdicts.DIVERGED, each.final_cost))

    @cached_property
    def summary(self) -> "pd.DataFrame":
        """A row for each run."""
        import pandas as pd

        frame = pd.DataFrame(map(vars, self.outcomes)).astype({"converged_at": "Int64"})
        unused = [
            name
            for name in ("variant", "accuracy", "test_cost", "test_accuracy")
            if getattr(self.best, name) in (None, "")
        ]
        return frame.drop(columns=unused)

    @cached_property
    def history(self) -> "pd.DataFrame":
        """A row for each iteration of each run."""
        import pandas as pd

        runs = [self.history_columns(at) for at in range(len(self.courses))]
        return pd.DataFrame({name: np.concatenate([run[name] for run in runs]) for name in runs[0]}, copy=False)

    def history_columns(self, at: int) -> dict[str, Tensor]:
        problem, run, course = self.experiment.problem, self.experiment.runs[at], self.courses[at]
        rows = len(course.costs)
        columns = {
            "run": np.full(rows, at + 1),
            "learning_rate": np.full(rows, float(run.learning_rate)),
            "iteration": np.arange(rows),
            "cost": course.costs,
        }
        shown = problem.inputs[:, :_HISTORY_EXAMPLES]
        outputs = _final_pass(run, course.weights, shown, Tape(problem.constants))[2]
        for example in range(shown.shape[1]):
            for output in range(len(problem.targets)):
                suffix = f"_example{example + 1}" if problem.schedule.examples > 1 else ""
                columns[numbered("a", output, len(problem.targets)) + suffix] = outputs[:, output, example]
        columns |= dict(zip(Notation(run.network, True).parameters, course.weights.T, strict=True))
        if problem.schedule.is_batched:
            columns["epoch"] = problem.schedule.epochs + 1
        if problem.has_classes:
            columns["accuracy"] = course.right / problem.schedule.sizes
        return columns

    def model(self, run: int | None = None) -> "Model":
        """A run's trained network, by its number from 1. By default the best run's."""
        from sheetnet.engine.model import Model

        if run is not None and not 1 <= run <= len(self.courses):
            raise SheetnetError(f"There is no run {run}: the runs are numbered from 1 to {len(self.courses)}.")
        outcome = self.best if run is None else self.outcomes[run - 1]
        if outcome.verdict == verdicts.DIVERGED:
            which = "Every run" if run is None else f"Run {run}"
            raise SheetnetError(f"{which} diverged, so there is no trained network to keep. Lower the learning rate.")
        experiment, at = self.experiment, outcome.run - 1
        return Model.trained(
            experiment.title,
            outcome.run,
            outcome.learning_rate,
            experiment.runs[at].network,
            self.courses[at].weights[-1],
            experiment.problem.constants,
            experiment.dataset,
        )

    def _judged(self, run: Run, course: Course) -> tuple[Tensor, Tensor]:
        """Cost and accuracy by iteration or, with batches, at the start and then by period."""
        schedule, averages = self.experiment.schedule, run.network.averages
        if not schedule.is_batched:
            return course.costs, course.right / schedule.examples

        def means(amounts: Tensor) -> Tensor:
            totals = np.add.reduceat(amounts[: schedule.periods[-1]], schedule.periods[:-1])
            return totals / np.diff(schedule.rows_before(schedule.periods))

        loss, accuracy = self._priced(run, run.start, schedule.last_period)
        with np.errstate(over="ignore"):
            losses = np.append(loss, means(course.costs * (schedule.sizes if averages else 1)))
            return losses * (1 if averages else schedule.examples), np.append(accuracy or 0, means(course.right))

    def _tested(self, run: Run, course: Course) -> tuple[float | None, float | None]:
        dataset = self.experiment.dataset
        rows = slice(dataset.training_rows, None)
        return self._priced(run, course.weights[-1], rows) if dataset.test_rows else (None, None)

    def _priced(self, run: Run, weights: Tensor, rows: Tensor | slice) -> tuple[float, float | None]:
        """The mean loss and the accuracy of some weights on some examples."""
        dataset, tape = self.experiment.dataset, Tape(self.experiment.problem.constants)
        _, z, a = _final_pass(run, weights, dataset.inputs[:, rows], tape)
        y = dataset.targets[:, rows]
        with np.errstate(all="ignore"):
            loss = float(np.nan_to_num(step.losses(run.network, z, a, y, tape).mean(), nan=np.inf, posinf=np.inf))
        return loss, float(step.is_right(run.network, a, y, tape).mean()) if dataset.classes else None


def _final_pass(run: Run, weights: Tensor, inputs: Tensor, tape: Tape) -> step.LayerPass:
    with np.errstate(all="ignore"):
        return step.forward(run.network, run.network.unpack(weights), inputs, tape)[-1]


def _span(values: Tensor) -> Span:
    """Values in the shape of a block of cells that stands on no sheet."""
    return Span("", 1, 1, len(values), values.size // len(values), values.ravel())


def _keep(label: str, expr: Expr) -> Expr:
    return Const(evaluate(expr))


def _count_unsettled(costs: Span, bar: Expr) -> Expr:
    return Const(float(np.max(np.flatnonzero(costs.value > evaluate(bar)) + 1, initial=0)))


class _ValuesView(Tape):
    """A `verdicts.RunView` with no sheet. It replays the last epoch's steps and keeps what they note."""

    def __init__(self, problem: Problem, run: Run, course: Course) -> None:
        super().__init__(problem.constants)
        schedule, self.network, self._course = problem.schedule, run.network, course
        self.rate: Expr = Const(run.learning_rate)
        self.last_rate: Expr = Const(course.rates[-1])
        self.stopped_at: Expr = Const(course.stopped_at or 0)
        best_share = schedule.so_far_in_epoch(course.right).max() / schedule.examples
        self.met_accuracy: Expr = Const(float(best_share >= (problem.stop_at_accuracy or np.inf)))

        recent = slice(-schedule.batches_per_epoch, None)
        self._counted, self._layer = schedule.is_member(recent), 0
        self._noted: dict[Quantity, Tensor] = {}
        x, y = (table[:, schedule.members[recent]].swapaxes(0, 1) for table in (problem.inputs, problem.targets))
        self._noted[q.INPUT] = x
        weights = run.network.unpack(course.weights[recent])
        with np.errstate(all="ignore"):
            passes = step.forward(run.network, weights, x, self)
            self._gradient = step.backward(run.network, weights, passes, y, schedule.batch_size, self)[-1]

    def at(self, layer: int) -> Any:
        self._layer = layer
        return self

    def note(self, quantity: Quantity, tensor: Tensor) -> Tensor:
        if self._layer == self.network.last:
            self._noted[quantity] = tensor
        return tensor

    def trained(self, quantity: Quantity, layer: int, iteration: int) -> Span:
        values = self._gradient if quantity is q.GRADIENT else self._course.weights[iteration]
        return _span(values[self.network.trained_in(layer)])

    def latest(self, quantity: Quantity, places: range) -> Span:
        return _span(self._noted[quantity][:, places].swapaxes(1, 2)[self._counted])
