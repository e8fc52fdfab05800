"""Pytrees with dataclasses in them, and their leaves as one vector of real numbers."""

import dataclasses
import math
import numbers
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np


@jax.tree_util.register_pytree_with_keys_class
class Record:
    """A dataclass as a pytree. Registering the caller's own class would outlast the check."""

    def __init__(self, kind: type, fields: dict[str, Any]) -> None:
        self.kind, self.fields = kind, fields

    def tree_flatten_with_keys(self) -> tuple[list, tuple]:
        children = [(jax.tree_util.GetAttrKey(name), v) for name, v in self.fields.items()]
        return children, (self.kind, tuple(self.fields))

    @classmethod
    def tree_unflatten(cls, description: tuple, children: Iterable[Any]) -> Self:
        kind, names = description
        return cls(kind, dict(zip(names, children, strict=True)))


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
        if isinstance(leaf, type) or not dataclasses.is_dataclass(leaf):
            return leaf
        names = [field.name for field in dataclasses.fields(leaf) if field.init]
        return Record(type(leaf), {name: with_records(getattr(leaf, name)) for name in names})

    return jax.tree.map(convert, tree, is_leaf=is_number_list)


def without_records(tree: Any) -> Any:
    """The tree with new instances of the caller's dataclasses."""

    def convert(leaf: Any) -> Any:
        return leaf.kind(**without_records(leaf.fields)) if isinstance(leaf, Record) else leaf

    return jax.tree.map(convert, tree, is_leaf=lambda node: isinstance(node, Record))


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
