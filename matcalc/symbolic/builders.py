"""The symbols and functions from which users build formulas in Python."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from matcalc.symbolic.expression import nodes, operators
from matcalc.symbolic.expression.nodes import Kind, Symbol
from matcalc.symbolic.expression.sizes import Size
from matcalc.symbolic.formula import Formula, Operand, combine, merge_symbols
from matcalc.symbolic.functions import FUNCTIONS, apply
from matcalc.symbolic.identifiers import checked_name, checked_size


def declare(name: str, kind: Kind, *shape: Size | str) -> Formula:
    """The symbol `name`, of any kind."""
    sizes = tuple(map(checked_size, shape))
    declared = Symbol(checked_name(name), kind, sizes, is_complex=kind == "hermitian")
    return Formula(nodes.symbol(declared), merge_symbols([declared]))


def scalar(name: str, /) -> Formula:
    """A real number."""
    return declare(name, "scalar")


def vector(name: str, size: Size | str = "n", /) -> Formula:
    """A column of `size` entries, passed as a 1-D array. A size is a name or an integer."""
    return declare(name, "vector", size)


def matrix(name: str, rows: Size | str = "m", columns: Size | str = "n", /) -> Formula:
    """A general matrix."""
    return declare(name, "matrix", rows, columns)


def tensor(name: str, /, *sizes: Size | str) -> Formula:
    """An array with three or more axes, such as a batch of matrices."""
    return declare(name, nodes.kind_of(tuple(map(checked_size, sizes))), *sizes)


def symmetric(name: str, size: Size | str = "n", /) -> Formula:
    """A symmetric matrix. A value that is not symmetric is refused."""
    return declare(name, "symmetric", size, size)


def spd(name: str, size: Size | str = "n", /) -> Formula:
    """A symmetric positive definite matrix. Any other value is refused."""
    return declare(name, "spd", size, size)


def hermitian(name: str, size: Size | str = "n", /) -> Formula:
    """A complex matrix that equals its conjugate transpose. Any other value is refused."""
    return declare(name, "hermitian", size, size)


def size(name: Size | str, /) -> Formula:
    """A size as a number, as in `sum(x) / size("n")`."""
    return Formula(nodes.size_number(checked_size(name)))


def eye(size: Size | str, /) -> Formula:
    """The identity matrix."""
    return Formula(nodes.eye(checked_size(size)))


def ones(rows: Size | str, columns: Size | str | None = None, /) -> Formula:
    """A vector of ones, or with two sizes a matrix of ones."""
    shape = (rows,) if columns is None else (rows, columns)
    return Formula(nodes.ones(*map(checked_size, shape)))


def matrix_power(base: Formula, exponent: int, /) -> Formula:
    """A square matrix to an integer power. In Python, `**` is elementwise."""
    return combine(partial(operators.matrix_power, exponent=exponent), base)


def einsum(subscripts: str, /, *operands: Operand) -> Formula:
    """A product in index notation, such as `einsum("ik,jl->ijkl", A, B)`."""
    return combine(partial(operators.einsum, subscripts), *operands)


def unvec(x: Formula, rows: Size | str, columns: Size | str, /) -> Formula:
    """The matrix whose `vec` is `x`."""
    return combine(partial(apply, "unvec"), x, size(rows), size(columns))


@cache
def _from_table(name: str) -> Callable[..., Formula]:
    function = FUNCTIONS[name]

    def plain(*operands: Operand) -> Formula:
        return combine(partial(apply, function.name), *operands)

    def reduction(x: Operand, /, axis: int | None = None) -> Formula:
        return combine(partial(apply, function.name, axis=axis), x)

    builder: Any = reduction if function.takes_axis else plain
    builder.__name__ = builder.__qualname__ = function.name
    builder.__doc__ = function.summary
    if not function.takes_axis:
        builder.__signature__ = function.signature
    return builder


def __getattr__(name: str) -> Callable[..., Formula]:
    """Each function of the table is a builder of the same name."""
    if name not in FUNCTIONS or not FUNCTIONS[name].is_named:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _from_table(name)
