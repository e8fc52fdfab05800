"""Editable copies of a claimed formula, used to search for the slip that makes it wrong.

A draft is an expression tree whose shapes need not fit, since the slip may be a missing transpose.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from matcalc.errors import FormulaError
from matcalc.symbolic import literal
from matcalc.symbolic.expression import nodes, operators as ops
from matcalc.symbolic.expression.nodes import Node, Symbol
from matcalc.symbolic.expression.sizes import Shape
from matcalc.symbolic.expression.text import to_text
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.functions import FUNCTIONS, apply
from matcalc.symbolic.functions.unspecified import is_function
from matcalc.symbolic.reading import parse_leniently


def _matrix_power(base: Node, exponent: Node) -> Node:
    if exponent.value is None or exponent.value.denominator != 1:
        raise FormulaError("A matrix power needs a whole number.")
    return ops.matrix_power(base, int(exponent.value))


_OPERATORS: dict[str, Callable[..., Node]] = {
    "add": ops.add,
    "sub": ops.sub,
    "neg": ops.neg,
    "mul": ops.mul,
    "div": ops.div,
    "pow": ops.power,
    "matmul": ops.matmul,
    "transpose": ops.transpose,
    "matpow": _matrix_power,
}


@dataclass(frozen=True, eq=False, slots=True)
class Draft:
    """An operation on `args`, like a `Node` with no shape. Drafts compare by structure.

    For a "leaf", `detail` is a node. A "misfit" is a call whose operands do not fit, and its
    `detail` is the function that would build it. Every product written with * is a "matmul", even
    one by a scalar.
    """

    op: str
    args: tuple["Draft", ...] = ()
    detail: Any = None
    key: int = field(init=False)

    def __post_init__(self) -> None:
        # hash(-1) == hash(-2) in Python, so the last item tells axis=-1 from axis=-2.
        object.__setattr__(self, "key", hash((self.op, self.args, self.detail, self.detail == -1)))

    def __hash__(self) -> int:
        return self.key

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Draft) and self.key == other.key


class Written(NamedTuple):
    """A formula claim as it was written, with a draft for each way to read it.

    `declared` are its symbols, and `names` has the symbol's name for each argument of the problem.
    `factors()` gives the chain-rule factors that the claim may have left out.
    """

    drafts: tuple[Draft, ...]
    declared: tuple[Symbol, ...]
    names: tuple[str, ...]
    factors: Callable[[], Sequence[Draft]] = tuple


def leaf(node: Node) -> Draft:
    return Draft("leaf", detail=node)


def draft_of(root: Node, known: Mapping[Node, Draft] = {}) -> Draft:
    """Convert an expression to a draft. Nodes in `known` become the drafts given there."""
    done = dict(known)
    for node in nodes.walk(root, known):
        is_scaling = node.op == "mul" and not all(arg.ndim for arg in node.args)
        args = tuple(done[arg] for arg in node.args)
        # No edit is made within a slice, a block or the call of a function symbol.
        has_own_syntax = node.op in FUNCTIONS and FUNCTIONS[node.op].has_own_syntax
        is_leaf = not args or node.value is not None or has_own_syntax
        done[node] = (
            leaf(node) if is_leaf else Draft("matmul" if is_scaling else node.op, args, node.detail)
        )
    return done[root]


def drafts_of_text(text: str, declared: Sequence[Symbol]) -> list[Draft]:
    """The readings of a claim whose shapes do not fit. There are none if it cannot be read."""
    misfits: dict[Node, Draft] = {}
    names = {build: op for op, build in _OPERATORS.items()}

    def misfit(build: Callable, operands: Sequence[Node]) -> Node:
        """Record an operation that does not fit, and return a placeholder so parsing can go on."""
        largest = max(operands, key=lambda operand: operand.ndim)
        node = _placeholder(f"misfit{len(misfits)}", largest.shape, largest.row)
        args = tuple(draft_of(operand, misfits) for operand in operands)
        misfits[node] = (
            Draft(names[build], args) if build in names else Draft("misfit", args, build)
        )
        return node

    with suppress(FormulaError):
        return [draft_of(parse_leniently(text, declared, misfit), misfits)]
    with suppress(FormulaError):
        # The parser refuses a vector to a power, x^2. Read it as x.^2, then restore the ^.
        root = parse_leniently(re.sub(r"(?<!\.)\^(?=\d)", ".^", text), declared, misfit)
        return [_with_matrix_powers(draft_of(root, misfits))]
    return list(_with_equal_sizes(text, declared, misfit))


def _with_matrix_powers(draft: Draft) -> Draft:
    """Turn each entrywise power of a vector back into the matrix power that was typed."""
    node = _built_or_none(draft)
    args = tuple(map(_with_matrix_powers, draft.args))
    is_of_vector = draft.op == "pow" and node is not None and node.ndim == 1
    return Draft("matpow" if is_of_vector else draft.op, args, draft.detail)


def _with_equal_sizes(text: str, declared: Sequence[Symbol], misfit: Callable) -> Iterator[Draft]:
    """Parse with all sizes set equal, so that shapes fit. Each declared size is tried in turn."""
    for size in dict.fromkeys(size for symbol in declared for size in symbol.shape):
        square = [symbol._replace(shape=(size,) * len(symbol.shape)) for symbol in declared]
        pairs = zip(square, declared, strict=True)
        originals = {nodes.symbol(new): leaf(nodes.symbol(old)) for new, old in pairs}
        with suppress(FormulaError):
            yield draft_of(parse_leniently(text, square, misfit), originals)


def _placeholder(name: str, shape: Shape, row: bool, is_complex: bool = False) -> Node:
    return Node("symbol", (), shape, row, Symbol(name, "matrix", shape, is_complex=is_complex))


def _builder(op: str, detail: Any) -> Callable[..., Node]:
    if op in ("misfit", "einsum"):
        return detail if op == "misfit" else partial(ops.einsum, detail)
    return _OPERATORS.get(op) or partial(apply, op, axis=detail)


def built(draft: Draft) -> Node:
    """The expression. Raises a `FormulaError` if its shapes do not fit."""
    if draft.op == "leaf":
        return draft.detail
    return _builder(draft.op, draft.detail)(*map(built, draft.args))


def _built_or_none(draft: Draft) -> Node | None:
    with suppress(FormulaError):
        return built(draft)
    return None


def text_of(draft: Draft) -> str | None:
    """A draft's text, even if its operators' shapes do not fit. None if a call's do not."""

    def loosely(part: Draft) -> Node:
        if part.op == "leaf":
            return part.detail
        args = tuple(map(loosely, part.args))
        try:
            return _builder(part.op, part.detail)(*args)
        except FormulaError:
            if part.op == "misfit":
                raise
            largest = max(args, key=lambda arg: arg.ndim)
            return Node(part.op, args, largest.shape, largest.row, part.detail)

    with suppress(FormulaError):
        return to_text(loosely(draft))
    return None


