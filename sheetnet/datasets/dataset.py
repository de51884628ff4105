"""Examples made ready for a network: split into training and test rows, coded and scaled."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sheetnet.datasets.columns import Column, Examples
from sheetnet.datasets.encoding import Coding, encode_all
from sheetnet.errors import SheetnetError, count


@dataclass(frozen=True, eq=False)
class Dataset:
    # Training rows first, then test rows, each in the order of the source.
    examples: Examples
    training_rows: int
    input_codings: list[Coding]
    target_codings: list[Coding]
    # What the network chooses between. Empty for regression.
    classes: tuple[str, ...]

    @property
    def test_rows(self) -> int:
        return len(self.examples.lines) - self.training_rows

    @cached_property
    def inputs(self) -> NDArray[np.float64]:
        """A column for each example, training and test."""
        return encode_all(self.input_codings, self.examples.features)

    @cached_property
    def targets(self) -> NDArray[np.float64]:
        return encode_all(self.target_codings, self.examples.labels)

    @property
    def is_recoded(self) -> bool:
        """Whether the network sees other numbers than the ones that were typed."""
        return any(coding.is_scaled or coding.categories for coding in self.input_codings + self.target_codings)


def split(examples: Examples, test_fraction: float, strata: NDArray[Any] | None, seed: int) -> tuple[Examples, int]:
    """Move a seeded share of the rows to the end. Each stratum gives its share and keeps a row for training."""
    total = len(examples.lines)
    if not test_fraction:
        return examples, total
    groups = np.zeros(total, int) if strata is None else np.unique(strata, return_inverse=True)[1]
    sizes = np.bincount(groups)
    wanted = max(round(total * test_fraction), 1)
    if wanted > total - len(sizes):
        raise SheetnetError(
            f"test_fraction = {test_fraction:g} of {count(total, 'example')} would leave "
            f"{'nothing' if strata is None else 'a class with nothing'} to train on. Lower it, or add examples."
        )
    quotas = np.minimum((sizes * wanted) // total, sizes - 1)
    while quotas.sum() < wanted:
        quotas[np.argmax(np.where(quotas < sizes - 1, sizes * wanted / total - quotas, -np.inf))] += 1

    shuffled = np.random.RandomState([seed, 2]).permutation(total)
    is_test = np.zeros(total, bool)
    for group, quota in enumerate(quotas):
        is_test[shuffled[groups[shuffled] == group][:quota]] = True
    order = np.argsort(is_test, kind="stable")

    def reordered(columns: list[Column]) -> list[Column]:
        return [Column(column.name, column.values[order]) for column in columns]

    moved = Examples(reordered(examples.features), reordered(examples.labels), examples.lines[order], examples.notes)
    return moved, total - wanted
