"""One call of a function, read as a formula of the arguments that it is differentiated by."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from matcalc.arrays import is_traced
from matcalc.symbolic.expression.nodes import Node, Symbol, symbols_in
from matcalc.symbolic.reading.jaxprs.graph import Graph, Unreadable, Value, ancestors, run
from matcalc.symbolic.reading.jaxprs.naming import constant_names, named_leaves, parameter_names
from matcalc.symbolic.reading.jaxprs.reader import Reader

MAX_OPERATIONS = 400
"""Reading and planning take about a millisecond for each, and a longer function is left to JAX."""


class Call(NamedTuple):
    """A function, how it is to be differentiated, and its arguments."""

    fun: Callable[..., Any]
    argnums: int | Sequence[int]
    has_aux: bool
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]

    @property
    def positions(self) -> list[int]:
        numbers = self.argnums if isinstance(self.argnums, Sequence) else [self.argnums]
        count = len(self.args)
        if not all(type(k) is int and -count <= k < count for k in numbers):
            raise Unreadable("argnums must give positions among the arguments.")
        if len({k % count for k in numbers}) < len(numbers):
            raise Unreadable("argnums gives a position twice.")
        return [k % count for k in numbers]


class Traced:
    """A call as expressions: `roots` for the leaves of its value, in the symbols `variables`.

    With `named`, symbols get the user's names. Otherwise equal programs get equal expressions.
    """

    def __init__(self, call: Call, named: bool = False) -> None:
        active = tuple(call.args[k] for k in call.positions)
        self.leaves = jax.tree.leaves(active)
        self.input_tree: Any = jax.tree.structure(
            active if isinstance(call.argnums, Sequence) else active[0]
        )
        self.dtype = _shared_dtype(self.leaves)
        self.graph, value, self._aux_leaves, aux_tree = _traced(call, active)
        self.value_tree: Any = jax.tree.structure(value)
        self._aux_tree: Any = aux_tree
        results = self.graph.outputs[: len(jax.tree.leaves(value))]
        self._aux = self.graph.outputs[len(results) :]
        if not results or any(x.dtype != self.dtype or 0 in x.shape for x in results):
            raise Unreadable(f"The function's value is not made of {self.dtype} arrays.")
        names = _names(call, self.graph) if named else (["x"] * len(self.leaves), {})
        self.reader = Reader(self.graph, results, self.dtype, *names)
        self.variables = self.reader.inputs
        # The auxiliary data start from what the kernel computes anyway.
        self._shared = [x for x in self.reader.frontier(self._aux) if x.step]
        found = self.reader.expressions([*results, *self._shared])
        self.roots, self.for_aux = found[: len(results)], found[len(results) :]

    @property
    def symbols(self) -> list[Symbol]:
        return symbols_in(Node("results", self.roots))

    @property
    def parts_needing_jacobian(self) -> list[Symbol]:
        """The parts that JAX must differentiate, and that are neither entrywise nor affine."""
        return [x for x in self.symbols if x in self.reader.differentiated - self.reader.affine]

    @property
    def asks_for_precision(self) -> bool:
        steps = (x.step for x in ancestors(self.graph.outputs) if x.step)
        return any(step.eqn.params.get("precision") is not None for step in steps)

    def values(self, symbols: Sequence[Symbol]) -> dict[Symbol, Any]:
        """What each symbol stands for in this call."""
        known = self.reader.bound(symbols)
        known |= {x.name: leaf for x, leaf in zip(self.variables, self.leaves, strict=True)}
        return {found: known[found.name] for found in symbols}

    def aux(self, shared: Sequence[Any]) -> Any:
        """The auxiliary data, given the values of `for_aux`."""
        given = dict(zip(self.graph.inputs, self.leaves, strict=True))
        given |= {x: array.astype(x.dtype) for x, array in zip(self._shared, shared, strict=True)}
        computed = iter(run(self._aux, given))
        return self._aux_tree.unflatten(
            next(computed) if x is None else x for x in self._aux_leaves
        )


def _shared_dtype(leaves: Sequence[Any]) -> np.dtype:
    if not all(isinstance(x, jax.Array | np.ndarray | np.generic | float) for x in leaves):
        raise Unreadable("An argument to differentiate by is no array of floats.")
    if any(0 in np.shape(x) for x in leaves):
        raise Unreadable("An argument to differentiate by is empty.")
    dtypes = {jax.typeof(x).dtype for x in leaves}
    if dtypes not in ({np.dtype("float32")}, {np.dtype("float64")}):
        raise Unreadable("The arguments to differentiate by are not all float32 or all float64.")
    return dtypes.pop()


def _traced(call: Call, active: tuple[Any, ...]) -> tuple[Graph, Any, list[Any], Any]:
    """The graph, the value's tree of shapes, and the auxiliary data's leaves and structure.

    A leaf is None if the graph computes it. The others are returned as they are, as in JAX.
    """
    aux: list[Any] = []

    def of_active(*values: Any) -> tuple[Any, Any]:
        replaced = dict(zip(call.positions, values, strict=True))
        result = call.fun(*(replaced.get(k, x) for k, x in enumerate(call.args)), **call.kwargs)
        if call.has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError("With has_aux, the function must return a pair.")
        leaves, tree = jax.tree.flatten(result[1] if call.has_aux else None)
        aux[:] = [None if is_traced(leaf) else leaf for leaf in leaves], tree
        return result[0] if call.has_aux else result, [*filter(is_traced, leaves)]

    try:
        jaxpr, (value, _) = jax.make_jaxpr(of_active, return_shape=True)(*active)
    except Exception as error:  # JAX then runs the function on values, or raises the error itself.
        reason = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        raise Unreadable(f"The function cannot be traced without values ({reason}).") from error
    return Graph(jaxpr, MAX_OPERATIONS), value, aux[0], aux[1]


def _names(call: Call, graph: Graph) -> tuple[list[str], dict[Value, str]]:
    parameters = parameter_names(call.fun, len(call.args))
    names = [name for k in call.positions for name, _ in named_leaves(parameters[k], call.args[k])]
    others = dict(zip(parameters, call.args, strict=True)) | dict(call.kwargs)
    return names, constant_names(graph, call.fun, others)
