"""A function's arguments as flat leaves: which is the variable, and how each may move."""

import copy
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import is_traced
from matcalc.checking.libraries import (
    Library,
    as_numbers,
    from_numpy,
    is_inexact,
    library_of,
    to_numpy,
    with_labels,
)
from matcalc.checking.trees import (
    Part,
    flatten,
    held_attributes,
    is_number_list,
    record_fields,
    unflatten,
    with_records,
    without_records,
)
from matcalc.errors import InputError

Point: TypeAlias = tuple[Any, ...]
"""A value for each leaf: a double-precision array for floating-point data, or else the caller's."""

Selection: TypeAlias = int | str | Sequence[int | str]
"""Arguments by position or name, or leaves by a path such as "params['W']"."""

_CLOSE = 1e-5  # Relative: about a hundred roundings in single precision.


@dataclass(frozen=True, eq=False)
class Leaf:
    """One array, or other value, within the arguments."""

    name: str
    argument: int
    given: Any  # The caller's own object, which is only read.
    dtype: np.dtype | None = None  # The caller's precision; None for what cannot move.


@dataclass(frozen=True, eq=False)
class Arguments:
    """The caller's example arguments, and the constraints that every trial point must satisfy.

    A leaf is identified by its position in `leaves`. `structure` is the tuple of arguments with
    each leaf replaced by its position, and `template` is the variable in the same form. `vector`
    holds the positions of the extra argument of a JVP, VJP or HVP, which comes last and is not
    passed to f.
    """

    names: tuple[str, ...]
    structure: tuple
    leaves: tuple[Leaf, ...]
    example: Point
    template: Any
    vector: tuple[int, ...] = ()
    pinned: frozenset[int] = frozenset()
    symmetric: frozenset[int] = frozenset()  # Hermitian, if complex.
    triangular: frozenset[int] = frozenset()

    @cached_property
    def variable(self) -> tuple[int, ...]:
        return tuple(jax.tree.leaves(self.template))

    @cached_property
    def continuous(self) -> tuple[int, ...]:
        """The leaves of f's arguments that hold floating-point numbers."""
        found = (i for i, leaf in enumerate(self.leaves) if leaf.dtype is not None)
        return tuple(i for i in found if i not in self.vector)

    @cached_property
    def movable(self) -> tuple[int, ...]:
        return tuple(i for i in self.continuous if i not in self.pinned)

    @cached_property
    def parts(self) -> list[Part]:
        """The arrays of the variable."""
        values = ((self.leaves[i].name, self.example[i]) for i in self.variable)
        return [Part(name, value.shape, np.iscomplexobj(value)) for name, value in values]

    @cached_property
    def size(self) -> int:
        """The number of real numbers in the variable."""
        return sum(part.width for part in self.parts)

    @property
    def held_attributes(self) -> tuple[str, ...]:
        """The attributes of dataclasses that no point changes, such as an `init=False` field."""
        pairs = zip(self.structure, self.names, strict=True)
        return tuple(path for tree, name in pairs for path in held_attributes(tree, name))

    def select(self, selection: Selection, option: str) -> frozenset[int]:
        """The leaves that a selection names. `option` is its keyword, for the error message."""
        groups = (_find(item, self.names, self.leaves, option) for item in items(selection))
        return frozenset(i for group in groups for i in group)

    def named(self, leaves: Iterable[int]) -> tuple[str, ...]:
        return tuple(self.leaves[i].name for i in sorted(leaves))

    def flat(self, point: Point, leaves: tuple[int, ...] | None = None) -> np.ndarray:
        """The entries of the variable, or of other leaves, as one real vector."""
        return flatten([point[i] for i in (self.variable if leaves is None else leaves)])

    def with_flat(self, point: Point, entries: Any) -> Point:
        """The point with other entries for the variable."""
        values = dict(zip(self.variable, unflatten(entries, self.parts), strict=True))
        return tuple(values.get(i, value) for i, value in enumerate(point))

    def scales(self, point: Point) -> np.ndarray:
        """The scale on which each entry of the flat variable varies."""
        sizes = [entry_sizes(point[i]) for i in self.variable]
        return flatten(
            [np.repeat(s, 2) if p.is_complex else s for s, p in zip(sizes, self.parts, strict=True)]
        )

    def symmetrised(self, values: np.ndarray, axis: int = -1) -> np.ndarray:
        """(G + G')/2 for each symmetric leaf, along an axis that runs over the flat variable."""
        if self.symmetric.isdisjoint(self.variable):
            return values
        order, signs = self._adjoint_permutation
        moved = np.moveaxis(values, axis, -1)
        return np.moveaxis((moved + signs * moved[..., order]) / 2, -1, axis)

    @cached_property
    def _adjoint_permutation(self) -> tuple[np.ndarray, np.ndarray]:
        """The signed permutation of the flat variable that takes each symmetric leaf's adjoint."""
        places = self.with_flat(self.example, np.arange(1.0, self.size + 1))
        mirrored = self.flat(with_leaves(places, {i: adjoint(places[i]) for i in self.symmetric}))
        return np.abs(mirrored).astype(int) - 1, np.sign(mirrored)

    def with_vector(self, name: str, vector: Any) -> "Arguments":
        """Append the vector of a JVP, VJP or HVP, with the variable's library and precision."""
        added = read_arguments([vector], [name], 0)
        first = len(self.leaves)
        like = self.leaves[self.variable[0]]
        is_single = like.dtype in (np.float32, np.complex64)
        given = like.given.detach() if library_of(like.given) == "torch" else like.given
        leaves = [
            Leaf(leaf.name, len(self.names), given, _single(value) if is_single else value.dtype)
            for leaf, value in zip(added.leaves, added.example, strict=True)
        ]
        return replace(
            self,
            names=(*self.names, name),
            structure=(*self.structure, *jax.tree.map(lambda i: first + i, added.structure)),
            leaves=(*self.leaves, *leaves),
            example=(*self.example, *added.example),
            vector=tuple(first + i for i in added.variable),
        )

    def with_continuous(self, integers: Iterable[int]) -> "Arguments":
        """These arguments, with some integers free to take any real value."""
        values = {i: float(self.example[i]) for i in integers}
        leaves = [
            replace(leaf, dtype=np.dtype(float)) if i in values else leaf
            for i, leaf in enumerate(self.leaves)
        ]
        example = with_leaves(self.example, values)
        return replace(self, leaves=tuple(leaves), example=example, pinned=self.pinned - {*values})

    def rebuild(self, point: Point, library: Library | None = None, narrow: bool = False) -> tuple:
        """The arguments for a call at `point`. Arrays are copied, so the call may overwrite them.

        Arrays belong to `library` if it is given, and otherwise to the library that the caller
        used. With `narrow` they have the caller's precision, and not float64.
        """
        values = []
        for i, (leaf, value) in enumerate(zip(self.leaves, point, strict=False)):
            if type(value) is np.ndarray:
                value = value.astype(leaf.dtype) if narrow and leaf.dtype else value.copy()
                is_array = value.ndim or library == "numpy" or i in (*self.variable, *self.vector)
                target = library if library and is_array else library_of(leaf.given)
                value = from_numpy(value, target, leaf.given)
                if target == "numpy" and i not in self.vector:
                    value = with_labels(value, leaf.given)
            elif value is leaf.given and hasattr(value, "shape") and library_of(value) == "numpy":
                value = copy.deepcopy(value)
            values.append(value)
        return without_records(jax.tree.map(values.__getitem__, self.structure))


