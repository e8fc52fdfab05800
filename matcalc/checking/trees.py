"""Pytrees with dataclasses in them, and their leaves as one vector of real numbers."""

import copy
import dataclasses
import math
import numbers
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from matcalc.checking.libraries import to_numpy


@dataclasses.dataclass(frozen=True)
class Prototype:
    """The caller's dataclass instance, which copies are made from. It compares by class alone."""

    kind: type
    instance: Any = dataclasses.field(compare=False)

    @cached_property
    def extras(self) -> dict[str, Any]:
        """The attributes that the constructor does not take, less cached properties."""
        fields = dataclasses.fields(self.instance)
        names = [*(field.name for field in fields), *getattr(self.instance, "__dict__", ())]
        taken = {field.name for field in fields if field.init}
        return {
            name: getattr(self.instance, name)
            for name in names
            if name not in taken and not self._is_cached(name) and hasattr(self.instance, name)
        }

    @cached_property
    def derived(self) -> frozenset[str]:
        """The extras that hold what `__post_init__` computes, such as a matrix's factor."""
        fields = dataclasses.fields(self.instance)
        defaults = {field.name: field.default for field in fields}
        names = [
            name
            for name, value in self.extras.items()
            if value is not defaults.get(name) and not isinstance(value, int | str)
        ]
        if names and hasattr(self.kind, "__post_init__"):
            with suppress(Exception):
                given = {f.name: _copied(getattr(self.instance, f.name)) for f in fields if f.init}
                fresh = self.kind(**given)
                return frozenset(
                    name for name in names if _same(getattr(fresh, name, None), self.extras[name])
                )
        return frozenset()

    @property
    def held(self) -> list[str]:
        """The extras that keep the caller's values."""
        return [name for name in self.extras if name not in self.derived]

    def with_fields(self, fields: dict[str, Any]) -> Any:
        """A new instance. The constructor runs only if something is derived from the fields."""
        values = {name: _copied(self.extras[name]) for name in self.held} | fields
        if self.derived:
            new = self.kind(**{name: _copied(value) for name, value in fields.items()})
        else:
            new = copy.copy(self.instance)
            for name in list(filter(self._is_cached, getattr(new, "__dict__", ()))):
                del vars(new)[name]
        for name, value in values.items():
            object.__setattr__(new, name, value)  # The class may be frozen.
        return new

    def _is_cached(self, name: str) -> bool:
        return isinstance(getattr(self.kind, name, None), cached_property)


def _copied(value: Any) -> Any:
    return copy.copy(value) if isinstance(value, np.ndarray | list | dict | set) else value


def _same(left: Any, right: Any) -> bool:
    """Whether two pytrees hold the same numbers."""
    with suppress(Exception):
        pairs = zip(jax.tree.leaves(left), jax.tree.leaves(right), strict=True)
        return all(np.array_equal(to_numpy(a), to_numpy(b)) for a, b in pairs)
    return False


@jax.tree_util.register_pytree_with_keys_class
class Record:
    """Wraps a dataclass as a pytree, since registering the caller's class with JAX is permanent."""

    def __init__(self, prototype: Prototype, fields: dict[str, Any]) -> None:
        self.prototype, self.fields = prototype, fields

    def tree_flatten_with_keys(self) -> tuple[list, tuple]:
        children = [(jax.tree_util.GetAttrKey(name), v) for name, v in self.fields.items()]
        return children, (self.prototype, tuple(self.fields))

    @classmethod
    def tree_unflatten(cls, description: tuple, children: Iterable[Any]) -> Self:
        prototype, names = description
        return cls(prototype, dict(zip(names, children, strict=True)))


def is_number_list(value: object) -> bool:
    """Whether a value is a list that spells an array, and not a list of arrays."""
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(item, numbers.Number) or is_number_list(item) for item in value)
    )


def with_records(tree: Any) -> Any:
    """The tree with a `Record` for each dataclass that JAX would take for a leaf."""

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, tuple):  # A subclass unknown to JAX, as from torch.linalg.eigh.
            return with_records(tuple(leaf))
        if isinstance(leaf, type) or not dataclasses.is_dataclass(leaf):
            return leaf
        names = [field.name for field in dataclasses.fields(leaf) if field.init]
        fields = {name: with_records(getattr(leaf, name)) for name in names}
        return Record(Prototype(type(leaf), leaf), fields)

    return jax.tree.map(convert, tree, is_leaf=is_number_list)


def without_records(tree: Any) -> Any:
    """The inverse of `with_records`: each `Record` becomes a new instance of its dataclass."""

    def convert(leaf: Any) -> Any:
        if not isinstance(leaf, Record):
            return leaf
        return leaf.prototype.with_fields(without_records(leaf.fields))

    return jax.tree.map(convert, tree, is_leaf=lambda node: isinstance(node, Record))


def held_attributes(tree: Any, name: str) -> Iterator[str]:
    """The paths of the dataclass attributes that are held fixed, such as an `init=False` field."""
    for path, node in jax.tree.leaves_with_path(tree, lambda node: isinstance(node, Record)):
        if isinstance(node, Record):
            prefix = name + jax.tree_util.keystr(path)
            yield from (f"{prefix}.{attribute}" for attribute in node.prototype.held)
            for field, value in node.fields.items():
                yield from held_attributes(value, f"{prefix}.{field}")


def record_fields(tree: Any) -> Iterator[Any]:
    """The leaves that are themselves fields of a `Record`."""
    for node in jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, Record)):
        for value in node.fields.values() if isinstance(node, Record) else ():
            is_leaf = jax.tree_util.all_leaves([value])
            yield from [value] if is_leaf else record_fields(value)


class Part(NamedTuple):
    """One array of an output or of the variable."""

    name: str
    shape: tuple[int, ...]
    is_complex: bool = False

    @property
    def width(self) -> int:
        """The number of real numbers in it. A complex entry is a pair."""
        return math.prod(self.shape) * (1 + self.is_complex)


def flatten(arrays: Sequence[Any], xp: Any = np) -> Any:
    """The entries as one real vector, in which an imaginary part follows its real part."""
    pieces = [xp.ravel(xp.stack([a.real, a.imag], -1) if xp.iscomplexobj(a) else a) for a in arrays]
    if len(pieces) == 1:
        return pieces[0]
    return xp.concatenate(pieces) if pieces else xp.empty(0)


def unflatten(entries: Any, parts: Iterable[Part]) -> list[Any]:
    """The arrays that `flatten` made `entries` from."""
    arrays, start = [], 0
    for part in parts:
        piece = entries[start : (start := start + part.width)]
        piece = piece[0::2] + 1j * piece[1::2] if part.is_complex else piece
        arrays.append(piece.reshape(part.shape))
    return arrays


def shapes_of(tree: Any) -> list[tuple[int, ...]]:
    leaves = jax.tree.leaves(with_records(tree), is_leaf=is_number_list)
    return [tuple(np.shape(leaf)) for leaf in leaves]
