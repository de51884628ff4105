"""A NumPy array of expressions, on which plain NumPy code builds formulas instead of numbers."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from sheetnet.formula.expr import Expr, call, operate
from sheetnet.formula.functions import add_up, multiply_out

_OPERATORS = {np.add: "+", np.subtract: "-", np.multiply: "*", np.divide: "/", np.greater: ">", np.equal: "="}
_FUNCTIONS = {
    np.negative: "NEGATE",
    np.absolute: "ABS",
    np.exp: "EXP",
    np.log: "LN",
    np.maximum: "MAX",
    np.minimum: "MIN",
    np.sqrt: "SQRT",
    np.tanh: "TANH",
}
_ELEMENTWISE: dict[Any, Callable[..., Expr]] = {
    **{ufunc: partial(operate, name) for ufunc, name in _OPERATORS.items()},
    **{ufunc: partial(call, name) for ufunc, name in _FUNCTIONS.items()},
    np.reciprocal: partial(operate, "/", 1),
}
_REDUCTIONS: dict[Any, Callable[[Iterable[Expr]], Expr]] = {
    np.add: add_up,
    np.multiply: multiply_out,
    np.maximum: lambda terms: call("MAX", *terms),
}


class ExprArray(np.ndarray[Any, Any]):
    @staticmethod
    def of(exprs: Iterable[Expr], shape: tuple[int, ...] = (-1,)) -> "ExprArray":
        return np.fromiter(exprs, object).reshape(shape).view(ExprArray)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> "ExprArray":
        if method == "reduce":
            return self.fold(_REDUCTIONS[ufunc], options["axis"], options.get("keepdims", False))
        if ufunc is np.matmul:
            left, right = inputs
            return np.add.reduce(left[..., :, :, None] * right[..., None, :, :], axis=-2)
        return _each(_ELEMENTWISE[ufunc], *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.where:
            return _each(partial(call, "IF"), *args)
        result = super().__array_function__(function, types, args, options)
        return result.view(ExprArray) if isinstance(result, np.ndarray) else result

    def fold(self, combine: Callable[[Iterable[Expr]], Expr], axis: int, keepdims: bool) -> "ExprArray":
        moved = np.moveaxis(np.asarray(self), axis, -1)
        folded = ExprArray.of((combine(moved[at]) for at in np.ndindex(moved.shape[:-1])), moved.shape[:-1])
        return np.expand_dims(folded, axis).view(ExprArray) if keepdims else folded


def _each(build: Callable[..., Expr], *inputs: Any) -> ExprArray:
    return np.frompyfunc(build, len(inputs), 1)(*map(np.asarray, inputs)).view(ExprArray)
