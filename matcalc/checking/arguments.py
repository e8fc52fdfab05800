"""A function's arguments as flat leaves: which is the variable, and how each may move."""

import copy
import inspect
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import as_real, is_traced
from matcalc.errors import InputError

Point: TypeAlias = tuple[Any, ...]
"""One value for each leaf. Leaves that can move are float64 arrays; the rest are as given."""

Selection: TypeAlias = int | str | Sequence[int | str]
"""Arguments by position or name, or leaves by a path such as "params['W']"."""

Library: TypeAlias = Literal["given", "numpy", "jax"]


@dataclass(frozen=True)
class Leaf:
    """One array, or other value, within the arguments."""

    name: str
    argument: int
    dtype: np.dtype | None  # As the caller gave it; None for what is not a real variable.
    from_jax: bool


@dataclass(frozen=True)
class Arguments:
    """The example, and the constraints that every other point keeps. Sets hold leaf positions."""

    names: tuple[str, ...]
    tree: Any
    leaves: tuple[Leaf, ...]
    example: Point
    variable: tuple[int, ...]
    variable_tree: Any
    direction: tuple[int, ...] = ()  # The vector of a Hessian-vector product.
    direction_place: int | None = None  # Where the claim takes that vector, which is last here.
    pinned: frozenset[int] = frozenset()
    symmetric: frozenset[int] = frozenset()
    triangular: frozenset[int] = frozenset()

    @cached_property
    def real(self) -> tuple[int, ...]:
        """The leaves that hold floating-point numbers."""
        return tuple(i for i, leaf in enumerate(self.leaves) if leaf.dtype is not None)

    @cached_property
    def movable(self) -> tuple[int, ...]:
        return tuple(i for i in self.real if i not in self.pinned)

    @cached_property
    def size(self) -> int:
        """The number of entries in the variable."""
        return sum(self.example[i].size for i in self.variable)

    def select(self, selection: Selection, option: str) -> frozenset[int]:
        return frozenset(
            i for item in _items(selection) for i in _find(item, self.names, self.leaves, option)
        )

    def flat(self, point: Point, leaves: tuple[int, ...] | None = None) -> np.ndarray:
        """The entries of the variable, or of other leaves, as one vector."""
        return concatenate([point[i] for i in (self.variable if leaves is None else leaves)])

    def with_flat(self, point: Point, entries: Any) -> Point:
        """The point with other entries for the variable."""
        values, start = list(point), 0
        for i in self.variable:
            shape, size = self.example[i].shape, self.example[i].size
            values[i], start = entries[start : start + size].reshape(shape), start + size
        return tuple(values)

    @cached_property
    def mirror(self) -> np.ndarray | None:
        """The permutation of the flat variable that transposes its symmetric leaves, if any."""
        if self.symmetric.isdisjoint(self.variable):
            return None
        places = self.with_flat(self.example, np.arange(self.size))
        return concatenate(
            [places[i].mT if i in self.symmetric else places[i] for i in self.variable]
        )

    def symmetrised(self, values: np.ndarray, axis: int = -1) -> np.ndarray:
        """(G + G')/2 for each symmetric leaf, along an axis that runs over the flat variable."""
        return values if self.mirror is None else (values + values.take(self.mirror, axis)) / 2

    def rebuild(self, point: Point, library: Library = "given", own_dtype: bool = False) -> tuple:
        """Fresh copies of the values in the caller's structure, which a function may overwrite."""
        values = []
        for leaf, value in zip(self.leaves, point, strict=True):
            if type(value) is np.ndarray:
                value = value.astype(leaf.dtype) if own_dtype and leaf.dtype else value.copy()
                as_jax = library == "jax" or (library == "given" and leaf.from_jax)
                if as_jax and (leaf.dtype or value.dtype.kind in "iub"):
                    value = jax.device_put(value)
                elif not value.ndim:
                    value = value[()]
            elif hasattr(value, "shape") and not isinstance(value, jax.Array):
                value = copy.deepcopy(value)
            values.append(value)
        return jax.tree.unflatten(self.tree, values)


def concatenate(arrays: Sequence[np.ndarray]) -> np.ndarray:
    if len(arrays) == 1:
        return arrays[0].ravel()
    return np.concatenate([array.ravel() for array in arrays]) if arrays else np.empty(0)


def with_leaves(point: Point, values: dict[int, Any]) -> Point:
    return tuple(np.asarray(values[i]) if i in values else value for i, value in enumerate(point))


def typical_size(values: np.ndarray) -> float:
    """The root mean square of the finite entries, or 1 if they are all zero."""
    sizes = np.abs(values[np.isfinite(values)])
    largest = sizes.max(initial=0.0)
    return float(largest * np.sqrt(np.mean((sizes / largest) ** 2))) if largest else 1.0


