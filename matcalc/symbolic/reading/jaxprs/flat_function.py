"""A function with example arguments, as a function of its arrays alone."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.errors import InputError
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import Node, Symbol, symbols_in
from matcalc.symbolic.reading.jaxprs.graph import Graph, Unreadable
from matcalc.symbolic.reading.jaxprs.naming import constant_names, named_leaves, parameter_names
from matcalc.symbolic.reading.jaxprs.reader import Reader

_MOST_OPERATIONS = 5000  # Nobody could read the formula of a longer program.

Shapes = tuple[tuple[int, ...], ...]


class Instance(NamedTuple):
    """A function as it is read at fixed shapes."""

    graph: Graph
    reader: Reader
    root: Node

    @property
    def root_and_inputs(self) -> Node:
        """The result, and then each input."""
        return Node("results", (self.root, *map(nodes.symbol, self.reader.inputs)))

    @property
    def captured(self) -> list[Symbol]:
        """The symbols for closed-over arrays and for parts left to JAX."""
        return [found for found in symbols_in(self.root) if found not in self.reader.inputs]


def _is_input(leaf: Any) -> bool:
    """Floats and real arrays become symbols. Python integers, strings and typed keys stay fixed."""
    if not isinstance(leaf, np.ndarray | np.generic | jax.Array):
        return isinstance(leaf, float)
    kinds = (jnp.floating, jnp.integer, jnp.bool_)
    return bool(leaf.size) and any(jnp.issubdtype(leaf.dtype, kind) for kind in kinds)


def _is_equal(leaf: Any, example: Any) -> bool:
    return leaf is example or bool(np.all(leaf == example))


class FlatFunction:
    """A function of its input arrays alone, which can be read at any shapes."""

    def __init__(
        self, f: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        if not callable(f):
            raise InputError(f"from_function needs a function, not {type(f).__name__}.")
        self._f, self._keywords = f, list(kwargs)
        arguments = [*zip(parameter_names(f, len(args)), args, strict=True), *kwargs.items()]
        self._leaves = {name: named_leaves(name, tree) for name, tree in arguments}
        if len(self._leaves) < len(arguments):
            raise InputError("An argument is given both by position and by name.")
        leaves = list(chain(*self._leaves.values()))
        # For each parameter, the places of its inputs among its leaves.
        self.places = {
            name: [k for k, (_, leaf) in enumerate(own) if _is_input(leaf)]
            for name, own in self._leaves.items()
        }
        self._trees: dict[str, Any] = {name: jax.tree.structure(tree) for name, tree in arguments}
        self._tree: Any = jax.tree.structure((*args, *kwargs.values()))
        self._fixed = {k: pair for k, pair in enumerate(leaves) if not _is_input(pair[1])}
        self.names = [name for name, leaf in leaves if _is_input(leaf)]
        self.examples = [leaf for _, leaf in leaves if _is_input(leaf)]
        self.types = [jax.typeof(leaf) for leaf in self.examples]
        self.shapes: Shapes = tuple(x.shape for x in self.types)

    def __call__(self, *inputs: Any) -> Any:
        rest, places = iter(inputs), range(self._tree.num_leaves)
        leaves = [self._fixed[k][1] if k in self._fixed else next(rest) for k in places]
        values = self._tree.unflatten(leaves)
        split = len(values) - len(self._keywords)
        return self._f(*values[:split], **dict(zip(self._keywords, values[split:], strict=True)))

    def inputs_in(self, parameter: str, value: Any) -> list[Any]:
        """The inputs in a new value for a parameter. The rest of it must be as in the example."""
        tree = self._trees[parameter]
        try:
            leaves = tree.flatten_up_to(value)
        except (TypeError, ValueError) as error:
            raise InputError(f"{parameter} must have the example's structure, {tree}.") from error
        for place, leaf in enumerate(leaves):
            name, example = self._leaves[parameter][place]
            if place not in self.places[parameter] and not _is_equal(leaf, example):
                raise InputError(
                    f"{name} is fixed at {example!r} in this formula. Read the function again "
                    "with the new value, or give a float or an array as its example."
                )
        return [leaves[place] for place in self.places[parameter]]

    def read(self, shapes: Shapes) -> Instance:
        """Trace the function with inputs of these shapes, and read its jaxpr."""
        types = [
            jax.ShapeDtypeStruct(
                shape, jax.dtypes.canonicalize_dtype(x.dtype), weak_type=x.weak_type
            )
            for shape, x in zip(shapes, self.types, strict=True)
        ]
        try:
            jaxpr, result = jax.make_jaxpr(lambda *x: self(*x), return_shape=True)(*types)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise Unreadable(
                "JAX cannot trace this function, so it has no one formula. Write it with "
                "jax.numpy, and branch on values with jnp.where."
            ) from error
        if not isinstance(result, jax.ShapeDtypeStruct) or not result.size:
            raise Unreadable("A formula has one array as its value, and the function has not.")
        if result.dtype not in (np.float32, np.float64):
            raise Unreadable(f"The function gives {result.dtype}, and not float32 or float64.")
        graph = Graph(jaxpr, _MOST_OPERATIONS)
        known = constant_names(graph, self._f, dict(self._fixed.values()))
        reader = Reader(graph, graph.outputs, result.dtype, self.names, known)
        return Instance(graph, reader, reader.expressions(graph.outputs)[0])
