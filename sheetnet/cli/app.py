"""The commands and their flags. Each imports what it needs when it runs, so that the others start quickly."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click
from click import argument, option

from sheetnet import __version__
from sheetnet.cli.terminal import progress_bar, say, say_runs, say_table, tolerate_any_console, warn
from sheetnet.errors import SheetnetError, count

BAD_INPUT = 2

Command = Callable[..., None]
_FORCE = option("--force", is_flag=True, help="Replace files even if someone else wrote or changed them.")
_EXPERIMENT_FLAGS = [
    option("--rates", metavar="0.1,0.5", help="Learning rates, one run each."),
    option("--iterations", type=int, metavar="N", help="How many updates to make."),
    option("--epochs", type=int, metavar="N", help="How many passes to make over the data."),
    option("--data", type=Path, metavar="FILE", help="Own data: a CSV, TSV or .xlsx table."),
    option("--label", metavar="COLUMN", help="Own data: the column to predict."),
    option("--features", metavar="A,B", help="Own data: the input columns. Default: the others."),
    option("--task", metavar="NAME", help="Own data: classification or regression. Default: inferred."),
    option("--hidden", metavar="5,3", help="Own data: hidden layer sizes, or 0. Default: chosen."),
    option("--bias/--no-bias", default=None, help="One neuron: whether it has a bias."),
    option("--activation", metavar="NAME", help="One neuron: linear, sigmoid, tanh, relu or leaky_relu."),
    option("--weight", type=float, metavar="W", help="One neuron: its starting weight."),
    option("--input", type=float, metavar="X", help="One neuron: its input."),
    option("--target", type=float, metavar="Y", help="One neuron: its target."),
]


def _experiment_flags(command: Command) -> Command:
    """The fields of `choosing.Flags`."""
    for flag in reversed(_EXPERIMENT_FLAGS):
        command = flag(command)
    return command


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InOrder, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, message="sheetnet %(version)s")
def app() -> None:
    """Train tiny neural networks inside live Excel workbooks.

    Start with 'sheetnet build', which writes a walkthrough of backpropagation into ./workbooks/.
    EXPERIMENT is always a template's name (see 'sheetnet list') or a .toml file.

    Exit status: 0 done, 1 check found a mistake, 2 bad input.
    """


@app.command()
@argument("experiment", required=False)
@option(
    "-o", "--output", type=Path, metavar="FILE", help="Default: workbooks/NAME.xlsx. For the walkthrough, a folder."
)
@option("--open", "open_it", is_flag=True, help="Open the workbook when it is written.")
@_FORCE
@_experiment_flags
def build(experiment: str | None, output: Path | None, open_it: bool, force: bool, **flags: Any) -> None:
    """Write a live workbook, or the walkthrough's seven.

    EXPERIMENT is a template's name (see 'sheetnet list') or a .toml file.

    \b
    sheetnet build                                  the walkthrough
    sheetnet build xor --rates 1,2,8 --open         a template, changed
    sheetnet build --bias --weight -1 --target 5    one neuron
    sheetnet build --data marks.csv --label passed  your own data
    """
    from sheetnet.cli.building import build_workbooks
    from sheetnet.cli.choosing import Flags

    first = build_workbooks(experiment, Flags(**flags), output, force)
    if open_it and click.launch(str(first.resolve())):
        warn(f"No program would open {first}. Open it from Excel or LibreOffice.")


@app.command("list")
def list_templates() -> None:
    """List the templates."""
    from sheetnet.experiment.catalogue import TEMPLATES, title_of

    say_table([TEMPLATES, [title_of(name) for name in TEMPLATES]])


@app.command()
@argument("template")
@option("-o", "--output", type=Path, metavar="FILE", help="Default: TEMPLATE.toml.")
@_FORCE
def new(template: str, output: Path | None, force: bool) -> None:
    """Copy a template, with its data, to edit."""
    from sheetnet.experiment.catalogue import copy_template

    written = copy_template(template, output, force)
    say(*(f"Wrote {path}" for path in written), f'Edit it, then run: sheetnet build "{written[0]}"')


@app.command()
@argument("experiment", required=False)
@option("--history", type=Path, metavar="FILE.csv", help="Write every iteration's cost, outputs and weights.")
@option("--save", type=Path, metavar="MODEL.json", help="Save the best run, for 'sheetnet predict'.")
@_FORCE
@_experiment_flags
def train(experiment: str | None, history: Path | None, save: Path | None, force: bool, **flags: Any) -> None:
    """Train without a workbook, so with no limit on cells.

    EXPERIMENT is a template's name (see 'sheetnet list') or a .toml file.
    """
    from sheetnet import results
    from sheetnet.cli.choosing import Flags, choose_experiment
    from sheetnet.engine.model import is_model
    from sheetnet.files import check_replaceable
    from sheetnet.history import is_history, write_history

    if history and save and history.resolve() == save.resolve():
        raise SheetnetError(f"--history and --save both name {save}. Give each its own file.")
    for path, is_ours in ((history, is_history), (save, is_model)):
        if path:
            check_replaceable(path, is_ours, force)
    with progress_bar():
        chosen, _ = choose_experiment(experiment, Flags(**flags))
        result = results.train(chosen)
        if history:
            write_history(result, history)
    say(chosen.title, *(f"  {sentence}" for sentence in chosen.choices))
    say_runs(result)
    if history:
        say(f"Wrote {history}")
    if save:
        best = result.best
        result.model().save(save, force)
        say(f"Saved run {best.run} (rate {best.learning_rate:g}), the best by final training cost, to {save}")


@app.command()
@argument("model", type=Path, metavar="MODEL.json")
@argument("data", type=Path)
def predict(model: Path, data: Path) -> None:
    """Print a saved model's answers for a table, as CSV.

    MODEL.json comes from 'sheetnet train --save'. DATA is a CSV, TSV or .xlsx table; columns are matched by name.
    """
    from sheetnet.engine.model import Model
    from sheetnet.prediction import write_csv

    with progress_bar():
        answers = Model.load(model).predict(data)
    warn(*answers.attrs["notes"])
    with nullcontext() if sys.stdout.isatty() else progress_bar():
        write_csv(answers, sys.stdout if sys.stdout.isatty() else sys.stdout.buffer)


@app.command()
@argument("experiment")
@argument("books", type=Path, nargs=-1, required=True, metavar="BOOK.xlsx...")
@option("--json", "as_json", is_flag=True, help="Print the reports as JSON.")
def check(experiment: str, books: tuple[Path, ...], as_json: bool) -> None:
    """Find the first wrong cell in hand-built workbooks.

    EXPERIMENT is the network that was set, such as mazur or no-bias-2-2-2. A folder stands for the workbooks in it.
    """
    from sheetnet.cli import check as command
    from sheetnet.experiment.loading import load

    sys.exit(command.run(load(experiment), list(books), as_json))


@app.command()
@argument("experiment")
@option("-o", "--output", type=Path, default="exercises", metavar="FOLDER", help="Default: exercises.")
@option("--copies", type=int, metavar="N", help="This many copies, each with its own numbers.")
@option("--roster", type=Path, metavar="FILE", help="A copy for each name in this list or table.")
@_FORCE
def exercise(experiment: str, output: Path, copies: int | None, roster: Path | None, force: bool) -> None:
    """Write self-marking exercises and an answer key.

    They are for practice: the answers can be dug out of each workbook.
    """
    from sheetnet.experiment.loading import load
    from sheetnet.teaching.exercises import write_exercises

    with progress_bar():
        *handouts, key = write_exercises(load(experiment), output, copies=copies, roster=roster, force=force)
    say(f"Wrote {count(len(handouts), 'exercise')} into {output}", f"Keep {key} for yourself: it is the answer key.")


def run() -> None:
    tolerate_any_console()
    # Unwinding removes a half-written draft. Click's own status for Ctrl-C is 1, which here means a mistake was found.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda number, frame: sys.exit(128 + number))
    try:
        try:
            app(prog_name="sheetnet")
        finally:
            print(end="", flush=True)
    except SheetnetError as error:
        warn(f"sheetnet: {error}")
        sys.exit(BAD_INPUT)
    except MemoryError:
        warn("sheetnet: There is not enough memory. Use fewer iterations, runs or examples.")
        sys.exit(BAD_INPUT)
    except OSError as error:
        # Python would try to flush the broken stream again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            warn(f"sheetnet: Cannot use {error.filename or 'standard output'}: {error.strerror}.")
        sys.exit(BAD_INPUT)
