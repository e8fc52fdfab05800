"""Names for the arrays that a function takes or closes over."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from matcalc.symbolic.reading.jaxprs.graph import Graph, Value, ancestors


def parameter_names(f: Callable[..., Any], count: int) -> list[str]:
    """The names of the first positional parameters. Those in `*args` are numbered."""
    try:
        parameters = list(inspect.signature(f).parameters.values())
    except (TypeError, ValueError):  # Some callables have no signature.
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), "x")
    return (names + [f"{rest}{k}" for k in range(count)])[:count]


def named_leaves(name: str, tree: Any) -> list[tuple[str, Any]]:
    """The leaves of a pytree, under names such as params_w for params["w"]."""
    return [
        ("_".join([name, *(jax.tree_util.keystr((key,), simple=True) for key in path)]), leaf)
        for path, leaf in jax.tree.leaves_with_path(tree)
    ]


def constant_names(
    graph: Graph, f: Callable[..., Any], others: Mapping[str, Any]
) -> dict[Value, str]:
    """The names that a graph's constant arrays have among `others`, or in the function's scope."""
    candidates = [
        (name, x) for name, x in _scope(f, others) if isinstance(x, np.ndarray | jax.Array)
    ]
    names = {}
    for value in ancestors(graph.outputs):
        if value.constant is not None and value.scalar is None:
            found = (name for name, array in candidates if _is_same(array, value.constant))
            if name := next(found, None):
                names[value] = name
    return names


def _scope(f: Callable[..., Any], others: Mapping[str, Any]) -> Iterable[tuple[str, Any]]:
    """The named values in `others`, and in f's closure and globals or a partial's keywords."""
    scopes: Sequence[Mapping[str, Any]] = [getattr(f, "keywords", None) or {}]
    if inspect.isfunction(inner := inspect.unwrap(f)):
        try:
            scopes = inspect.getclosurevars(inner)[:2]
        except ValueError:  # A variable of the closure has no value yet.
            scopes = []
    for name, tree in others.items():
        yield from named_leaves(name, tree)
    for scope in scopes:
        yield from scope.items()


def _is_same(array: Any, constant: Any) -> bool:
    """A jaxpr holds a JAX array itself, but a converted copy of a NumPy array."""
    if isinstance(array, jax.Array) or isinstance(constant, jax.Array):
        return array is constant
    return array.shape == constant.shape and np.array_equal(array.astype(constant.dtype), constant)
