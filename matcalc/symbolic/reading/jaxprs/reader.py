"""Turn the values of a graph into expressions, and leave to JAX each step that has none."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import accumulate, count
from math import prod
from typing import Any

import jax.numpy as jnp
import numpy as np

from matcalc.errors import FormulaError
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import ZERO, Node, Symbol, kind_of
from matcalc.symbolic.expression.spans import Span
from matcalc.symbolic.functions import apply
from matcalc.symbolic.functions.traced import held, on_each_entry
from matcalc.symbolic.functions.unspecified import called
from matcalc.symbolic.identifiers import canonical_name, is_valid_name
from matcalc.symbolic.reading.jaxprs import arrays, linear_algebra, rules
from matcalc.symbolic.reading.jaxprs.arrays import Array, long_lengths, of_dense, of_whole
from matcalc.symbolic.reading.jaxprs.graph import Graph, Step, Value, ancestors, run
from matcalc.symbolic.reading.jaxprs.idioms import named
from matcalc.symbolic.reading.jaxprs.library import called_name, types_of
from matcalc.symbolic.reading.jaxprs.opaque import Part, is_affine, is_entrywise

_RULES = rules.RULES | linear_algebra.RULES
_LONGEST_STEM = 48  # It leaves room for a number, within the length of a symbol's name.


class Reader:
    """Reads the `results` of a graph, whose inputs get the `names`, and computes in `dtype`.

    Only values of that dtype and booleans have expressions. A value that does not move and has no
    rule is a symbol, in `constants`. One that moves is the call of a function symbol, in `parts`,
    which also takes in the steps before it that work in other dtypes.
    """

    def __init__(
        self,
        graph: Graph,
        results: Sequence[Value],
        dtype: np.dtype,
        names: Sequence[str],
        constant_names: Mapping[Value, str] | None = None,
    ) -> None:
        self.dtype, self._constant_names = dtype, constant_names or {}
        self._taken: set[str] = set()
        self._arrays: dict[Value, Array] = {}
        self.constants: dict[Symbol, Value] = {}
        self.parts: dict[Symbol, tuple[list[Value], list[Value]]] = {}
        self.differentiated: set[Symbol] = set()  # The parts whose derivatives are needed,
        self.affine: set[Symbol] = set()  # and those of them whose derivatives are constant.
        self.inputs = [self._symbol(*pair) for pair in zip(names, graph.inputs, strict=True)]
        self._sloped = {x for x in ancestors(results, lambda x: x.has_slope) if x.has_slope}
        steps: dict[Step, list[Value]] = defaultdict(list)
        for value in ancestors(results):
            if value.step:
                steps[value.step].append(value)
        for step, used in steps.items():
            self._read(step, used)

    def expressions(self, values: Iterable[Value]) -> tuple[Node, ...]:
        """The expressions of values that `has_expression`, each with all its axes."""
        return named(Node("results", tuple(self._array(x).whole for x in values))).args

    def has_expression(self, value: Value) -> bool:
        return value in self._arrays

    def frontier(self, values: Sequence[Value]) -> tuple[list[Value], list[Value]]:
        """What JAX needs to compute the values: moving ones with expressions, and fixed ones."""
        found = list(ancestors(values, lambda x: x.moves and x not in self._arrays))
        return [x for x in found if x.moves and x in self._arrays], [
            x for x in found if not x.moves
        ]

    def bound(self, symbols: Iterable[Symbol]) -> dict[str, Any]:
        """The values of those of the symbols that are constants or parts."""
        symbols = list(symbols)
        constants = {s: self.constants[s] for s in symbols if s in self.constants}
        parts = {s: self.parts[s] for s in symbols if s in self.parts}
        fixed = {s: self._fixed_operands(*part) for s, part in parts.items()}
        wanted = [*constants.values(), *(x for own in fixed.values() for x in own)]
        values = dict(zip(wanted, run(wanted, {}), strict=True))
        return {s.name: jnp.asarray(values[x], self.dtype) for s, x in constants.items()} | {
            s.name: Part(*part, {x: values[x] for x in fixed[s]}) for s, part in parts.items()
        }

    def _fixed_operands(self, arguments: list[Value], results: list[Value]) -> list[Value]:
        inside = ancestors(results, lambda x: x.moves and x not in arguments)
        return [x for x in inside if not x.moves]

    # Symbols ------------------------------------------------------------------------------------

    def _fresh(self, wanted: str) -> str:
        stem = canonical_name(wanted)
        if not is_valid_name(stem):
            stem = re.sub("^[^A-Za-z]+", "", re.sub(r"\W+", "_", stem, flags=re.ASCII))
            stem = stem[:_LONGEST_STEM].rstrip("_") or "x"
        options = (canonical_name(f"{stem}{k or ''}") for k in count())
        name = next(name for name in options if name not in self._taken and is_valid_name(name))
        self._taken.add(name)
        return name

    def _symbol(self, name: str, value: Value) -> Symbol:
        declared = Symbol(self._fresh(name), kind_of(value.shape), value.shape)
        self._arrays[value] = of_whole(nodes.symbol(declared), value.shape)
        return declared

    def _is_real(self, value: Value) -> bool:
        """Whether a value can have an expression."""
        return value.dtype in (self.dtype, bool) and 0 not in value.shape

    def _array(self, value: Value) -> Array:
        if value in self._arrays:
            return self._arrays[value]
        scalar = value.scalar
        if scalar is not None and np.isfinite(scalar):
            # The shortest decimal that gives this float.
            return Array(nodes.number(Fraction(str((scalar * self.dtype.type(1))[()]))), (), ())
        default = "const" if scalar is None else "nan" if np.isnan(scalar) else "infinite"
        self.constants[self._symbol(self._constant_names.get(value, default), value)] = value
        return self._arrays[value]

    # Steps --------------------------------------------------------------------------------------

    def _read(self, step: Step, used: list[Value]) -> None:
        real = [value for value in used if self._is_real(value)]
        if not real:
            return
        if found := self._by_rule(step, used):
            self._arrays |= {value: found[value.index] for value in used}
        elif real[0].moves:
            self._leave_to_jax(step, [x for x in real if x in self._sloped], True)
            self._leave_to_jax(step, [x for x in real if x not in self._sloped], False)

    def _by_rule(self, step: Step, used: list[Value]) -> list[Array] | None:
        shapes = [x.shape for x in types_of(step.eqn.outvars)]
        if step.primitive in rules.COMPARISONS and (pattern := _index_pattern(step, shapes[0])):
            return [pattern]
        rule = linear_algebra.rule_for(step.known) if step.known else _RULES.get(step.primitive)
        if step.primitive == "pow" and step.operands[1].scalar is not None:
            operands = step.operands[:1]  # The exponent may be an integer.
        else:
            operands = step.operands
        if not all(map(self._is_real, (*operands, *used))) or any(0 in s for s in shapes):
            return None
        if used[0].dtype == bool:
            if step.primitive == "convert_element_type":
                rule = rules.on_entries(lambda x: apply("not_equal", x, ZERO))
            elif step.primitive in ("add", "dot_general", "reduce_sum", "cumsum"):
                return None  # On booleans, a sum stops at 1.
        if step.primitive == "max" and step.operands[0].scalar == -np.inf:  # A reduction's start.
            return [self._array(step.operands[1])]
        if rule is None:
            return None
        try:
            given = [*map(self._array, step.operands)]
            found = rule(rules.Call(given, step.eqn.params, shapes, self._moves))
        except FormulaError:  # Such as a division by a literal zero.
            return None
        return [found] if isinstance(found, Array) else found

    def _moves(self, node: Node) -> bool:
        return not {*self.inputs}.isdisjoint(nodes.symbols_in(node))

    def _leave_to_jax(self, step: Step, results: list[Value], has_slope: bool) -> None:
        if not results:
            return
        arguments, _ = self.frontier(results)
        lengths = [prod(x.shape) for x in results]
        shape = results[0].shape if len(results) == 1 else (sum(lengths),)
        takes = tuple(long_lengths(x.shape) for x in arguments)
        declared = Symbol(self._fresh(_title(step)), "function", long_lengths(shape), takes)
        self.parts[declared] = arguments, results
        function, operands = nodes.symbol(declared), [self._arrays[x].dense for x in arguments]
        if not has_slope:
            node = held(called(function, *operands))
        elif {*arguments} == {x for x in step.operands if x.moves} and is_entrywise(step):
            node = on_each_entry(function, operands)
        else:
            node = called(function, *operands)
            self.differentiated.add(declared)
            if is_affine(step) and all(x in arguments for x in step.operands if x.has_slope):
                self.affine.add(declared)
        packed = of_dense(node, shape)
        if len(results) == 1:
            self._arrays[results[0]] = packed
            return
        for value, start, length in zip(
            results, accumulate(lengths, initial=0), lengths, strict=False
        ):
            piece = arrays.part(packed, [Span(start, length)], (length,))
            self._arrays[value] = arrays.with_shape(piece, value.shape)


def _title(step: Step) -> str:
    """What to call a part. A conversion is named after the work that it ends."""
    while step.primitive in ("convert_element_type", "real", "abs") and step.operands[0].step:
        step = step.operands[0].step
    return called_name(step.eqn)


def _index_pattern(step: Step, shape: tuple[int, ...]) -> Array | None:
    """A comparison of a row index with a column index, which is how JAX builds `eye` and `tri`."""
    left, right = map(_as_index, step.operands)
    if left is None or right is None or 0 in shape:
        return None
    return rules.compared_indices(step.primitive, (left[0], right[0]), left[1] - right[1], shape)


def _as_index(value: Value) -> tuple[int, int] | None:
    """The axis and offset, if each entry is its index along that axis plus an offset."""
    step = value.step
    if step is None or value.dtype not in (np.int32, np.int64):
        return None
    if step.primitive == "iota":
        return int(step.eqn.params["dimension"]), 0
    inner = _as_index(step.operands[0]) if step.primitive in ("add", "broadcast_in_dim") else None
    if inner is None:
        return None
    if step.primitive == "add":
        offset = step.operands[1].scalar
        return None if offset is None else (inner[0], inner[1] + int(offset))
    axis = int(step.eqn.params["broadcast_dimensions"][inner[0]])
    return (axis, inner[1]) if value.shape[axis] == step.operands[0].shape[inner[0]] else None
