"""Terms that a gradient often leaves out, with the derivatives that the engine finds for them."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from matcalc.checking.arguments import Point, is_square
from matcalc.checking.drafts import numpy_function
from matcalc.checking.kinds import KINDS
from matcalc.checking.layout import Block
from matcalc.checking.problem import Problem
from matcalc.errors import FormulaError
from matcalc.symbolic.functions import FUNCTIONS, Function
from matcalc.symbolic.reading import parse

_QUADRATIC = "norm(x)^2/2"
_MOST_ARRAYS = 6


class Penalty(NamedTuple):
    """A term's derivative, as text and as a function from a point to the problem's matrix."""

    text: str
    at: Callable[[Point], np.ndarray]


class _Derivative(NamedTuple):
    text: str
    evaluate: Callable[..., Any]


def _is_unary(function: Function) -> bool:
    return len(function.operands) == 1 and not function.is_internal


def _terms(is_matrix: bool) -> list[str]:
    """Each function of the engine's table, summed; and for a vector, the usual composites."""
    unary = [name for name, function in FUNCTIONS.items() if _is_unary(function)]
    if is_matrix:
        return [f"{name}(x)" for name in unary]
    composites = ["norm(x - mean(x))^2/2", "sum(x.^4)/4", "x'*log(x)", "sum(log(cosh(x)))"]
    return [_QUADRATIC, *(f"sum({name}(x))" for name in unary), *composites]


@cache
def _derivative(term: str, kind: str, declaration: str) -> _Derivative | None:
    """The derivative by x as NumPy code, which needs no compiling. None if it has none."""
    with suppress(FormulaError):
        formula = parse(term, x=declaration, c=declaration)
        if not formula.shape:
            derived = KINDS[kind].derive(formula, "x", "v")
            function, names = numpy_function(derived), derived.symbols
            text = f"({derived})" if derived.node.op in ("add", "sub", "neg") else str(derived)
            return _Derivative(text, lambda **v: function(**{name: v[name] for name in names}))
    return None


def penalties(problem: Problem, faulty: Sequence[Block]) -> Iterator[Penalty]:
    """Weight decay on the whole variable, and then each term on each faulty array."""
    arguments = problem.arguments
    if not problem.kind.needs_scalar:
        return
    positions = np.split(np.arange(arguments.size), np.cumsum([p.width for p in arguments.parts]))
    places = dict(zip(arguments.variable, positions, strict=False))
    if len(places) > 1:
        matrices = [place for i, place in places.items() if arguments.example[i].ndim > 1]
        for name, group in (("(the variable)", positions), ("(each weight matrix)", matrices)):
            if group:
                yield from _on(problem, [_QUADRATIC], np.concatenate(group), {"x": name})
    starts = {block.columns.start for block in faulty}
    for i in [i for i, place in places.items() if starts & set(place[:1])][:_MOST_ARRAYS]:
        value, names = arguments.example[i], {"x": arguments.leaves[i].name}
        is_plain = np.isrealobj(value) and problem.kind.order == 1
        yield from _on(
            problem, _terms(is_matrix=False) if is_plain else [_QUADRATIC], places[i], names
        )
        if is_plain and value.ndim == 2 and is_square(value):
            yield from _on(problem, _terms(is_matrix=True), places[i], names, value.shape)
        for j in arguments.continuous if is_plain else ():
            if j not in arguments.variable and arguments.example[j].shape == value.shape:
                named = names | {"c": arguments.leaves[j].name}
                yield from _on(problem, ["c'*x", "norm(x - c)^2/2"], places[i], named, other=j)


def _on(
    problem: Problem,
    terms: Sequence[str],
    place: np.ndarray,
    names: dict[str, str],
    shape: tuple[int, ...] = (-1,),
    other: int | None = None,
) -> Iterator[Penalty]:
    """The terms, with x standing for these entries of the flat variable and c for another leaf."""
    arguments, kind = problem.arguments, problem.kind

    def matrix(derivative: _Derivative, point: Point) -> np.ndarray:
        x = arguments.flat(point)[place].reshape(shape)
        v = arguments.flat(point, arguments.vector)[place] if arguments.vector else None
        c = x if other is None else point[other].ravel()
        rows = place if kind.rows else np.zeros(1, int)
        result = np.zeros(problem.layout.shape)
        try:
            result[np.ix_(rows, place)] = np.reshape(
                derivative.evaluate(x=x, c=c, v=v), (len(rows), -1)
            )
        except (ValueError, ArithmeticError):  # As for a singular matrix.
            result[:] = np.nan
        return result

    for term in terms:
        if found := _derivative(term, kind.name, "matrix(n,n)" if shape[1:] else "vector(n)"):
            text = re.sub(r"\b[xc]\b", lambda match: names[match[0]], found.text)
            yield Penalty(text, partial(matrix, found))