def _single(value: np.ndarray) -> np.dtype:
    return np.dtype(np.complex64 if np.iscomplexobj(value) else np.float32)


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


def adjoint(value: np.ndarray) -> np.ndarray:
    return value.mT.conj()


def symmetric_part(value: np.ndarray) -> np.ndarray:
    return (value + adjoint(value)) / 2


def is_square(value: np.ndarray) -> bool:
    return value.ndim >= 2 and value.shape[-1] == value.shape[-2] > 1


def is_close(value: np.ndarray, other: np.ndarray) -> bool:
    return np.allclose(value, other, rtol=0, atol=_CLOSE * typical_size(value))


def is_symmetric(value: np.ndarray) -> bool:
    """Whether a matrix, or each of a stack, is symmetric or Hermitian."""
    return is_square(value) and is_close(value, adjoint(value))


def is_definite(value: np.ndarray) -> bool:
    """Whether a symmetric matrix is positive definite."""
    return bool(np.isfinite(value).all() and np.linalg.eigvalsh(value).min() > 0)


def items(selection: Selection) -> list[Any]:
    return list(selection) if isinstance(selection, list | tuple | set | range) else [selection]


def read_arguments(args: Sequence[Any], names: Sequence[str], wrt: Selection) -> Arguments:
    """Copy the caller's arguments into leaves, with the variable in double precision."""
    # A dataclass that is not the variable may be a model with a state, so it is passed as it is.
    opened = [with_records(arg) for arg in args]
    leaves = _leaves(opened, names)[0]
    varying = {leaves[i].argument for item in items(wrt) for i in _find(item, names, leaves, "wrt")}
    leaves, structure = _leaves(
        [opened[k] if k in varying else a for k, a in enumerate(args)], names
    )
    parts = tuple(_template(structure, leaves, _find(i, names, leaves, "wrt")) for i in items(wrt))
    variable = jax.tree.leaves(parts)
    if len(set(variable)) < len(variable):
        raise InputError(f"wrt={wrt!r} names an argument twice.")
    pairs = [_read_leaf(leaf, i in variable) for i, leaf in enumerate(leaves)]
    leaves = [leaf for leaf, _ in pairs]
    example = tuple(value for _, value in pairs)
    if wrt != () and not sum(example[i].size for i in variable):
        raise InputError(f"The variable (wrt={wrt!r}) is empty. It needs at least one number.")
    pinned = frozenset(i for i, leaf in enumerate(leaves) if leaf.dtype is None)
    template = parts[0] if isinstance(wrt, numbers.Integral | str) else parts
    return Arguments(tuple(names), structure, tuple(leaves), example, template, pinned=pinned)


