"""Evaluate one product in its cheapest order, without forming matrices that need not exist."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import NamedTuple

import opt_einsum

from matcalc.symbolic.compiling import steps
from matcalc.symbolic.compiling.steps import Value
from matcalc.symbolic.index.tensors import Indices

_MOST_OPERANDS_SEARCHED = 14


class Operand(NamedTuple):
    """A factor that is evaluated only on demand.

    `applied(other, shared)` may give its matrix product with `other` without evaluating it, as
    a solve does for an inverse.
    """

    labels: Indices
    value: Callable[[], Value]
    applied: Callable[[Value, int], Value | None] | None = None


def ready(value: Value) -> Operand:
    return Operand(value.labels, lambda: value)


def contracted(operands: list[Operand], output: Indices, lengths: Mapping[int, int]) -> Value:
    """The product, summed over the labels that are not in `output`."""
    operands = list(operands)

    def combine(*positions: int) -> None:
        taken = [operands.pop(position) for position in sorted(positions, reverse=True)][::-1]
        keep = {*output, *(label for operand in operands for label in operand.labels)}
        operands.append(reduce(lambda a, b: ready(_pair(a, b, keep, output)), taken))

    while pair := _free_step(operands, output):
        combine(*pair)
    for positions in _path(operands, output, lengths):
        combine(*positions)
    return steps.summed(operands[0].value(), set(output))


def _free_step(operands: list[Operand], output: Indices) -> tuple[int, int] | None:
    """A pair that is never dearer to take first: two alike, or a vector at the end of a chain."""
    users: dict[int, list[int]] = {}
    for position, operand in enumerate(operands):
        for label in operand.labels:
            users.setdefault(label, []).append(position)
    ends = []
    for label, positions in users.items():
        seen: dict[frozenset[int], int] = {}
        for position in positions:
            if (
                twin := seen.setdefault(frozenset(operands[position].labels), position)
            ) != position:
                return twin, position
        if len(positions) == 2 and label not in output and frozenset([label]) in seen:
            ends.append((positions[0], positions[1]))
    # The newest operand is last, so a chain is followed to its end before another is begun.
    return max(ends, key=max, default=None)


def _path(operands: list[Operand], output: Indices, lengths: Mapping[int, int]) -> list[tuple]:
    if len(operands) <= 2:
        return [(0, 1)] * (len(operands) - 1)
    inputs = [frozenset(map(opt_einsum.get_symbol, operand.labels)) for operand in operands]
    free = frozenset(map(opt_einsum.get_symbol, output)) & frozenset().union(*inputs)
    sizes = {opt_einsum.get_symbol(label): length for label, length in lengths.items()}
    if len(inputs) > _MOST_OPERANDS_SEARCHED:
        return list(opt_einsum.paths.greedy(inputs, free, sizes))
    thorough = len(inputs) <= _MOST_OPERANDS_SEARCHED // 2
    search = opt_einsum.DynamicProgramming(search_outer=thorough, cost_cap=not thorough)
    return list(search(inputs, free, sizes))


def _pair(left: Operand, right: Operand, keep: set[int], order: Indices) -> Value:
    shared = set(left.labels) & set(right.labels)
    plain = len(shared) == 1 and not shared & keep and set(left.labels) ^ set(right.labels) <= keep
    if plain and max(len(left.labels), len(right.labels)) <= 2:
        (label,) = shared
        for matrix, other in ((left, right), (right, left)):
            if matrix.applied and (result := matrix.applied(other.value(), label)):
                return result
    first, second = (steps.summed(operand.value(), keep | shared) for operand in (left, right))
    small, large = sorted((set(first.labels), set(second.labels)), key=len)
    if len(shared) == 1 and not shared & keep and len(large) <= 2:
        return steps.matmul(first, second, *shared)
    if shared <= keep or small == large:
        return steps.summed(steps.entrywise("mul", first, second, order), keep)
    labels = tuple(label for label in dict.fromkeys(first.labels + second.labels) if label in keep)
    return steps.einsum(labels, first, second)
