"""The symbols and functions from which users build formulas in Python."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from matcalc.errors import FormulaError
from matcalc.symbolic.declarations import declared_symbol
from matcalc.symbolic.expression import nodes, operators
from matcalc.symbolic.expression.nodes import Kind, Symbol
from matcalc.symbolic.expression.sizes import Size
from matcalc.symbolic.formula import Formula, Operand, combine, merge_symbols
from matcalc.symbolic.functions import FUNCTIONS, apply, unspecified
from matcalc.symbolic.functions.arrays import blocks
from matcalc.symbolic.identifiers import checked_name, checked_size


def _formula_of(declared: Symbol) -> Formula:
    return Formula(nodes.symbol(declared), merge_symbols([declared]))


def declare(name: str, kind: Kind, *shape: Size | str) -> Formula:
    """The symbol `name`, of any kind."""
    sizes = tuple(map(checked_size, shape))
    return _formula_of(Symbol(checked_name(name), kind, sizes, is_complex=kind == "hermitian"))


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


@dataclass(frozen=True)
class FunctionSymbol:
    """An unspecified function. Call it on formulas; a call of the result takes a JAX function."""

    symbol: Formula

    def __call__(self, /, *arguments: Operand) -> Formula:
        return combine(unspecified.called, self.symbol, *arguments)

    def derivative(self, position: int = 0, /) -> "FunctionSymbol":
        """Its derivative by one argument: f′, a gradient or a Jacobian."""
        return FunctionSymbol(combine(partial(unspecified.partial, position=position), self.symbol))


def function(name: str, declaration: str = "scalar -> scalar", /) -> FunctionSymbol:
    """An unspecified function, such as `function("f", "vector(n) -> scalar")`."""

    def missing_size() -> Size:
        raise FormulaError(f"Give {name} its sizes, as in 'vector(n) -> vector(m)'.")

    declared = declared_symbol(checked_name(name), declaration, missing_size)
    if not declared.takes:
        raise FormulaError(f"A function is declared with an arrow, and not as {declaration!r}.")
    return FunctionSymbol(_formula_of(declared))


def complex_symbol(name: str, /, *sizes: Size | str) -> Formula:
    """A complex number, or with sizes a complex vector, matrix or tensor."""
    shape = tuple(map(checked_size, sizes))
    return _formula_of(Symbol(checked_name(name), nodes.kind_of(shape), shape, is_complex=True))


def block(rows: Sequence[Sequence[Operand]], /) -> Formula:
    """The array [A, B; C, D], from its rows of blocks."""
    lines = [combine(partial(blocks.in_line, 1), *row) for row in rows]
    return combine(partial(blocks.in_line, 0), *lines)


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
    entry = FUNCTIONS[name]

    def plain(*operands: Operand) -> Formula:
        return combine(partial(apply, entry.name), *operands)

    def reduction(x: Operand, /, axis: int | None = None) -> Formula:
        return combine(partial(apply, entry.name, axis=axis), x)

    builder: Any = reduction if entry.takes_axis else plain
    builder.__name__ = builder.__qualname__ = entry.name
    builder.__doc__ = entry.summary
    if not entry.takes_axis:
        builder.__signature__ = entry.signature
    return builder


def __getattr__(name: str) -> Callable[..., Formula]:
    """Each function of the table is a builder of the same name."""
    if name not in FUNCTIONS or not FUNCTIONS[name].is_named:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _from_table(name)