def _leaves(args: Sequence[Any], names: Sequence[str]) -> tuple[list[Leaf], tuple]:
    paths, tree = jax.tree.flatten_with_path(tuple(args), is_leaf=is_number_list)
    leaves = [
        Leaf(names[path[0].idx] + jax.tree_util.keystr(path[1:]), path[0].idx, value)
        for path, value in paths
    ]
    return leaves, jax.tree.unflatten(tree, range(len(leaves)))


def _template(structure: tuple, leaves: list[Leaf], group: list[int]) -> Any:
    """The pytree of leaf positions for one item of `wrt`: a whole argument, or a single leaf.

    Settings within the argument, such as an activation's name, are replaced by None.
    """
    whole = next((part for part in structure if jax.tree.leaves(part) == group), group[0])
    if not any(holds_floats(leaves[i].given) for i in group):
        return whole

    fields = set(record_fields(whole))

    def is_setting(i: int) -> bool:
        """Whether a leaf is a string, a bool, a callable, or an integer field of a dataclass."""
        value = leaves[i].given
        is_count = i in fields and isinstance(value, int)
        return is_count or isinstance(value, str | bool) or callable(value)

    return jax.tree.map(lambda i: None if is_setting(i) else i, whole)


def _is_key(value: Any) -> bool:
    return isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key)


def _is_plain(value: Any) -> bool:
    """Whether a value can be read as a dense array. A data frame, say, is passed on as it is."""
    if library_of(value) == "torch":
        return not value.is_sparse
    plain = (jax.Array, float, complex, list, np.inexact)
    return type(value) is np.ndarray or (isinstance(value, plain) and not _is_key(value))


def holds_floats(value: Any) -> bool:
    """Whether a leaf is a floating-point number or array."""
    return (
        _is_plain(value) and not is_traced(value) and is_inexact(np.asarray(to_numpy(value)).dtype)
    )


def _read_leaf(leaf: Leaf, is_variable: bool) -> tuple[Leaf, Any]:
    """The leaf, with a dtype if it can move, and its value in the example."""
    value = leaf.given
    if is_traced(value):
        raise InputError(f"{leaf.name} is traced. Call check outside jit, vmap and grad.")
    if not (is_variable or _is_plain(value)):
        return leaf, value
    if isinstance(value, np.matrix):
        raise InputError(
            f"{leaf.name} is an np.matrix, for which * and ** differ from those of the arrays that "
            "are tried. Pass np.asarray of it, and write @ for products."
        )
    array = np.array(as_numbers(value, leaf.name) if is_variable else to_numpy(value))
    if not (is_inexact(array.dtype) or is_variable):
        return leaf, array
    dtype = array.dtype if is_inexact(array.dtype) else np.dtype(float)
    return replace(leaf, dtype=dtype), array.astype(complex if dtype.kind == "c" else float)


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
