"""The formula that users hold: an expression, the symbols declared for it, and its kernel."""

import cmath
import math
import numbers
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, partial
from inspect import Parameter, Signature
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from matcalc.arrays import float_dtype, is_traced, with_dtype
from matcalc.errors import FormulaError, InputError
from matcalc.symbolic import literal
from matcalc.symbolic.compiling.binding import (
    as_declared,
    bound_sizes,
    dtype_of,
    missing_value,
    refuse_unknown,
    require_in_range,
)
from matcalc.symbolic.compiling.export import exported
from matcalc.symbolic.compiling.kernel import Kernel
from matcalc.symbolic.compiling.libraries import library_named
from matcalc.symbolic.expression import nodes, operators
from matcalc.symbolic.expression.abbreviation import Names
from matcalc.symbolic.expression.nodes import Node, Symbol
from matcalc.symbolic.expression.sizes import Shape
from matcalc.symbolic.expression.text import brief, to_text
from matcalc.symbolic.functions import FUNCTIONS, apply
from matcalc.symbolic.functions.arrays import slices
from matcalc.symbolic.functions.complex_numbers import adjoint
from matcalc.symbolic.identifiers import canonical_name
from matcalc.symbolic.index.derivation import flattened
from matcalc.symbolic.latex import text_latex, to_latex

Operand: TypeAlias = "Formula | complex | Fraction"


class Caption(NamedTuple):
    """A matrix form in which a four-index result is shown, and the words that introduce it."""

    label: str
    node: Node


class Completion(Protocol):
    """For a formula read from a JAX function: turns a call's arguments into symbols' values."""

    @property
    def bound(self) -> Mapping[str, Any]:
        """The arrays that the function closes over, and its parts that have no formula."""

    @property
    def parameters(self) -> Mapping[str, Sequence[str]]:
        """The symbols in each of the function's parameters, of which a pytree has several."""

    @property
    def discrete(self) -> Collection[str]:
        """The symbols whose examples held integers or booleans."""

    def __call__(self, values: Mapping[str, Any], /) -> dict[str, Any]: ...


class Display:
    """How a derivative is shown. The search for its shortest form waits until that is asked for.

    `rows` is the number of axes that come from f, and `label` introduces the `caption`.
    """

    def __init__(self, shortest: Callable[[], Node], label: str = "", rows: int = 0) -> None:
        self._shortest, self._label, self._rows = shortest, label, rows

    @cached_property
    def node(self) -> Node:
        return self._shortest()

    @cached_property
    def caption(self) -> Caption | None:
        """The result as a matrix, with `vec` applied to f and to the variable, where possible."""
        sides = (self._rows, self.node.ndim - self._rows)
        if not self._label or self.node.ndim <= 2 or max(sides) > 2:
            return None
        matrix = flattened(self.node, self._rows)
        return Caption(self._label, matrix) if matrix else None

    def __reduce__(self) -> tuple:
        return Display, (partial(_same, self.node), self._label, self._rows)


def _same(node: Node) -> Node:
    return node


