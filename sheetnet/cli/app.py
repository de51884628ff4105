"""The commands and their flags. Each imports what it needs when it runs, so that the others start quickly."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from sheetnet import __version__
from sheetnet.cli.terminal import progress_bar, say, say_runs, say_table, tolerate_any_console, warn
from sheetnet.errors import SheetnetError, count

BAD_INPUT = 2

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

_EXPERIMENT_HELP = "A template's name (see 'sheetnet list') or a .toml file."
ExperimentName = Annotated[str, Argument(metavar="EXPERIMENT", help=_EXPERIMENT_HELP)]
OptionalExperiment = Annotated[str | None, Argument(metavar="EXPERIMENT", help=_EXPERIMENT_HELP)]
Force = Annotated[bool, Option("--force", help="Replace files even if someone else wrote or changed them.")]
Rates = Annotated[str | None, Option(metavar="0.1,0.5", help="Learning rates, one run each.")]
Iterations = Annotated[int | None, Option(metavar="N", help="How many updates to make.")]
Epochs = Annotated[int | None, Option(metavar="N", help="How many passes to make over the data.")]
Data = Annotated[
    Path | None, Option(metavar="FILE", help="Own data: a CSV, TSV or .xlsx table. The network is chosen for you.")
]
Label = Annotated[str | None, Option(metavar="COLUMN", help="Own data: the column to predict.")]
Features = Annotated[str | None, Option(metavar="A,B", help="Own data: the input columns. Default: all the others.")]
Task = Annotated[str | None, Option(metavar="NAME", help="Own data: classification or regression. Default: inferred.")]
Hidden = Annotated[str | None, Option(metavar="5,3", help="Own data: the hidden layers' sizes, or 0 for none.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"sheetnet {__version__}")
        raise typer.Exit


@app.callback()
def _sheetnet(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Train tiny neural networks inside live Excel workbooks.

    Start with 'sheetnet build', which writes a walkthrough of backpropagation into ./workbooks/.
    Exit status: 0 done, 1 check found a mistake, 2 bad input.
    """


@app.command()
def build(
    experiment: OptionalExperiment = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Default: workbooks/NAME.xlsx. For the walkthrough, a folder."),
    ] = None,
    rates: Rates = None,
    iterations: Iterations = None,
    epochs: Epochs = None,
    force: Force = False,
    open_it: Annotated[bool, Option("--open", help="Open the workbook when it is written.")] = False,
    bias: Annotated[bool | None, Option("--bias/--no-bias", help="One neuron: whether it has a bias.")] = None,
    activation: Annotated[
        str | None, Option(metavar="NAME", help="One neuron: linear, sigmoid, tanh, relu or leaky_relu.")
    ] = None,
    weight: Annotated[float | None, Option(metavar="W", help="One neuron: its starting weight.")] = None,
    x: Annotated[float | None, Option("--input", metavar="X", help="One neuron: its input.")] = None,
    target: Annotated[float | None, Option(metavar="Y", help="One neuron: its target.")] = None,
    data: Data = None,
    label: Label = None,
    features: Features = None,
    task: Task = None,
    hidden: Hidden = None,
) -> None:
    """Write a live workbook, or the walkthrough's seven.

    \b
    sheetnet build                                  the walkthrough
    sheetnet build xor --rates 1,5 --open           a template, changed
    sheetnet build --activation sigmoid --target 1  one neuron
    sheetnet build --data marks.csv --label passed  your own data
    """
    from sheetnet.cli.building import build_workbooks
    from sheetnet.cli.choosing import Flags

    flags = Flags(rates, iterations, epochs, data, label, features, task, hidden, bias, activation, weight, x, target)
    first = build_workbooks(experiment, flags, output, force)
    if open_it and typer.launch(str(first.resolve())):
        warn(f"No program would open {first}. Open it from Excel or LibreOffice.")


@app.command("list")
def list_templates() -> None:
    """List the templates."""
    from sheetnet.experiment.catalogue import TEMPLATES, title_of

    say_table([TEMPLATES, [title_of(name) for name in TEMPLATES]])


