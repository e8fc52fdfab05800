"""Every derivative is compared as one matrix: outputs by entries of the variable."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from matcalc.arrays import as_real
from matcalc.errors import InputError


class Part(NamedTuple):
    """One array of an output or of the variable."""

    name: str
    shape: tuple[int, ...]


class Block(NamedTuple):
    """Where the derivative of one array by another lies in the matrix."""

    name: str
    shape: tuple[int, ...]
    rows: slice
    columns: slice

    def of(self, matrix: np.ndarray) -> np.ndarray:
        return matrix[self.rows, self.columns].reshape(self.shape)


class Misshapen(Exception):
    """A claim lacks the structure of the derivative."""

    point: tuple = ()

    def __init__(self, message: str, block: Block, found: np.ndarray | None = None) -> None:
        super().__init__(message)
        self.block, self.found = block, found


@dataclass(frozen=True)
class Layout:
    """The pytree in which JAX would return the derivative, and a block for each of its leaves."""

    tree: Any
    blocks: tuple[Block, ...]

    @classmethod
    def between(
        cls, output_tree: Any, outputs: list[Part], variable_tree: Any, variables: list[Part]
    ) -> "Layout":
        blocks = []
        for output, rows in _spans(outputs):
            for variable, columns in _spans(variables):
                name = f"({output.name}, {variable.name})" if len(outputs) > 1 else variable.name
                blocks.append(Block(name, output.shape + variable.shape, rows, columns))
        return cls(output_tree.compose(variable_tree), tuple(blocks))

    @property
    def shape(self) -> tuple[int, int]:
        return self.blocks[-1].rows.stop, self.blocks[-1].columns.stop

    def matrix(self, claim: Any) -> np.ndarray:
        """A claim as a float64 matrix. Raises `Misshapen` if it is laid out in another way."""
        matrix = np.empty(self.shape)
        for block, found in self._match(
            jax.tree.unflatten(self.tree, range(len(self.blocks))), claim
        ):
            if found.shape != block.shape:
                message = f"has shape {found.shape}, but must have shape {block.shape}"
                raise Misshapen(message, block, found)
            target = matrix[block.rows, block.columns]
            target[...] = found.reshape(target.shape)
        return matrix

    def _match(self, template: Any, claim: Any) -> Iterator[tuple[Block, np.ndarray]]:
        if not (numbers := jax.tree.leaves(template)):
            return
        block = self.blocks[numbers[0]]
        if claim is None and template is not None and len(self.blocks) > 1:
            raise Misshapen("is missing", block)
        if isinstance(template, int):
            if isinstance(claim, Mapping):
                raise Misshapen(f"is a dict, but must be an array of shape {block.shape}", block)
            yield block, _claimed_array(claim, block)
            return
        children = jax.tree.flatten_with_path(template, is_leaf=lambda x: x is not template)[0]
        for index, ((key,), child) in enumerate(children):
            yield from self._match(child, _child(claim, key, index))
        if isinstance(claim, Mapping | list | tuple | np.ndarray) and len(claim) > len(children):
            raise Misshapen(f"comes with {len(claim)} parts where {len(children)} belong", block)


def _spans(parts: list[Part]) -> Iterator[tuple[Part, slice]]:
    start = 0
    for part in parts:
        yield part, slice(start, start := start + math.prod(part.shape))


def _child(claim: Any, key: Any, index: int) -> Any:
    """The part of a claim under a key; a list may stand for a tuple. None if there is none."""
    try:
        if isinstance(key, jax.tree_util.DictKey):
            return claim[key.key] if isinstance(claim, Mapping) else None
        if isinstance(key, jax.tree_util.GetAttrKey) and hasattr(claim, key.name):
            return getattr(claim, key.name)
        if hasattr(claim, "__getitem__"):
            return claim[index] if index < len(claim) else None
        return jax.tree.leaves(claim, is_leaf=lambda x: x is not claim)[index]
    except (LookupError, TypeError):
        return None


def _claimed_array(claim: Any, block: Block) -> np.ndarray:
    if claim is None:
        raise InputError("claimed returned None. It must return the derivative as an array.")
    if isinstance(claim, list | tuple) and len({np.shape(part) for part in claim}) > 1:
        message = f"is a sequence of {len(claim)} parts, but must have shape {block.shape}"
        raise Misshapen(message, block)
    dense = claim.toarray() if hasattr(claim, "toarray") else claim
    return np.asarray(as_real(dense, "the value of claimed"))
