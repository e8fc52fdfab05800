"""The library functions that make, join, reshape or measure arrays."""

from dataclasses import replace

from matcalc.errors import ParseError, ShapeError
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import size_number
from matcalc.symbolic.expression.sizes import size_product
from matcalc.symbolic.functions.arrays.blocks import joined
from matcalc.symbolic.reading import calls
from matcalc.symbolic.reading.python import arrays
from matcalc.symbolic.reading.python.arguments import (
    DEFAULT,
    FLOAT_TYPES,
    Call,
    Value,
    as_array,
    checked_axes,
    integer,
    items_of,
)
from matcalc.symbolic.reading.python.arrays import Array, checked_axis, of_node


def join_arrays(call: Call, blocks: Value, axis: Value = DEFAULT) -> Array:
    """np.concatenate, stack, vstack, hstack, column_stack or block."""
    if type(blocks) is not tuple or not blocks:  # Only np.block takes a lone array.
        return as_array(blocks if call.word == "block" else None)
    if call.word == "block":
        return _block(call, blocks)
    parts = [as_array(array_from(call, x)) for x in blocks]
    if call.word == "column_stack":
        parts = [arrays.with_new_axis(x, 1) if x.ndim == 1 else x for x in parts]
    elif call.word in ("vstack", "hstack"):
        parts = [arrays.at_least(x, 2 if call.word == "vstack" else 1) for x in parts]
    along = int(call.word in ("hstack", "column_stack") and parts[0].ndim > 1)
    along = along if axis is DEFAULT else integer(axis)
    if call.word == "stack":
        along = checked_axis(arrays.with_new_axis(parts[0], 0), along)
        parts = [arrays.with_new_axis(x, along) for x in parts]
    along, ndim = checked_axis(parts[0], along), parts[0].ndim
    if any(x.ndim != ndim for x in parts):
        raise ShapeError(f"{call.word} needs arrays with the same number of axes.")
    cells = [(x if x.kept[along] else arrays.squeezed(x, [along])).whole() for x in parts]
    return of_node(joined(cells, along, ndim) if cells[1:] else parts[0].whole())


def _block(call: Call, blocks: tuple) -> Array:
    """np.block, of one row or of a list of rows."""

    def side_by_side(row: Value, ndim: int) -> Array:
        cells = tuple(arrays.at_least(as_array(cell), ndim) for cell in items_of(row))
        return join_arrays(replace(call, word="concatenate"), cells, of_node(nodes.number(-1)))

    if type(blocks[0]) is not tuple:
        return side_by_side(blocks, 1)
    return join_arrays(replace(call, word="vstack"), tuple(side_by_side(row, 2) for row in blocks))


def array_from(call: Call, x: Value, dtype: Value = None) -> Array:
    """An array as it is, or one from a list of its entries or rows."""
    loses_part = isinstance(x, Array) and x.node.is_complex and (dtype or call.word in FLOAT_TYPES)
    if dtype not in (None, *FLOAT_TYPES) or loses_part:
        raise ParseError("Only a conversion of real numbers to floating point is read.")
    return join_arrays(replace(call, word="stack"), x) if type(x) is tuple else as_array(x)


def reversed_axes(x: Array) -> Array:
    return arrays.permuted(x, range(x.ndim)[::-1])


def transpose(call: Call, x: Array, *axes: Value) -> Array:
    order = [checked_axis(x, integer(item)) for axis in axes for item in items_of(axis)]
    if call.word in ("swapaxes", "mT") or (call.library == "torch" and call.word == "transpose"):
        if len(order := order or [checked_axis(x, -2), x.ndim - 1]) != 2:
            raise ParseError(f"{call.word} takes two axes.")
        swap = dict(zip(order, order[::-1], strict=True))
        return arrays.permuted(x, [swap.get(axis, axis) for axis in range(x.ndim)])
    if order == [0, 1] and call.word == "transpose" and not call.library:
        raise ParseError("This transposes in PyTorch and does nothing in NumPy. Write .T.")
    if order and sorted(order) != list(range(x.ndim)):
        raise ShapeError(f"{call.word} needs each axis once, but {x.describe()}.")
    return arrays.permuted(x, order) if order else reversed_axes(x)


def reshape(call: Call, x: Array, *shape: Value) -> Array:
    """Only a reshape that flattens, or that adds or drops axes of length 1."""
    sizes = [as_array(item).node for size in shape for item in items_of(size)]
    kept = tuple(size.value != 1 for size in sizes)
    flat = arrays.flattened(x).whole()
    for size in (size for size in sizes if size.value not in (1, -1)):
        if (length := calls.size_of(size)) != flat.shape[0] and sum(kept) == 1:
            raise ShapeError(
                f"Cannot reshape to {length}: {x.describe()}.", (length, flat.shape[0])
            )
    if sum(kept) != 1:
        raise ParseError(
            "A reshape is read only if it gives a vector, as reshape(-1, 1) does. vec(X) stacks "
            "the columns of X, and unvec(v, m, n) undoes that."
        )
    return Array(flat, kept)


def expand_dims(call: Call, x: Array, axis: Value) -> Array:
    return arrays.with_new_axis(x, checked_axis(arrays.with_new_axis(x, 0), integer(axis)))


def squeeze(call: Call, x: Array, axis: Value = None) -> Array:
    return arrays.squeezed(
        x, [k for k in checked_axes(x, axis) if axis is not None or x.shape[k] == 1]
    )


def constant_array(call: Call, *shape: Value) -> Array:
    items = [as_array(item) for size in shape for item in items_of(size)]
    is_like = call.word.endswith("_like") and len(items) == 1
    sizes = items[0].shape if is_like else [calls.size_of(item.node) for item in items]
    own = [size for size in sizes if size != 1]
    node = nodes.zeros(*own) if call.word.startswith("zeros") else nodes.ones(*own)
    return Array(node, tuple(size != 1 for size in sizes))


def shape_of(x: Array) -> tuple[Array, ...]:
    return tuple(of_node(size_number(size)) for size in x.shape)


def size_of(call: Call, x: Array, axis: Value = None) -> Value:
    if call.word == "len" or (axis is not None and (call.library or call.is_method)):
        return shape_of(x)[checked_axis(x, 0 if axis is None else integer(axis))]
    if axis is not None:
        raise ParseError("MATLAB counts dimensions from 1 and NumPy from 0. Write X.shape[0].")
    if call.word == "shape" or (call.word == "size" and call.is_method):
        return shape_of(x)
    return of_node(size_number(size_product(*x.shape)))


def ravel(call: Call, x: Array) -> Array:
    return arrays.flattened(x)