@app.command()
def new(
    template: Annotated[str, Argument(metavar="TEMPLATE", help="A template's name (see 'sheetnet list').")],
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Default: TEMPLATE.toml.")] = None,
    force: Force = False,
) -> None:
    """Copy a template, with its data, to edit."""
    from sheetnet.experiment.catalogue import copy_template

    written = copy_template(template, output, force)
    say(*(f"Wrote {path}" for path in written), f'Edit it, then run: sheetnet build "{written[0]}"')


@app.command()
def train(
    experiment: OptionalExperiment = None,
    history: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write every iteration's cost, outputs and weights.")
    ] = None,
    save: Annotated[
        Path | None, Option(metavar="MODEL.json", help="Save the best run, for 'sheetnet predict'.")
    ] = None,
    rates: Rates = None,
    iterations: Iterations = None,
    epochs: Epochs = None,
    force: Force = False,
    data: Data = None,
    label: Label = None,
    features: Features = None,
    task: Task = None,
    hidden: Hidden = None,
) -> None:
    """Train without a workbook, so with no limit on cells."""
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
        chosen, _ = choose_experiment(experiment, Flags(rates, iterations, epochs, data, label, features, task, hidden))
        result = results.train(chosen)
        if save:
            result.model().save(save, force)
        if history:
            write_history(result, history)
    say(chosen.title, *(f"  {sentence}" for sentence in chosen.choices))
    say_runs(result)
    if history:
        say(f"Wrote {history}")
    if save:
        best = result.best
        say(f"Saved run {best.run} (rate {best.learning_rate:g}), the best by final training cost, to {save}")


@app.command()
def predict(
    model: Annotated[Path, Argument(metavar="MODEL.json", help="From 'sheetnet train --save'.")],
    data: Annotated[Path, Argument(metavar="DATA", help="A CSV, TSV or .xlsx table. Columns are matched by name.")],
) -> None:
    """Print a saved model's answers for a table, as CSV."""
    from contextlib import nullcontext

    from sheetnet.engine.model import Model
    from sheetnet.prediction import write_csv

    with progress_bar():
        answers = Model.load(model).predict(data)
    warn(*answers.attrs["notes"])
    with nullcontext() if sys.stdout.isatty() else progress_bar():
        write_csv(answers, sys.stdout if sys.stdout.isatty() else sys.stdout.buffer)


@app.command()
def check(
    experiment: ExperimentName,
    books: Annotated[list[Path], Argument(metavar="BOOK.xlsx...", help="Hand-built workbooks, or folders of them.")],
    as_json: Annotated[bool, Option("--json", help="Print the reports as JSON.")] = False,
) -> None:
    """Find the first wrong cell in hand-built workbooks."""
    from sheetnet.cli import check as command
    from sheetnet.experiment.loading import load

    raise typer.Exit(command.run(load(experiment), books, as_json))


@app.command()
def exercise(
    experiment: ExperimentName,
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="Where to write them.")] = Path(
        "exercises"
    ),
    copies: Annotated[int | None, Option(metavar="N", help="This many copies, each with its own numbers.")] = None,
    roster: Annotated[Path | None, Option(metavar="FILE", help="A copy for each name in this list or table.")] = None,
    force: Force = False,
) -> None:
    """Write self-marking fill-in workbooks, and an answer key.

    They are for practice: the answers can be dug out of each workbook.
    """
    from sheetnet.experiment.loading import load
    from sheetnet.teaching.exercises import write_exercises

    with progress_bar():
        *handouts, key = write_exercises(load(experiment), output, copies=copies, roster=roster, force=force)
    say(f"Wrote {count(len(handouts), 'exercise')} into {output}", f"Keep {key} for yourself: it is the answer key.")


def run() -> None:
    tolerate_any_console()
    # So that a polite kill removes the half-written draft, as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        try:
            app(prog_name="sheetnet")
        finally:
            sys.stdout.flush()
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
