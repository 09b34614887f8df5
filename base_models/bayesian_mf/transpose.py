"""Gathering rows of a matrix into columns of another, an 8 x 8 tile at a time, in vector registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

TILE = 8

_VECTOR = ir.VectorType(ir.FloatType(), TILE)
_MATRIX = types.Array(types.float32, 2, "C")
_CODES = types.Array(types.int32, 1, "C")

# Three rounds of shuffles that exchange single floats, then pairs, then halves, between two vectors.
_ROUNDS = (
    (1, [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]),
    (2, [0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]),
    (4, [0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]),
)
_ORDER = 0, 2, 1, 3, 4, 6, 5, 7


def _gather_tile(_: Any, source: Any, codes: Any, scales: Any, target: Any, j: Any, k: Any) -> Any:
    """`target[k : k + 8, j : j + 8] = source[codes[j : j + 8], k : k + 8].T * scales[0, j : j + 8]`."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        source, codes, scales, target, j, k = args

        def address(matrix: Any, row: Any, column: Any) -> Any:
            array = context.make_array(_MATRIX)(context, builder, matrix)
            offset = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), column)
            return builder.bitcast(builder.gep(array.data, [offset]), _VECTOR.as_pointer())

        code_data = context.make_array(_CODES)(context, builder, codes).data
        rows = [builder.load(builder.gep(code_data, [builder.add(j, j.type(n))])) for n in range(TILE)]
        tile = [builder.load(address(source, builder.sext(row, j.type), k), align=4) for row in rows]
        for gap, *masks in _ROUNDS:
            for n in (n for n in range(TILE) if not n & gap):
                tile[n], tile[n + gap] = [
                    builder.shuffle_vector(tile[n], tile[n + gap], ir.VectorType(ir.IntType(32), TILE)(mask))
                    for mask in masks
                ]
        scale = builder.load(address(scales, j.type(0), j), align=4)
        for n, position in enumerate(_ORDER):
            row = builder.add(k, k.type(n))
            builder.store(builder.fmul(tile[position], scale), address(target, row, j), align=4)

    return types.void(_MATRIX, _CODES, _MATRIX, _MATRIX, types.intp, types.intp), generate


gather_tile = intrinsic(_gather_tile)
