"""How the mathematics reports what it computes.

Each named intermediate result passes through `Tape.note`. Training uses the plain tape below, which keeps nothing.
A workbook runs the same code once on symbols, with a tape that turns every note into a column.

Shapes follow the textbooks: a row for each neuron and a column for each example, after any leading axes.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

Tensor = NDArray[Any]
Phase = Literal["data", "weights", "forward", "cost", "backward", "update"]
Extent = Literal["neuron", "pair", "layer", "weight", "step"]


@dataclass(frozen=True, eq=False)
class Quantity:
    """A named result. `symbol` and `meaning` are patterns that `notation` fills in for each neuron or weight."""

    symbol: str
    meaning: str
    phase: Phase
    # What there is one of. The first three are also one for each example.
    extent: Extent
    # Orders the quantities of one phase and layer so that each comes after those that it uses.
    rank: int = 0

    @property
    def per_example(self) -> bool:
        return self.extent in ("neuron", "pair", "layer")


@dataclass(frozen=True)
class Constant:
    """A number that the mathematics uses and that users may change. Defaults are PyTorch's."""

    name: str
    symbol: str
    meaning: str
    default: float


class Tape:
    def __init__(self, constants: Mapping[str, Any]) -> None:
        self.constants = constants

    def __getitem__(self, constant: Constant) -> Any:
        return self.constants[constant.name]

    def at(self, layer: int) -> Self:
        """The tape on which the given layer's results are noted."""
        return self

    def note(self, quantity: Quantity, tensor: Tensor) -> Tensor:
        return tensor

    def total(self, tensor: Tensor) -> Tensor:
        """The sum over the examples."""
        return tensor[..., 0] if tensor.shape[-1] == 1 else np.add.reduce(tensor, axis=-1)

    def total_products(self, left: Tensor, right: Tensor) -> Tensor:
        """For each row of `left` and each row of `right`, the sum of their products over the examples."""
        return left @ right.mT

    def largest(self, tensor: Tensor) -> Tensor:
        """For each example, which row is largest, counting from 1."""
        # Several times faster than argmax across rows. The first of equals ranks highest.
        rows = tensor.shape[-2]
        ranks = np.arange(rows, 0, -1, dtype=np.int16)[:, None]
        is_largest = ~(tensor < np.maximum.reduce(tensor, axis=-2, keepdims=True))
        return rows + 1 - np.maximum.reduce(is_largest * ranks, axis=-2, keepdims=True)


def over_neurons(tensor: Tensor) -> Tensor:
    return np.add.reduce(tensor, axis=-2, keepdims=True)