def entry_sizes(values: np.ndarray) -> np.ndarray:
    """The scale on which each entry varies: its own size, or the typical size for a zero."""
    usable = np.isfinite(values) & (values != 0)
    return (
        np.abs(values) if usable.all() else np.where(usable, np.abs(values), typical_size(values))
    )


def is_square(value: np.ndarray) -> bool:
    return value.ndim >= 2 and value.shape[-1] == value.shape[-2] > 1


def is_symmetric(value: np.ndarray) -> bool:
    """Whether a matrix, or each of a stack, is symmetric up to single-precision rounding."""
    return is_square(value) and np.allclose(value, value.mT, 0, 1e-5 * typical_size(value))


def parameter_names(function: Callable) -> list[str]:
    """The names of the parameters that can be passed by position."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def is_number_list(value: object) -> bool:
    """Whether a value is a list that spells an array, and not a list of arrays."""
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(item, numbers.Number) or is_number_list(item) for item in value)
    )


def read_arguments(
    args: Sequence[Any], known_names: Sequence[str], wrt: Selection, direction: int | None = None
) -> Arguments:
    """Copy the caller's arguments into leaves, with the variable in float64.

    `direction` is the position of the vector of a Hessian-vector product.
    """
    names = tuple(
        known_names[k] if k < len(known_names) else f"args[{k}]" for k in range(len(args))
    )
    paths, tree = jax.tree.flatten_with_path(tuple(args), is_leaf=is_number_list)
    located = [
        Leaf(names[path[0].idx] + jax.tree_util.keystr(path[1:]), path[0].idx, None, False)
        for path, _ in paths
    ]
    groups = [_find(item, names, located, "wrt") for item in _items(wrt)]
    variable = tuple(i for group in groups for i in group)
    if len(set(variable)) < len(variable):
        raise InputError(f"wrt={wrt!r} names an argument twice.")
    along = tuple(i for i, leaf in enumerate(located) if leaf.argument == direction)
    pairs = [
        _read_leaf(located[i], value, i in (*variable, *along))
        for i, (_, value) in enumerate(paths)
    ]
    leaves, example = tuple(leaf for leaf, _ in pairs), tuple(value for _, value in pairs)
    if wrt != () and not sum(example[i].size for i in variable):
        raise InputError(f"The variable (wrt={wrt!r}) is empty. It needs at least one number.")
    numbered = jax.tree.unflatten(tree, range(len(leaves)))
    parts = tuple(_smallest_subtree(numbered, group) for group in groups)
    variable_tree = jax.tree.structure(parts[0] if isinstance(wrt, int | str) else parts)
    whole = {i for i, value in enumerate(example) if hasattr(value, "shape")}
    pinned = frozenset(i for i in whole if leaves[i].dtype is None)
    return Arguments(names, tree, leaves, example, variable, variable_tree, along, pinned=pinned)


def _smallest_subtree(numbered: tuple, group: list[int]) -> Any:
    """The argument that holds exactly these leaves, or else the one leaf that was named."""
    return next((part for part in numbered if jax.tree.leaves(part) == group), group[0])


def _read_leaf(leaf: Leaf, value: Any, is_variable: bool) -> tuple[Leaf, Any]:
    if is_traced(value):
        raise InputError(f"{leaf.name} is traced. Call check outside jit, vmap and grad.")
    from_jax = isinstance(value, jax.Array)
    if from_jax and jnp.issubdtype(value.dtype, jax.dtypes.prng_key) and not is_variable:
        return leaf, value
    is_plain = from_jax or type(value) is np.ndarray or isinstance(value, float | list | np.number)
    if not (is_variable or is_plain):  # A data frame, say, keeps its type and its values.
        return leaf, value
    array = np.array(as_real(value, leaf.name) if is_variable else value)
    floating = jnp.issubdtype(array.dtype, jnp.floating)
    if not (floating or is_variable):
        return Leaf(leaf.name, leaf.argument, None, from_jax), array
    dtype = array.dtype if floating else np.dtype(float)
    return Leaf(leaf.name, leaf.argument, dtype, from_jax), array.astype(float, copy=False)


def _items(selection: Selection) -> list[Any]:
    return list(selection) if isinstance(selection, list | tuple | set | range) else [selection]


def _find(item: Any, names: Sequence[str], leaves: Sequence[Leaf], option: str) -> list[int]:
    found = []
    if isinstance(item, str):
        found = [i for i, leaf in enumerate(leaves) if item in (leaf.name, names[leaf.argument])]
    elif isinstance(item, numbers.Integral) and -len(names) <= int(item) < len(names):
        found = [i for i, leaf in enumerate(leaves) if leaf.argument == int(item) % len(names)]
    if not found:
        choices = ", ".join(dict.fromkeys([*names, *(leaf.name for leaf in leaves)][:12]))
        raise InputError(
            f"{option}={str(item)[:60]} is not among the arguments that hold values. Give a "
            f"position from 0 to {len(names) - 1}, or a name: {choices}."
        )
    return found