@lru_cache(maxsize=10_000)
def _steps(op: str, detail: Any, operands: tuple[Node, ...]) -> list[Node] | None:
    """The nodes to evaluate for one operation, with the result last; None if shapes do not fit."""
    with suppress(FormulaError):
        return list(nodes.walk(_builder(op, detail)(*operands)))
    return None


_cached_placeholder = lru_cache(maxsize=1_000)(_placeholder)


class Evaluation:
    """Evaluates drafts at one point. Parts are cached, so an edit recomputes only its ancestors."""

    def __init__(self, values: Mapping[str, Any], sizes: Mapping[str, int]) -> None:
        self._values, self._sizes = values, sizes
        self._done: dict[Draft, tuple[Node, np.ndarray] | None] = {}

    def __call__(self, draft: Draft) -> np.ndarray | None:
        """The value, or None if the shapes do not fit."""
        found = self._node_and_value(draft)
        return None if found is None else found[1]

    def _node_and_value(self, draft: Draft) -> tuple[Node, np.ndarray] | None:
        if draft not in self._done:
            self._done[draft] = self._compute(draft)
        return self._done[draft]

    def _compute(self, draft: Draft) -> tuple[Node, np.ndarray] | None:
        if draft.op == "leaf":
            return self._run(nodes.walk(draft.detail), {})
        known = {}
        operands = []
        for position, arg in enumerate(draft.args):
            if (found := self._node_and_value(arg)) is None:
                return None
            node, value = found
            # Constants get no placeholder: the node that is built depends on an exponent or size.
            is_number = arg.op == "leaf" and node.op != "symbol" and not node.ndim
            operands.append(
                node
                if is_number
                else _cached_placeholder(f"_{position}", node.shape, node.row, node.is_complex)
            )
            known[operands[-1]] = value
        steps = _steps(draft.op, draft.detail, tuple(operands))
        return None if steps is None else self._run(steps, known)

    def _run(self, steps: Iterable[Node], known: dict[Node, np.ndarray]) -> tuple[Node, np.ndarray]:
        for node in steps:
            if node in known:
                continue
            if node.op == "symbol":
                known[node] = self._values[node.detail.name]
            else:
                args = [known[arg] for arg in node.args]
                value = self._value_of(node, args)
                known[node] = value if callable(value) else np.asarray(value)
        return node, known[node]

    def _value_of(self, node: Node, args: list[np.ndarray]) -> Any:
        """Evaluate one node, in NumPy if possible: JAX would compile each operation and shape."""
        if node.op == "matmul" and node.args[1].row:
            return np.outer(*args)
        if node.op in FUNCTIONS or node.op == "matpow":
            with suppress(Exception):  # NumPy refuses a singular matrix, for which JAX gives NaN.
                if function := _in_numpy(node):
                    return function(args)
        return literal.value_of(node, args, self._sizes)


@lru_cache(maxsize=10_000)
def _in_numpy(node: Node) -> Callable[[list[np.ndarray]], Any] | None:
    """The engine's NumPy code for one operation, as a function of the values of its operands."""
    if any(map(is_function, node.args)):
        return None
    symbols = {
        k: nodes.placeholder(f"x{k}", arg).detail
        for k, arg in enumerate(node.args)
        if arg.value is None and arg.op != "size"
    }
    operands = list(node.args)
    for k, symbol in symbols.items():
        operands[k] = (
            ops.transpose(nodes.symbol(symbol)) if operands[k].row else nodes.symbol(symbol)
        )
    with suppress(FormulaError):
        function = numpy_function(Formula(node.with_args(tuple(operands)), tuple(symbols.values())))
        return lambda args: function(**{symbol.name: args[k] for k, symbol in symbols.items()})
    return None


def numpy_function(formula: Formula) -> Callable[..., Any]:
    """A formula as NumPy code, which needs no compiling."""
    namespace: dict[str, Any] = {}
    exec(formula.code("numpy"), namespace)
    return namespace["f"]