@dataclass(frozen=True, eq=False, repr=False)
class Formula:
    """An immutable matrix expression. Print it, typeset it, or call it on arrays.

    Combine formulas with `+`, `-`, `@` and `.T`, and with the elementwise `*`, `/` and `**`.
    A call takes each symbol's value by keyword, and is compiled once per shape and dtype.
    """

    program: Node  # What a call computes: the formula as typed, and the derivatives taken of it.
    declared: tuple[Symbol, ...] = ()
    display: Display | None = field(default=None, kw_only=True)
    names: Names = field(default_factory=dict, kw_only=True)  # What the user called its parts.
    notes: tuple[str, ...] = field(default=(), kw_only=True)  # How its indices were read.
    complete: Completion | None = field(default=None, kw_only=True)

    __array_ufunc__ = None  # NumPy then leaves `array @ formula` to the methods below.

    @property
    def node(self) -> Node:
        """The expression as it is printed. For a derivative, that is its shortest form."""
        return self.display.node if self.display else self.program

    @property
    def caption(self) -> Caption | None:
        """The matrix form in which a derivative with three or four indices is printed, if any."""
        return self.display.caption if self.display else None

    @cached_property
    def symbols(self) -> Mapping[str, Symbol]:
        """The arguments by name: all symbols declared for this formula or its origin."""
        return MappingProxyType({found.name: found for found in self.declared})

    @property
    def shape(self) -> Shape:
        """The sizes of the result's axes. A row or column has one axis."""
        return self.program.shape

    @cached_property
    def sizes(self) -> frozenset[str]:
        """The size names in the formula and its declarations. A call may give any of them."""
        shapes = (shape for found in self.declared for shape in found.shapes)
        return frozenset(nodes.size_names_in(self.program) | nodes.names_in(*shapes))

    @property
    def T(self) -> "Formula":
        """The transpose."""
        return combine(operators.transpose, self)

    @property
    def H(self) -> "Formula":
        """The conjugate transpose."""
        return combine(adjoint, self)

    def symbol(self, which: "str | Formula", /) -> Symbol:
        """The declaration of one argument, given by name or as a symbol."""
        if isinstance(which, Formula) and which.node.op == "symbol":
            merge_symbols(self.declared, [which.node.detail])
            return which.node.detail
        if not isinstance(which, str):
            raise FormulaError(f"A symbol or its name is needed, not {str(which)[:60]!r}.")
        if (name := canonical_name(which)) not in self.symbols:
            raise refuse_unknown(which, self.symbols)
        return self.symbols[name]

    def variable(self, which: "str | Formula | None", /) -> Symbol:
        """The declaration of the variable `which`; None means the only symbol."""
        if which is not None:
            return self.symbol(which)
        if len(self.declared) != 1:
            symbols = ", ".join(self.symbols) or "none"
            raise InputError(f"Name the variable with wrt= (or --wrt). The symbols are: {symbols}.")
        return self.declared[0]

    def reading(self) -> str:
        """How each symbol was read, such as "x: vector(n), A: matrix(n,n)"."""
        symbols = ", ".join(f"{found.name}: {found.declaration}" for found in self.declared)
        return "; ".join([symbols, *self.notes])

    @cached_property
    def _kernel(self) -> Kernel:
        program, display = self.program, self.display
        return Kernel(
            program, lambda: display.node if display else program, self.symbols, self.sizes
        )

    def __call__(self, /, **values: Any) -> Any:
        """Evaluate on arrays. A size that no array determines is passed as an integer."""
        values = self.complete(values) if self.complete else values
        result = self._kernel(values)
        self.require_domain([result], values)
        return result

    @cached_property
    def _restricted(self) -> list[Node]:
        """The calls that have no value at some operands."""
        calls = (node for node in nodes.walk(self.program) if node.op in FUNCTIONS)
        return [call for call in calls if FUNCTIONS[call.op].domain]

    def require_domain(self, results: Sequence[Any], values: Mapping[str, Any]) -> None:
        """If results hold NaN since a function was called outside its domain, say so."""
        if not self._restricted or is_traced(*results):
            return
        if not any(np.isnan(result).any() for result in results):
            return
        for call in self._restricted:
            operands = [Formula(arg, self.declared)(**values) for arg in call.args]
            domain = FUNCTIONS[call.op].domain
            if domain and (objection := domain(*map(np.asarray, operands))):
                raise InputError(f"{brief(call)} has no value here: {objection}.")

    def literal(self, /, **values: Any) -> Any:
        """Evaluate in JAX exactly as printed, with no simplifying or compiling."""
        values = self.complete(values) if self.complete else values
        sizes = bound_sizes(self.symbols, self.sizes, values)
        named = {canonical_name(name): value for name, value in values.items()}
        if error := missing_value(self.node, self.symbols, named, sizes):
            raise error
        require_in_range(self.node, sizes)
        for name in named:
            if name in self.symbols and not self.symbols[name].takes:
                array = as_declared(self.symbols[name], named[name], name)
                named[name] = with_dtype(array, dtype_of(self.symbols[name], float_dtype(array)))
        return literal.evaluate(self.node, named, sizes)

    def latex(self) -> str:
        """The formula as LaTeX, without delimiters."""
        if self.caption:
            label = text_latex(f"{self.caption.label}: ")
            return label + to_latex(self.caption.node, self.taken, self.names)
        return to_latex(self.node, self.taken, self.names)

    def code(self, library: str = "numpy", /, name: str = "f") -> str:
        """The source of one stand-alone function, for "numpy", "jax" or "torch"."""
        summary = brief(self.node, 88)
        return exported(self.program, self.declared, library_named(library), name, summary)

    def __str__(self) -> str:
        if self.caption:
            return f"{self.caption.label}: {to_text(self.caption.node, self.taken, self.names)}"
        return to_text(self.node, self.taken, self.names)

    def __repr__(self) -> str:
        return f"{self}   [{self.reading()}]" if self.declared else str(self)

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {self.latex()}$"

    @property
    def taken(self) -> set[str]:
        """The names that a new symbol may not have."""
        return {*self.symbols, *self.sizes}

    @property
    def own_name(self) -> str:
        """What a derivation calls the whole formula: f, unless a symbol or a part has that name."""
        taken = {*self.taken, *self.names.values()}
        return next(name for name in ("f", "F", "phi", "f_") if name not in taken)

    @property
    def __signature__(self) -> Signature:
        needed = {found.name for found in nodes.symbols_in(self.node)}
        return Signature(
            [
                Parameter(
                    name,
                    Parameter.KEYWORD_ONLY,
                    default=Parameter.empty if name in needed else None,
                    annotation=found.declaration,
                )
                for name, found in self.symbols.items()
                if not (self.complete and name in self.complete.bound)
            ]
        )

    def __reduce__(self) -> tuple:
        state = {name: getattr(self, name) for name in ("display", "names", "notes", "complete")}
        return Formula, (self.program, self.declared), state

    def __eq__(self, other: object) -> bool:
        """Whether both were built alike, and so compute alike. `equivalent` compares values."""
        return isinstance(other, Formula) and self.program == other.program

    def __hash__(self) -> int:
        return hash(self.program)

    def __getitem__(self, positions: int | slice | tuple[int | slice, ...]) -> "Formula":
        """An entry or a slice, as in NumPy. A matrix's row is a column, like any other vector."""
        items = positions if isinstance(positions, tuple) else (positions,)
        return combine(lambda x: slices.by_python_index(x, items), self)

    __iter__ = None  # With a named size there is no last entry, so iteration would never end.

    def __neg__(self) -> "Formula":
        return combine(operators.neg, self)

    def __pos__(self) -> "Formula":
        return self

    def __abs__(self) -> "Formula":
        return combine(lambda x: apply("abs", x), self)

    def __add__(self, other: Operand) -> "Formula":
        return combine(operators.add, self, other)

    def __radd__(self, other: Operand) -> "Formula":
        return combine(operators.add, other, self)

    def __sub__(self, other: Operand) -> "Formula":
        return combine(operators.sub, self, other)

    def __rsub__(self, other: Operand) -> "Formula":
        return combine(operators.sub, other, self)

    def __mul__(self, other: Operand) -> "Formula":
        return combine(operators.mul, self, other)

    def __rmul__(self, other: Operand) -> "Formula":
        return combine(operators.mul, other, self)

    def __truediv__(self, other: Operand) -> "Formula":
        return combine(operators.div, self, other)

    def __rtruediv__(self, other: Operand) -> "Formula":
        return combine(operators.div, other, self)

    def __pow__(self, other: Operand) -> "Formula":
        return combine(operators.power, self, other)

    def __rpow__(self, other: Operand) -> "Formula":
        return combine(operators.power, other, self)

    def __matmul__(self, other: Operand) -> "Formula":
        return combine(operators.dot, self, other)

    def __rmatmul__(self, other: Operand) -> "Formula":
        return combine(operators.dot, other, self)


