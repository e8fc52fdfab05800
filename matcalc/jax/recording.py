"""Run a function once on tracers, so that neither the reader nor JAX need run it again."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from matcalc.arrays import is_traced
from matcalc.symbolic.reading.jaxprs.graph import Unreadable


class Request(NamedTuple):
    """A function, how it is to be differentiated, and its arguments."""

    fun: Callable[..., Any]
    argnums: int | Sequence[int]
    has_aux: bool
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]

    @property
    def positions(self) -> list[int]:
        """`argnums` as a list, with no negative positions."""
        numbers = self.argnums if isinstance(self.argnums, Sequence) else [self.argnums]
        count = len(self.args)
        if not all(type(k) is int and -count <= k < count for k in numbers):
            raise Unreadable("argnums must give positions among the arguments.")
        if len({k % count for k in numbers}) < len(numbers):
            raise Unreadable("argnums gives a position twice.")
        return [k % count for k in numbers]


class Recording:
    """One call as a `jaxpr`, whose inputs are the `leaves` of the arguments in `argnums`.

    Its outputs are the leaves of the value, and then the traced leaves of the auxiliary data.
    """

    def __init__(self, request: Request) -> None:
        self.request = request
        active = tuple(request.args[k] for k in request.positions)
        self.leaves = jax.tree.leaves(active)
        self.input_tree: Any = jax.tree.structure(
            active if isinstance(request.argnums, Sequence) else active[0]
        )
        self.dtype = _shared_dtype(self.leaves)
        try:
            self.jaxpr, (value, _) = jax.make_jaxpr(self._run, return_shape=True)(*active)
        except Exception as error:  # JAX then runs it on values, or raises the error itself.
            reason = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            raise Unreadable(f"The function cannot be traced without values ({reason}).") from error
        self.value_tree: Any = jax.tree.structure(value)
        self.value_count = len(jax.tree.leaves(value))

    def _run(self, *active: Any) -> tuple[Any, list[Any]]:
        fun, _, has_aux, args, kwargs = self.request
        replaced = dict(zip(self.request.positions, active, strict=True))
        result = fun(*(replaced.get(k, x) for k, x in enumerate(args)), **kwargs)
        if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError("With has_aux, the function must return a pair.")
        leaves, tree = jax.tree.flatten(result[1] if has_aux else None)
        self._aux_tree: Any = tree
        # As in JAX, a leaf that is not traced comes back as the same object.
        self._aux_leaves = [None if is_traced(leaf) else leaf for leaf in leaves]
        return result[0] if has_aux else result, [*filter(is_traced, leaves)]

    def with_aux(self, result: Any, aux_outputs: Sequence[Any]) -> Any:
        """The result, paired with the auxiliary data if the function has any."""
        rest = iter(aux_outputs)
        aux = self._aux_tree.unflatten(next(rest) if x is None else x for x in self._aux_leaves)
        return (result, aux) if self.request.has_aux else result

    def replay(self, *args: Any) -> Any:
        """What the function returns, with new values for the arguments in `argnums`."""
        leaves = jax.tree.leaves([args[k] for k in self.request.positions])
        outputs = jaxpr_as_fun(self.jaxpr)(*leaves)
        value = self.value_tree.unflatten(outputs[: self.value_count])
        return self.with_aux(value, outputs[self.value_count :])


def _shared_dtype(leaves: Sequence[Any]) -> np.dtype:
    if not all(isinstance(x, jax.Array | np.ndarray | np.generic | float) for x in leaves):
        raise Unreadable("An argument to differentiate by is no array of floats.")
    if any(0 in np.shape(x) for x in leaves):
        raise Unreadable("An argument to differentiate by is empty.")
    dtypes = {jax.typeof(x).dtype for x in leaves}
    if dtypes not in ({np.dtype("float32")}, {np.dtype("float64")}):
        raise Unreadable("The arguments to differentiate by are not all float32 or all float64.")
    return dtypes.pop()
