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
from matcalc.symbolic.functions.jax_code.entrywise_calls import on_each_entry
from matcalc.symbolic.functions.jax_code.stop_gradient import without_derivative
from matcalc.symbolic.functions.unspecified import called
from matcalc.symbolic.identifiers import canonical_name, is_valid_name
from matcalc.symbolic.reading.jaxprs import arrays, linear_algebra, rules
from matcalc.symbolic.reading.jaxprs.arrays import Array, long_lengths, of_full, of_squeezed
from matcalc.symbolic.reading.jaxprs.entrywise import is_entrywise
from matcalc.symbolic.reading.jaxprs.equations import types_of
from matcalc.symbolic.reading.jaxprs.graph import Graph, Step, Value, ancestors, run
from matcalc.symbolic.reading.jaxprs.idioms import with_idioms_recognised
from matcalc.symbolic.reading.jaxprs.index_masks import index_mask
from matcalc.symbolic.reading.jaxprs.opaque import Part, is_affine, part_name

_RULES = rules.RULES | linear_algebra.RULES
_LONGEST_STEM = 48  # It leaves room for a number, within the length of a symbol's name.


class Reader:
    """Reads the `results` of a graph, whose inputs get the `names`, and computes in `dtype`.

    Only values of that dtype and booleans have expressions. A constant with no rule becomes a
    symbol (`constants`). An operation on the inputs with no rule becomes the call of a function
    symbol (`parts`), together with the integer or complex operations that feed it, such as the
    argmax in y[argmax(x)].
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
        self._input_values = set(graph.inputs)
        self._arrays: dict[Value, Array] = {}
        self.constants: dict[Symbol, Value] = {}
        self.parts: dict[Symbol, tuple[list[Value], list[Value]]] = {}  # Arguments and results.
        self.differentiated: set[Symbol] = set()  # The parts that need a pullback or Jacobian.
        self.affine: set[Symbol] = set()  # Those among them whose Jacobian is constant.
        self.inputs = [self._symbol(*pair) for pair in zip(names, graph.inputs, strict=True)]
        self._needs_derivative = {
            x for x in ancestors(results, lambda x: x.is_differentiable) if x.is_differentiable
        }
        steps: dict[Step, list[Value]] = defaultdict(list)
        for value in ancestors(results):
            if value.step:
                steps[value.step].append(value)
        for step, used in steps.items():
            self._read(step, used)

    def expressions(self, values: Iterable[Value]) -> tuple[Node, ...]:
        """The expressions of values, each with all its axes."""
        return with_idioms_recognised(
            Node("results", tuple(self._array(x).full for x in values))
        ).args

    def frontier(self, values: Sequence[Value]) -> list[Value]:
        """The nearest active ancestors that have expressions. JAX computes the values from them."""
        found = ancestors(values, lambda x: x.is_active and x not in self._arrays)
        return [x for x in found if x.is_active and x in self._arrays]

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
        """The constants that a part uses."""
        inside = ancestors(results, lambda x: x.is_active and x not in arguments)
        return [x for x in inside if not x.is_active]

    # Symbols ------------------------------------------------------------------------------------

    def _fresh(self, wanted: str) -> str:
        """A valid name like `wanted` that no symbol has yet."""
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
        self._arrays[value] = of_full(nodes.symbol(declared), value.shape)
        return declared

    def _can_be_expression(self, value: Value) -> bool:
        return value.dtype in (self.dtype, bool) and 0 not in value.shape

    def _array(self, value: Value) -> Array:
        """A value's expression. One that no rule has read becomes a part, a number or a symbol."""
        if value in self._arrays:
            return self._arrays[value]
        if value.is_active and value.step:
            self._leave_to_jax(value.step, [value], is_differentiable=False)
            return self._arrays[value]
        scalar = value.scalar
        # A fraction has no negative zero, which arctan2 and division tell apart.
        if scalar is not None and np.isfinite(scalar) and (scalar or not np.signbit(scalar)):
            # The shortest decimal that gives this float.
            return Array(nodes.number(Fraction(str((scalar * self.dtype.type(1))[()]))), (), ())
        default = {"nan": "nan", "inf": "infinite", "-inf": "infinite"}.get(str(scalar), "const")
        self.constants[self._symbol(self._constant_names.get(value, default), value)] = value
        return self._arrays[value]

    # Steps --------------------------------------------------------------------------------------

    def _read(self, step: Step, used: list[Value]) -> None:
        readable = [value for value in used if self._can_be_expression(value)]
        # A comparison of integers is often internal to a part, as the bounds check of indexing is.
        # So it is skipped here, and `_array` reads it if an expression needs it.
        has_unread_operand = any(
            x.is_active and (x not in self._arrays or not self._can_be_expression(x))
            for x in step.operands
        )
        if not readable or (has_unread_operand and all(x.dtype == bool for x in readable)):
            return
        if found := self._by_rule(step, used):
            self._arrays |= {value: found[value.index] for value in used}
        elif readable[0].is_active:
            for is_differentiable in (True, False):
                own = [x for x in readable if (x in self._needs_derivative) == is_differentiable]
                self._leave_to_jax(step, own, is_differentiable)

    def _by_rule(self, step: Step, used: list[Value]) -> list[Array] | None:
        """The expressions of a step's results; None if no rule covers it."""
        shapes = [x.shape for x in types_of(step.eqn.outvars)]
        if mask := index_mask(step, shapes[0]):
            return [mask]
        is_cast = step.primitive == "convert_element_type" and used[0].dtype == self.dtype
        if is_cast and step.operands[0] in self._input_values:  # Integer labels, for example.
            return [self._arrays[step.operands[0]]]
        rule = step.known or _rule_for_primitive(step, used[0].dtype)
        has_fixed_exponent = step.primitive == "pow" and step.operands[1].scalar is not None
        # A fixed exponent is read as a number, whatever its dtype.
        operands = step.operands[:1] if has_fixed_exponent else step.operands
        if rule is None or any(0 in shape for shape in shapes):
            return None
        if not all(map(self._can_be_expression, (*operands, *used))):
            return None
        if step.primitive == "max" and step.operands[0].scalar == -np.inf:
            # jnp.max(x, initial=-inf) traces as max(-inf, reduce_max(x)).
            return [self._array(step.operands[1])]
        try:
            given = [*map(self._array, step.operands)]
            found = rule(rules.Call(given, step.eqn.params, shapes, self._is_active))
        except FormulaError:  # Such as a division by a literal zero.
            return None
        return [found] if isinstance(found, Array) else found

    def _is_active(self, node: Node) -> bool:
        return not {*self.inputs}.isdisjoint(nodes.symbols_in(node))

    def _leave_to_jax(self, step: Step, results: list[Value], is_differentiable: bool) -> None:
        """Make one part that computes these results of a step."""
        if not results:
            return
        arguments = self.frontier(results)
        lengths = [prod(x.shape) for x in results]
        shape = results[0].shape if len(results) == 1 else (sum(lengths),)
        takes = tuple(long_lengths(x.shape) for x in arguments)
        declared = Symbol(self._fresh(part_name(step)), "function", long_lengths(shape), takes)
        self.parts[declared] = arguments, results
        function = nodes.symbol(declared)
        operands = [self._arrays[x].squeezed for x in arguments]
        if not is_differentiable:
            node = without_derivative(called(function, *operands))
        elif {*arguments} == {x for x in step.operands if x.is_active} and is_entrywise(step):
            node = on_each_entry(function, operands)
        else:
            node = called(function, *operands)
            self.differentiated.add(declared)
            if is_affine(step) and all(
                x in arguments for x in step.operands if x.is_differentiable
            ):
                self.affine.add(declared)
        packed = of_squeezed(node, shape)
        if len(results) == 1:
            self._arrays[results[0]] = packed
            return
        starts = accumulate(lengths[:-1], initial=0)
        for value, start, length in zip(results, starts, lengths, strict=True):
            piece = arrays.subarray(packed, [Span(start, length)], (length,))
            self._arrays[value] = arrays.with_shape(piece, value.shape)


def _rule_for_primitive(step: Step, dtype: np.dtype) -> rules.Rule | None:
    """The rule for a step whose result has this dtype."""
    options = {name for name, value in step.eqn.params.items() if value is not None}
    if not options <= rules.KNOWN_PARAMETERS:
        return None
    if dtype == np.bool_ and step.primitive == "convert_element_type":
        return rules.on_entries(lambda x: apply("not_equal", x, ZERO))
    if dtype == np.bool_ and step.primitive in ("add", "dot_general", "reduce_sum", "cumsum"):
        return None  # JAX adds booleans as `or`, which the sum of zeros and ones is not.
    return _RULES.get(step.primitive)
