"""The `build` command: which workbooks to write, and where."""

from pathlib import Path

from sheetnet.cli.choosing import Flags, choose_experiment
from sheetnet.cli.terminal import progress_bar, say, say_runs
from sheetnet.errors import SheetnetError
from sheetnet.experiment.catalogue import WALKTHROUGH
from sheetnet.experiment.experiment import Experiment
from sheetnet.sheets.workbook import build_all

_FOLDER = Path("workbooks")


def build_workbooks(name: str | None, flags: Flags, output: Path | None, force: bool) -> Path:
    """Returns the first workbook's path."""
    with progress_bar():
        jobs = _jobs(name, flags, output)
        results = build_all(jobs, force)
    for at, ((experiment, path), result) in enumerate(zip(jobs, results, strict=True)):
        say(*[""] * (at > 0), f"{path}: {experiment.title}", *(f"  {each}" for each in experiment.choices))
        say_runs(result)
    return jobs[0][1]


def _jobs(name: str | None, flags: Flags, output: Path | None) -> list[tuple[Experiment, Path]]:
    if name is None and not flags.neuron_flags and not flags.data_flags:
        if output and output.suffix.lower() == ".xlsx":
            raise SheetnetError(
                f"The walkthrough is {len(WALKTHROUGH)} workbooks, so -o must be a folder. "
                f'For one, name it: sheetnet build {WALKTHROUGH[0]} -o "{output}"'
            )
        return [
            (choose_experiment(each, flags)[0], (output or _FOLDER) / f"{number}-{each}.xlsx")
            for number, each in enumerate(WALKTHROUGH, 1)
        ]
    experiment, stem = choose_experiment(name, flags)
    if output is None or (output.suffix.lower() != ".xlsx" and output.is_dir()):
        output = (output or _FOLDER) / f"{stem}.xlsx"
    return [(experiment, output)]
