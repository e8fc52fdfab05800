"""A JAX function as a formula."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain, count, islice
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.errors import InputError
from matcalc.symbolic import literal
from matcalc.symbolic.compiling.binding import bound_sizes
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import Node, Symbol, symbols_in
from matcalc.symbolic.expression.sizes import size_value
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.identifiers import canonical_name
from matcalc.symbolic.reading.jaxprs.graph import Graph, Unreadable
from matcalc.symbolic.reading.jaxprs.naming import constant_names, named_leaves, parameter_names
from matcalc.symbolic.reading.jaxprs.reader import Reader
from matcalc.symbolic.reading.jaxprs.sizes import Axis, free_axes, generalised, is_instance

MAX_OPERATIONS = 5000  # Nobody could read the formula of a longer program.
_MOST_OPERATIONS_FOR_SIZES = 500  # Symbolic sizes take dozens of readings.
_SIZES_KEPT = 64

Shapes = tuple[tuple[int, ...], ...]


def from_function(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Formula:
    """The formula that a JAX function computes, with a symbol for each of its array arguments.

    Symbols are named after the parameters. The arguments give only dtypes and example shapes;
    sizes are symbolic where the function allows. A part with no formula, such as a sort, stays a
    function that JAX differentiates. The formula holds those, and the arrays that `f` closes over.
    """
    source = _Source(f, args, kwargs)
    example = source.read(source.shapes)
    general = _with_symbolic_sizes(source, example)
    completion = Completion(source, general or example.whole)
    if general and not completion.holds_at(source.shapes):
        completion = Completion(source, example.whole)
    return Formula(completion.root, completion.declared, complete=completion)


class _Reading(NamedTuple):
    reader: Reader
    root: Node
    operations: int

    @property
    def whole(self) -> Node:
        """The result, and then each input."""
        return Node("results", (self.root, *map(nodes.symbol, self.reader.inputs)))

    @property
    def held(self) -> list[Symbol]:
        """The symbols that are no inputs."""
        return [found for found in symbols_in(self.root) if found not in self.reader.inputs]


def _is_input(leaf: Any) -> bool:
    """Whether an argument becomes a symbol. Integers, strings, keys and the like stay fixed."""
    if not isinstance(leaf, np.ndarray | np.generic | jax.Array):
        return isinstance(leaf, float)
    kinds = (jnp.floating, jnp.integer, jnp.bool_)
    return bool(leaf.size) and any(jnp.issubdtype(leaf.dtype, kind) for kind in kinds)


def _is_same(leaf: Any, example: Any) -> bool:
    return leaf is example or bool(np.all(leaf == example))


class _Source:
    """A function of its input arrays alone, which can be read at any shapes."""

    def __init__(
        self, f: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        if not callable(f):
            raise InputError(f"from_function needs a function, not {type(f).__name__}.")
        self._f, self._keywords = f, list(kwargs)
        arguments = [*zip(parameter_names(f, len(args)), args, strict=True), *kwargs.items()]
        groups = {name: named_leaves(name, tree) for name, tree in arguments}
        named = list(chain(*groups.values()))
        # For each parameter, the places of its inputs among its leaves.
        self.places = {
            name: [k for k, (_, leaf) in enumerate(own) if _is_input(leaf)]
            for name, own in groups.items()
        }
        self._leaves = groups
        self._trees: dict[str, Any] = {name: jax.tree.structure(tree) for name, tree in arguments}
        if len(groups) < len(arguments):
            raise InputError("An argument is given both by position and by name.")
        self._tree: Any = jax.tree.structure((*args, *kwargs.values()))
        self._fixed = {k: pair for k, pair in enumerate(named) if not _is_input(pair[1])}
        self.names = [name for name, leaf in named if _is_input(leaf)]
        self.types = [jax.typeof(leaf) for _, leaf in named if _is_input(leaf)]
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
            if place not in self.places[parameter] and not _is_same(leaf, example):
                raise InputError(
                    f"{name} is fixed at {example!r} in this formula. Read the function again "
                    "with the new value, or give a float or an array as its example."
                )
        return [leaves[place] for place in self.places[parameter]]

    def read(self, shapes: Shapes) -> _Reading:
        types = [
            jax.ShapeDtypeStruct(shape, x.dtype, weak_type=x.weak_type)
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
        graph = Graph(jaxpr, MAX_OPERATIONS)
        known = constant_names(graph, self._f, dict(self._fixed.values()))
        reader = Reader(graph, graph.outputs, result.dtype, self.names, known)
        return _Reading(reader, reader.expressions(graph.outputs)[0], graph.steps)


def _with_symbolic_sizes(source: _Source, example: _Reading) -> Node | None:
    def read(lengths: Mapping[Axis, int]) -> Node | None:
        shapes = tuple(
            tuple(lengths.get((place, axis), n) for axis, n in enumerate(shape))
            for place, shape in enumerate(source.shapes)
        )
        try:
            reading = source.read(shapes)
        except Exception:  # The user's code may refuse these shapes in any way.
            return None
        is_alike = [x.name for x in reading.held] == [x.name for x in example.held]
        return reading.whole if is_alike else None

    if example.operations > _MOST_OPERATIONS_FOR_SIZES:
        return None
    taken = {found.name for found in symbols_in(example.whole)}
    names = (n for n in chain("nmpkqr", map("n{}".format, count(1))) if n not in taken)
    classes = dict(zip(names, free_axes(source.shapes, read), strict=False))
    eps = float(jnp.finfo(example.reader.dtype).eps)
    return generalised(classes, source.shapes, read, eps) if classes else None


class Completion:
    """Adds a function's own arrays and opaque parts, `bound`, to the values of a call.

    Python code may do anything at sizes that it was not read at. So at each new size it is read
    again, and must give the same formula, or else the same value at a generic point.
    """

    def __init__(self, source: _Source, whole: Node) -> None:
        self._source, self.root = source, whole.args[0]
        self._inputs: list[Symbol] = [x.detail for x in whole.args[1:]]
        self._held = [found for found in symbols_in(self.root) if found not in self._inputs]
        self.declared = (*self._inputs, *self._held)
        names = (x.name for x in self._inputs)
        self.parameters = {p: list(islice(names, len(own))) for p, own in source.places.items()}
        self._bound: dict[Shapes, dict[str, Any] | None] = {}

    @property
    def bound(self) -> dict[str, Any]:
        """The values of the symbols that are no parameters, at the example's sizes."""
        return self._at(self._source.shapes) or {}

    def holds_at(self, shapes: Shapes) -> bool:
        return self._at(shapes) is not None

    def __call__(self, values: Mapping[str, Any]) -> dict[str, Any]:
        given: dict[str, Any] = {}
        for name, value in values.items():
            if name in self.parameters:
                inputs = self._source.inputs_in(name, value)
                given |= dict(zip(self.parameters[name], inputs, strict=True))
            else:
                given[name] = value
        shapes = self._shapes(given)
        if (bound := self._at(shapes)) is None:
            raise InputError(
                f"The function computes another formula at the shapes {shapes}. Call "
                "from_function with arguments of these shapes."
            )
        return bound | given

    def _shapes(self, given: Mapping[str, Any]) -> Shapes:
        """The inputs' shapes in a call. A size that it leaves open is the example's."""
        symbols, sizes = {x.name: x for x in self._inputs}, self._sizes(self._source.shapes)
        known = {k: v for k, v in given.items() if k in sizes or canonical_name(k) in symbols}
        sizes |= bound_sizes(symbols, sizes, known)
        return tuple(tuple(size_value(n, sizes) for n in x.shape) for x in self._inputs)

    def _sizes(self, shapes: Shapes) -> dict[str, int]:
        pairs = zip(chain(*(x.shape for x in self._inputs)), chain(*shapes), strict=True)
        return {str(size): length for size, length in pairs if not isinstance(size, int)}

    def _at(self, shapes: Shapes) -> dict[str, Any] | None:
        if shapes not in self._bound:
            if len(self._bound) >= _SIZES_KEPT:
                del self._bound[list(self._bound)[-1]]
            self._bound[shapes] = self._confirmed(shapes)
        return self._bound[shapes]

    def _confirmed(self, shapes: Shapes) -> dict[str, Any] | None:
        """The bound values at these shapes; None unless the formula is the function there."""
        reading, sizes = self._source.read(shapes), self._sizes(shapes)
        with jax.ensure_compile_time_eval():
            bound = reading.reader.bound(reading.held)
        held = {x.name: [[size_value(n, sizes) for n in s] for s in x.shapes] for x in self._held}
        if not all(held[x.name] == [*map(list, x.shapes)] for x in reading.held if x.name in held):
            return None
        if not held.keys() <= bound.keys():
            return None
        bound = {name: bound[name] for name in held}
        if is_instance(self.root, reading.root, sizes, float(jnp.finfo(reading.reader.dtype).eps)):
            return bound
        return bound if self._agrees(shapes, bound) else None

    def _agrees(self, shapes: Shapes, bound: Mapping[str, Any]) -> bool:
        """Whether the formula has the function's value at a point, to half the digits."""
        rng, types = np.random.default_rng(0), self._source.types
        point = [_generic(rng, shape, x.dtype) for shape, x in zip(shapes, types, strict=True)]

        def formula(*inputs: Any) -> Any:
            dtype = jax.eval_shape(lambda *x: self._source(*x), *inputs).dtype
            values = {x.name: v.astype(dtype) for x, v in zip(self._inputs, inputs, strict=True)}
            return literal.evaluate(self.root, {**bound, **values}, self._sizes(shapes))

        with jax.ensure_compile_time_eval():
            got, truth = (
                np.asarray(jax.jit(f)(*point)) for f in (formula, lambda *x: self._source(*x))
            )
        if got.shape != truth.shape or not np.isfinite(truth).all():
            return False
        tolerance = np.finfo(truth.dtype).eps ** 0.5 * np.abs(truth).max()
        return bool(np.abs(got - truth).max() <= tolerance)


def _generic(rng: np.random.Generator, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """A point in the domain of most functions: within (0, 1), and positive definite if square."""
    if not jnp.issubdtype(dtype, jnp.floating):
        return rng.integers(0, 2, shape).astype(dtype)
    x = rng.uniform(0.2, 0.8, shape)
    if len(shape) == 2 and shape[0] == shape[1]:
        x = x / (4 * shape[0]) + np.eye(shape[0]) / 2
    return x.astype(dtype)
