"""The built-in templates, in reading order."""

from importlib import import_module
from pathlib import Path

FOLDER = Path(import_module("sheetnet.templates").__path__[0])

WALKTHROUGH = [
    "single-weight",
    "single-weight-bias",
    "single-weight-sigmoid",
    "single-weight-bias-sigmoid",
    "two-outputs",
    "saturated-sigmoid",
    "complete-network",
]
TEMPLATES = [
    *WALKTHROUGH,
    "xor",
    "deep-relu",
    "vanishing-gradient",
    "activations",
    "aggregations",
    "optimizers",
    "line-fit",
    "iris",
    "digits",
    "mazur",
    "no-bias-2-2-2",
]


def template_path(name: str) -> Path:
    return FOLDER / f"{name}.toml"
