"""Multiply out the factors of one product, two at a time.

Labels from 0 up are the result's axes. Negative ones are summed over.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

import opt_einsum

from matcalc.symbolic.compiling import steps
from matcalc.symbolic.compiling.steps import Labelled
from matcalc.symbolic.compiling.work import OPERATIONS_PER_STORE, saves
from matcalc.symbolic.expression.nodes import ONE
from matcalc.symbolic.expression.sizes import entry_count, size_value

_MOST_FACTORS_SEARCHED = 10  # The exact search for the best order takes exponential time.


def absorbed(factors: Sequence[Labelled], sizes: Mapping[str, int]) -> tuple[Labelled, ...]:
    """Multiply each pair of factors in which one has all the indices of the other, as in A*x.

    No order of products avoids that work, and doing it now keeps the scaling that was typed. The
    products that remain, such as A*B and x*y', are those whose order matters.
    """
    uses = Counter(label for factor in factors for label in factor.labels)
    factors = [steps.summed(f, {i for i in f.labels if i >= 0 or uses[i] > 1}) for f in factors]

    def effort(pair: tuple[int, int]) -> tuple[int, bool, bool]:
        """Small arrays go first, then contractions before scalings, and inverses last."""
        small, large = sorted((factors[k] for k in pair), key=lambda factor: len(factor.labels))
        only_scales = _needed(factors, pair).issuperset(small.labels)
        return entry_count(large.node.shape, sizes), only_scales, steps.is_inverse(large)

    while nested := [
        (i, j)
        for (i, a), (j, b) in combinations(enumerate(factors), 2)
        if {*a.labels} <= {*b.labels} or {*b.labels} <= {*a.labels}
    ]:
        factors = _with_pair_taken(factors, min(nested, key=effort))
    return tuple(factors)


def contracted(factors: Sequence[Labelled], sizes: Mapping[str, int]) -> Labelled:
    """The product, from left to right unless another order saves enough."""
    in_order = _along(factors, [(0, 1)] * (len(factors) - 1), keep_place=True)
    if len(factors) <= 2:
        return in_order
    best = _along(factors, _best_path(factors, sizes), keep_place=False)
    known = {factor.node for factor in factors}
    return best if saves(best.node, in_order.node, sizes, known=known) else in_order


def _along(
    factors: Sequence[Labelled], path: Iterable[tuple[int, int]], keep_place: bool
) -> Labelled:
    """Follow a path. Each product replaces its first factor, or as in opt_einsum goes last."""
    factors = list(factors)
    for pair in path:
        factors = _with_pair_taken(factors, pair)
        if not keep_place:
            factors.append(factors.pop(min(pair)))
    return factors[0] if factors else Labelled(ONE)


def _best_path(factors: Sequence[Labelled], sizes: Mapping[str, int]) -> list[tuple[int, int]]:
    lengths = {label: size for factor in factors for label, size in factor.sizes.items()}
    letters = {label: opt_einsum.get_symbol(place) for place, label in enumerate(lengths)}
    inputs = [frozenset(letters[label] for label in factor.labels) for factor in factors]
    output = frozenset(letter for label, letter in letters.items() if label >= 0)
    # opt_einsum counts a multiply-add as one operation, where `work` counts two.
    exact = opt_einsum.DynamicProgramming(f"combo-{OPERATIONS_PER_STORE // 2}", search_outer=True)
    search = exact if len(factors) <= _MOST_FACTORS_SEARCHED else opt_einsum.paths.greedy
    return search(inputs, output, {letters[i]: size_value(n, sizes) for i, n in lengths.items()})


def _needed(factors: Sequence[Labelled], pair: tuple[int, int]) -> set[int]:
    """The labels that the pair's product must keep: those of the result or of another factor."""
    return {i for k, f in enumerate(factors) for i in f.labels if i >= 0 or k not in pair}


def _with_pair_taken(factors: Sequence[Labelled], pair: tuple[int, int]) -> list[Labelled]:
    first, second = sorted(pair)
    product = _product(factors[first], factors[second], _needed(factors, pair))
    return [*factors[:first], product, *factors[first + 1 : second], *factors[second + 1 :]]


def _product(left: Labelled, right: Labelled, keep: set[int]) -> Labelled:
    """The product of two factors, summed over labels not in `keep`, by the most specific step."""
    for jacobian, other in ((left, right), (right, left)):
        if product := steps.through_derivative(jacobian, other, keep):
            return product
    shared = {*left.labels} & {*right.labels}
    if len(shared) == 1 and not shared & keep and max(len(left.labels), len(right.labels)) <= 2:
        for matrix, other in ((left, right), (right, left)):
            if steps.is_inverse(matrix):
                return steps.solved(matrix, other, *shared)
        return steps.matmul(left, right, *shared)
    if shared <= keep or {*left.labels} == {*right.labels}:
        return steps.summed(steps.entrywise("mul", left, right), keep)
    labels = tuple(label for label in dict.fromkeys(left.labels + right.labels) if label in keep)
    return steps.einsum(labels, left, right)
