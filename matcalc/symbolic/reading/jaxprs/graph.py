"""A jaxpr as one flat graph of values, any part of which JAX can run again."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from matcalc.errors import InputError
from matcalc.symbolic.expression.nodes import postorder
from matcalc.symbolic.reading.jaxprs.equations import bind, types_of
from matcalc.symbolic.reading.jaxprs.known_calls import rule_for
from matcalc.symbolic.reading.jaxprs.rules import Rule

# Arithmetic on constant scalars is done at once, and in their own dtype, as JAX would do it.
_ON_CONSTANTS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")},
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    **{name: getattr(np, name) for name in ("sqrt", "exp", "log", "square")},
    "div": operator.truediv,
    "max": np.maximum,
    "min": np.minimum,
    "convert_element_type": lambda x: x,
}


class Unreadable(InputError):
    """A function must be left to JAX as a whole."""


@dataclass(frozen=True, eq=False)
class Step:
    """One equation of the jaxpr. If it calls one of the `known_calls`, `known` is its rule."""

    eqn: JaxprEqn
    operands: tuple["Value", ...]
    known: Rule | None = None
    within: str = ""  # The jitted function that it comes from.

    @property
    def primitive(self) -> str:
        return self.eqn.primitive.name


@dataclass(frozen=True, eq=False)
class Value:
    """An input, a `constant`, or result number `index` of a `step`.

    It `is_active` if it depends on an input. It `is_differentiable` if a derivative by an input
    reaches it, which excludes integers and what follows stop_gradient. A caller's outer derivative
    may still pass through any value, for example by a closed-over array.
    """

    shape: tuple[int, ...]
    dtype: Any
    step: Step | None = None
    index: int = 0
    constant: Any = None
    is_weak: bool = False
    is_active: bool = False
    is_differentiable: bool = False

    @property
    def operands(self) -> tuple["Value", ...]:
        return self.step.operands if self.step else ()

    @property
    def scalar(self) -> np.ndarray | None:
        """The number, if it is known before the function runs."""
        is_known = not self.shape and isinstance(
            self.constant, np.ndarray | np.generic | int | float
        )
        return np.asarray(self.constant, self.dtype) if is_known else None


class Graph:
    """The values of a jaxpr, with calls of jitted functions inlined. `budget` bounds its steps."""

    def __init__(self, jaxpr: ClosedJaxpr, budget: float) -> None:
        if jaxpr.effects:
            raise Unreadable("The function has side effects, which must happen exactly once.")
        self.step_count, self._budget = 0, budget
        self.closes_over_arrays = False
        self._constants: dict[int, Value] = {}
        self.inputs = [
            _value(aval, is_active=True, is_differentiable=True) for aval in jaxpr.in_avals
        ]
        self.outputs = self._inlined(jaxpr, self.inputs)

    def _inlined(
        self, closed: ClosedJaxpr, inputs: Sequence[Value], within: str = ""
    ) -> list[Value]:
        jaxpr = closed.jaxpr
        self.closes_over_arrays |= bool(closed.consts)
        values = dict(zip(jaxpr.invars, inputs, strict=True))
        for var, constant in zip(jaxpr.constvars, closed.consts, strict=True):
            values[var] = self._constant(var.aval, constant)

        def value(atom: Any) -> Value:
            is_literal = isinstance(atom, Literal)
            return self._constant(atom.aval, atom.val) if is_literal else values[atom]

        for eqn in jaxpr.eqns:
            results = self._results(eqn, tuple(map(value, eqn.invars)), within)
            values.update(zip(eqn.outvars, results, strict=True))
        return list(map(value, jaxpr.outvars))

    def _constant(self, aval: Any, constant: Any) -> Value:
        value = _value(aval, constant=constant)
        return self._constants.setdefault(id(constant), value) if value.shape else value

    def _results(self, eqn: JaxprEqn, operands: tuple[Value, ...], within: str) -> list[Value]:
        name, known = eqn.primitive.name, rule_for(eqn)
        if name == "jit" and known is None:
            return self._inlined(eqn.params["jaxpr"], operands, eqn.params["name"])
        if name == "select_n" and (choice := operands[0].scalar) is not None and len(operands) == 3:
            return [operands[1 + bool(choice)]]
        if (number := _on_constants(eqn, operands)) is not None:
            return [_value(eqn.outvars[0].aval, constant=number)]
        self.step_count += 1
        if self.step_count > self._budget:
            raise Unreadable(f"The function has more than {self._budget} operations.")
        step = Step(eqn, operands, known, within)
        is_active = any(x.is_active for x in operands)
        is_differentiable = name != "stop_gradient" and any(x.is_differentiable for x in operands)
        return [
            _value(
                var.aval,
                step=step,
                index=index,
                is_active=is_active,
                is_differentiable=is_differentiable,
            )
            for index, var in enumerate(eqn.outvars)
        ]


def _value(aval: Any, is_differentiable: bool = False, **fields: Any) -> Value:
    if not isinstance(aval, jax.core.ShapedArray) or not all(type(n) is int for n in aval.shape):
        raise Unreadable(f"The function has a value of type {aval}, which is no plain array.")
    if not aval.sharding.mesh.empty:
        raise Unreadable("The function's arrays are laid out over a mesh of devices.")
    is_differentiable = is_differentiable and jnp.issubdtype(aval.dtype, jnp.inexact)
    return Value(
        aval.shape,
        aval.dtype,
        is_weak=aval.weak_type,
        is_differentiable=is_differentiable,
        **fields,
    )


def _on_constants(eqn: JaxprEqn, operands: Sequence[Value]) -> np.ndarray | None:
    """The result of arithmetic on known scalars; None for any other equation."""
    name, numbers = eqn.primitive.name, [x.scalar for x in operands]
    if name not in _ON_CONSTANTS or any(x is None for x in numbers):
        return None
    dtype = types_of(eqn.outvars)[0].dtype
    kinds = {x.dtype.kind for x in operands}
    if not {*kinds, dtype.kind} <= {*"bif"}:
        return None
    if dtype.kind == "i" and (name == "div" or "f" in kinds):
        return None  # NumPy and XLA differ in dividing integers, and in making them from floats.
    with np.errstate(all="ignore"):
        return np.asarray(_ON_CONSTANTS[name](*numbers)).astype(dtype)


def ancestors(
    values: Iterable[Value], goes_on: Callable[[Value], bool] = lambda value: True
) -> Iterator[Value]:
    """The values and what they are made of, operands first, down to where `goes_on` is false."""
    roots = tuple(values)

    def operands(value: Value | None) -> Sequence[Value]:
        return roots if value is None else value.operands if goes_on(value) else ()

    start: Any = None  # A dummy root, whose operands are the values.
    return (value for value in postorder(start, operands) if value is not None)


def run(values: Sequence[Value], given: Mapping[Value, Any]) -> list[Any]:
    """Have JAX compute the values, from those that are `given`."""
    done, results = dict(given), dict[Step, list[Any]]()
    for value in ancestors(values, lambda value: value not in given):
        if value in given:
            continue
        if (step := value.step) and step not in results:
            results[step] = bind(step.eqn, *(done[x] for x in step.operands))
        done[value] = results[step][value.index] if step else value.constant
    return [done[value] for value in values]
