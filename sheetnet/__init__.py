"""Train tiny neural networks inside live Excel workbooks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sheetnet.engine.model import Model
    from sheetnet.errors import SheetnetError
    from sheetnet.experiment.experiment import Experiment
    from sheetnet.experiment.loading import create, load
    from sheetnet.results import Result, train
    from sheetnet.sheets.workbook import build
    from sheetnet.teaching.checking.check import check
    from sheetnet.teaching.exercises import write_exercises

__version__ = "0.1.0"
__all__ = [
    "Experiment",
    "Model",
    "Result",
    "SheetnetError",
    "build",
    "check",
    "create",
    "load",
    "train",
    "write_exercises",
]

_HOMES = {
    "Experiment": "experiment.experiment",
    "Model": "engine.model",
    "Result": "results",
    "SheetnetError": "errors",
    "build": "sheets.workbook",
    "check": "teaching.checking.check",
    "create": "experiment.loading",
    "load": "experiment.loading",
    "train": "results",
    "write_exercises": "teaching.exercises",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that each command pays only for what it needs.
    if name not in _HOMES:
        raise AttributeError(f"module 'sheetnet' has no attribute {name!r}")
    return getattr(import_module(f"sheetnet.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
