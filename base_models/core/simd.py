"""SIMD arithmetic on sixteen floats at a time, for kernels that loop over rows of factors.

Left to itself, the compiler spends longer checking a short row's length and overlap than working on it.
`load` gives a value that `+`, `-`, `*`, `/` and `>` combine with another such value or with a scalar, as one
vector instruction or a few. It reads C-ordered float32 matrices whose width is a multiple of `SIMD_WIDTH`.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from base_models.core.arrays import Floats
from base_models.core.compiled import inlined

SIMD_WIDTH = 16
SECOND, THIRD, FOURTH, RUN = range(SIMD_WIDTH, 5 * SIMD_WIDTH, SIMD_WIDTH)
"""Where the vectors in a run of four start, and its length. Four sums at once hide each other's latency."""
LOOK_AHEAD = 8
"""How many ratings ahead a kernel prefetches."""

_VECTOR = ir.VectorType(ir.FloatType(), SIMD_WIDTH)
_INDICES = ir.VectorType(ir.IntType(32), SIMD_WIDTH)
_MATRIX = types.Array(types.float32, 2, "C")


def padded(n_columns: int) -> int:
    """The width of a matrix that holds `n_columns`."""
    return -(-n_columns // SIMD_WIDTH) * SIMD_WIDTH


def empty_rows(n_rows: int, n_columns: int, allocate: Callable[..., Floats] = np.empty) -> Floats:
    """A matrix that is padded so that every row starts a cache line."""
    width = padded(n_columns)
    buffer = allocate(n_rows * width + SIMD_WIDTH, np.float32)
    skip = -buffer.ctypes.data // buffer.itemsize % SIMD_WIDTH
    return buffer[skip : skip + n_rows * width].reshape(n_rows, width)


def zero_rows(n_rows: int, n_columns: int) -> Floats:
    return empty_rows(n_rows, n_columns, np.zeros)


def scratch_rows(n_rows: int, longest: int) -> Floats:
    """Rows with room for `longest` values. An odd number of cache lines spreads them over the cache."""
    return empty_rows(n_rows, (longest // SIMD_WIDTH + 1 | 1) * SIMD_WIDTH)


_VectorType = type("FloatVector", (types.Type,), {"__module__": __name__, "__qualname__": "_VectorType"})
_vector_type = _VectorType("FloatVector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, matrix: Any, row: Any, column: Any) -> Any:
    array = context.make_array(_MATRIX)(context, builder, matrix)
    offset = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), column)
    return builder.bitcast(builder.gep(array.data, [offset]), _VECTOR.as_pointer())


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _vector_type:
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_VECTOR(None), scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, _INDICES(None))


def _zeros(_: Any) -> Any:
    """`zeros()` starts a sum."""
    return _vector_type(), lambda *_: _VECTOR(None)


def _load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`load(matrix, row, column)` is `matrix[row, column : column + SIMD_WIDTH]`."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, *args), align=4)

    return _vector_type(_MATRIX, types.intp, types.intp), generate


def _store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """`store(matrix, row, column, value)` writes where `load` reads."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, *args[:3]), align=4)

    return types.void(_MATRIX, types.intp, types.intp, _vector_type), generate


def _prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`prefetch(matrix, row, column)` starts to fetch what a later `load` will need."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, *args), cgutils.voidptr_t)
        hints = [cgutils.int32_t(hint) for hint in (0, 3, 1)]  # For reading, into the nearest cache, as data.
        kind = ir.FunctionType(ir.VoidType(), [arg.type for arg in (address, *hints)])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, *hints]
        )

    return types.void(_MATRIX, types.intp, types.intp), generate


def _total(_: Any, value: Any) -> Any:
    """`total(value)` adds up the sixteen floats, always in the same order."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        vector = args[0]
        while half := vector.type.count // 2:
            indices = ir.VectorType(ir.IntType(32), half)
            low, high = (indices(list(range(start, start + half))) for start in (0, half))
            vector = builder.fadd(*(builder.shuffle_vector(vector, vector, part) for part in (low, high)))
        return builder.extract_element(vector, cgutils.int32_t(0))

    return types.float32(_vector_type), generate


def _greater(builder: Any, left: Any, right: Any) -> Any:
    """1 where it holds, and 0 elsewhere."""
    return builder.select(builder.fcmp_ordered(">", left, right), _VECTOR([1.0] * SIMD_WIDTH), _VECTOR(None))


def _define(operation: Callable[[Any, Any], Any], instruction: Callable[[Any, Any, Any], Any]) -> None:
    def result_type(left: Any, right: Any) -> Any:
        return _vector_type if _vector_type in (left, right) else None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = (_as_vector(context, builder, *pair) for pair in zip(args, signature.args, strict=True))
        return instruction(builder, *operands)

    type_callable(operation)(lambda _: result_type)
    for kinds in (_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType):
        lower_builtin(operation, *kinds)(generate)


zeros, load, store, prefetch, total = map(intrinsic, (_zeros, _load, _store, _prefetch, _total))
_define(operator.add, ir.IRBuilder.fadd)
_define(operator.iadd, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
_define(operator.gt, _greater)


@inlined
def dot(left: Floats, left_row: Any, right: Floats, right_row: Any) -> Any:
    """The dot product of a row of each matrix."""
    products = zeros()
    for k in range(0, left.shape[1], SIMD_WIDTH):
        products += load(left, left_row, k) * load(right, right_row, k)
    return total(products)