def as_formula(operand: object) -> Formula:
    """A formula as it is, or a real number as a constant with the digits that it prints with."""
    if isinstance(operand, Formula):
        return operand
    if isinstance(operand, numbers.Rational):
        return Formula(nodes.number(Fraction(int(operand.numerator), int(operand.denominator))))
    if isinstance(operand, numbers.Real) and math.isfinite(operand):
        exact = nodes.PI if operand == math.pi else nodes.number(Fraction(repr(float(operand))))
        return Formula(exact)
    if isinstance(operand, complex) and cmath.isfinite(operand):
        imaginary = as_formula(operand.imag) * Formula(nodes.IMAGINARY_UNIT)
        return operand.real + imaginary if operand.real else imaginary
    found = repr(operand) if isinstance(operand, numbers.Number) else type(operand).__name__
    raise FormulaError(
        f"A formula is built from symbols and finite numbers, not from {found}. "
        "Declare a symbol for an array and pass its value in the call; read text with parse."
    )


def combine(build: Callable[..., Node], *operands: object) -> Formula:
    """Apply a function of nodes to formulas and numbers, pooling their symbols."""
    formulas = [as_formula(operand) for operand in operands]
    declared = merge_symbols(*(formula.declared for formula in formulas))
    printed = build(*(formula.node for formula in formulas))
    names = {node: name for formula in formulas for node, name in formula.names.items()}
    if len({*names.values()} - {found.name for found in declared}) < len(names):
        names = {}  # The operands use one name for two things.
    completions = {id(f.complete): f.complete for f in formulas if f.complete}
    if len(completions) > 1:
        raise FormulaError("These formulas come from two functions. Read one that does both.")
    complete = next(iter(completions.values()), None)
    result = Formula(printed, declared, names=names, complete=complete)
    if not any(formula.display for formula in formulas):
        return result
    program = build(*(formula.program for formula in formulas))
    return replace(result, program=program, display=Display(lambda: printed))


def merge_symbols(*groups: Iterable[Symbol]) -> tuple[Symbol, ...]:
    """Pool declarations, refusing two for one name and a name shared with a size."""
    merged: dict[str, Symbol] = {}
    for group in groups:
        for found in group:
            if (earlier := merged.setdefault(found.name, found)) != found:
                raise FormulaError(
                    f"{found.name} is declared both {earlier.declaration} and {found.declaration}."
                )
    sizes = nodes.names_in(*{shape for found in merged.values() for shape in found.shapes})
    if both := sizes & set(merged):
        raise FormulaError(
            f"{min(both)} names both a symbol and a size. A size is already a number in a formula, "
            "so drop the symbol's declaration or rename one of them."
        )
    return tuple(merged.values())
