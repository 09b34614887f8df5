"""SIMD arithmetic on sixteen floats at a time, for kernels that loop over rows of factors.

Left to itself, the compiler spends longer checking a short row's length and overlap than working on it.
`load` gives a value that `+`, `-`, `*`, `/` and `abs` treat as one vector instruction or a few, with
another such value or with a scalar. It reads C-ordered float32 matrices whose width is a multiple of
`SIMD_WIDTH`. Wider values are several vectors, whose instructions hide each other's latency.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from base_models.core.arrays import Floats
from base_models.core.compiled import inlined

SIMD_WIDTH = 16
RUN = 2 * SIMD_WIDTH
"""The width of `load_run`. With AVX2, three such sums still fit the registers."""
WINDOW = 4 * SIMD_WIDTH
"""The width of `load_window`, for a stretch of one user's ratings."""
LOOK_AHEAD = 8
"""How many ratings ahead a kernel prefetches."""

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


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__(f"FloatVector{width}")
        self.width = width


def _floats(width: int) -> Any:
    return ir.VectorType(ir.FloatType(), width)


register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _floats(kind.width)))


def _address(context: Any, builder: Any, width: int, matrix: Any, row: Any, column: Any) -> Any:
    array = context.make_array(_MATRIX)(context, builder, matrix)
    offset = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), column)
    return builder.bitcast(builder.gep(array.data, [offset]), _floats(width).as_pointer())


def _repeated(builder: Any, scalar: Any, width: int) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, width)(None), scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), width)(None))


def _operands(context: Any, builder: Any, signature: Any, args: Any) -> Iterator[Any]:
    """The arguments as vectors of the result's width."""
    for value, kind in zip(args, signature.args, strict=True):
        if not isinstance(kind, _Vector):
            scalar = context.cast(builder, value, kind, types.float32)
            value = _repeated(builder, scalar, signature.return_type.width)
        yield value


def _of_width(width: int) -> tuple[Any, Any]:
    def zeros(_: Any) -> Any:
        """`zeros()` starts a sum."""
        return _Vector(width)(), lambda *_: _floats(width)(None)

    def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
        """`load(matrix, row, column)` is `matrix[row, column : column + width]`."""

        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return builder.load(_address(context, builder, width, *args), align=4)

        return _Vector(width)(_MATRIX, types.intp, types.intp), generate

    return intrinsic(zeros), intrinsic(load)


def _store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """`store(matrix, row, column, value)` writes where `load` reads."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, value.width, *args[:3]), align=4)

    return types.void(_MATRIX, types.intp, types.intp, value), generate


def _prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`prefetch(matrix, row, column)` starts to fetch what a later `load` will need."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, SIMD_WIDTH, *args), cgutils.voidptr_t)
        hints = [cgutils.int32_t(hint) for hint in (0, 3, 1)]  # For reading, into the nearest cache, as data.
        kind = ir.FunctionType(ir.VoidType(), [arg.type for arg in (address, *hints)])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, *hints]
        )

    return types.void(_MATRIX, types.intp, types.intp), generate


def _total(_: Any, value: Any) -> Any:
    """`total(value)` adds up the floats, always in the same order."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        vector = args[0]
        while half := vector.type.count // 2:
            indices = ir.VectorType(ir.IntType(32), half)
            low, high = (indices(list(range(start, start + half))) for start in (0, half))
            vector = builder.fadd(*(builder.shuffle_vector(vector, vector, part) for part in (low, high)))
        return builder.extract_element(vector, cgutils.int32_t(0))

    return types.float32(value), generate


def _common_type(*kinds: Any) -> Any:
    """The type of the vectors among `kinds`, if they have one width."""
    vectors = {kind for kind in kinds if isinstance(kind, _Vector)}
    return vectors.pop() if len(vectors) == 1 else None


def _if_above(_: Any, tested: Any, threshold: Any, value: Any) -> Any:
    """`if_above(tested, threshold, value)` is `value` where `tested > threshold`, and 0 elsewhere."""

    def generate(*call: Any) -> Any:
        builder, (left, right, kept) = call[1], _operands(*call)
        return builder.select(builder.fcmp_ordered(">", left, right), kept, kept.type(None))

    return _common_type(tested, threshold, value)(tested, threshold, value), generate


def _differences(_: Any, numbers: Any, first: Any, value: Any) -> Any:
    """`differences(numbers, first, value)` is `numbers[first : first + WINDOW] - value`, rounded last."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        data = builder.gep(context.make_array(numbers)(context, builder, args[0]).data, [args[1]])
        kind = ir.VectorType(args[2].type, WINDOW)
        both = (
            builder.load(builder.bitcast(data, kind.as_pointer()), align=4),
            _repeated(builder, args[2], WINDOW),
        )
        if numbers.dtype == types.float64:
            return builder.fptrunc(builder.fsub(*both), _floats(WINDOW))
        return builder.sitofp(builder.sub(*both), _floats(WINDOW))

    return _Vector(WINDOW)(numbers, types.intp, numbers.dtype), generate


def _absolute(builder: Any, vector: Any) -> Any:
    kind, name = ir.FunctionType(vector.type, [vector.type]), f"llvm.fabs.v{vector.type.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [vector])


def _define(operation: Callable[[Any, Any], Any], instruction: Callable[[Any, Any, Any], Any]) -> None:
    type_callable(operation)(lambda _: lambda left, right: _common_type(left, right))
    for kinds in (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector):
        lower_builtin(operation, *kinds)(lambda *call: instruction(call[1], *_operands(*call)))


zeros, load = _of_width(SIMD_WIDTH)
zero_run, load_run = _of_width(RUN)
zero_window, load_window = _of_width(WINDOW)
store, prefetch, total, if_above, differences = map(
    intrinsic, (_store, _prefetch, _total, _if_above, _differences)
)
_define(operator.add, ir.IRBuilder.fadd)
_define(operator.iadd, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
type_callable(abs)(lambda _: lambda value: _common_type(value))
lower_builtin(abs, _Vector)(lambda _, builder, __, args: _absolute(builder, *args))


@inlined
def dot(left: Floats, left_row: Any, right: Floats, right_row: Any) -> Any:
    """The dot product of a row of each matrix."""
    products = zeros()
    for k in range(0, left.shape[1], SIMD_WIDTH):
        products += load(left, left_row, k) * load(right, right_row, k)
    return total(products)
