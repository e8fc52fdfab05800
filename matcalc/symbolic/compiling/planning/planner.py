"""Turn an expression into array steps: as typed, or with its products reordered if that saves."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from matcalc.symbolic.calculus.autodiff import DERIVED
from matcalc.symbolic.compiling import steps
from matcalc.symbolic.compiling.planning.diagonals import with_diagonals_first
from matcalc.symbolic.compiling.planning.structure import (
    Algebra,
    Product,
    Sum,
    negated,
    of_number,
    of_value,
)
from matcalc.symbolic.compiling.planning.symmetry import positive_definite_parts, symmetric_parts
from matcalc.symbolic.compiling.steps import Labelled, step
from matcalc.symbolic.compiling.work import MAX_WORK_RATIO, saves, work
from matcalc.symbolic.expression.nodes import Node, walk
from matcalc.symbolic.expression.primitives import Subscripts, subscripts_of, trailing
from matcalc.symbolic.expression.sizes import entry_count
from matcalc.symbolic.expression.text import COMPARISONS
from matcalc.symbolic.functions import FUNCTIONS

TYPICAL_SIZE = 100  # What a size is taken to be if it is not known.
# A saving smaller than these is not worth leaving the typed order for.
_OPERATIONS_PER_CALL = 10_000  # This many take less time than a call of a kernel.
_OPERATIONS_PER_ENTRY = 8  # This many take less time than writing one entry of the result.


def plan(
    root: Node, sizes: Mapping[str, int], other_sizes: Sequence[Mapping[str, int]] = ()
) -> Node:
    """The steps that compute an expanded program with the least work for `sizes`.

    The first candidate forms each array that plain autodiff would, or a smaller one. Another is
    chosen only if it saves work, and adds little at the `other_sizes`, where the code may also run.
    """
    nodes = list(walk(root))
    negligible = _OPERATIONS_PER_CALL + _OPERATIONS_PER_ENTRY * entry_count(root.shape, sizes)
    planner = _Planner(Algebra(sizes), set(nodes))
    best = plain = planner.steps(nodes)
    for other_planner in _other_planners(nodes, sizes) if planner.algebra.had_choice else ():
        candidate = other_planner.steps(nodes)
        if saves(candidate, best, sizes, negligible) and all(
            MAX_WORK_RATIO * work(candidate, other) <= work(plain, other) + _OPERATIONS_PER_CALL
            for other in other_sizes
        ):
            best = candidate
    if saves(candidate := with_diagonals_first(best), best, sizes, negligible):
        best = candidate
    # A diagonal result is faster scattered into zeros than built with `jnp.diag`.
    return replace(best, op="diagonal_result") if best.op == "diagonal_matrix" else best


def _other_planners(nodes: list[Node], sizes: Mapping[str, int]) -> Iterator["_Planner"]:
    """Planners that leave more and more products unformed, so that they can be reordered.

    An unformed product is repeated in each of its uses, but that can avoid a large array. One that
    the typed formula uses twice is always formed: expanding E'*E would square E's condition number.
    """

    def shared_by(users: Iterable[Node]) -> set[Node]:
        uses = Counter(arg for node in users for arg in node.args)
        return {node for node, count in uses.items() if count > 1}

    needed = {arg for node in nodes for arg in _needed_whole(node)}
    typed_twice = shared_by(node for node in nodes if not _is_derived(node))
    yield _Planner(Algebra(sizes, regroups=True), needed | shared_by(nodes))
    for defers_sums in (False, True):
        yield _Planner(Algebra(sizes, regroups=True, defers_sums=defers_sums), needed | typed_twice)


def _needed_whole(node: Node) -> tuple[Node, ...]:
    """The operands in which a node is not linear."""
    if node.op in ("add", "sub", "neg") or subscripts_of(node):
        return ()
    return {"div": node.args[1:], "gate": node.args[:1]}.get(node.op, node.args)


def _is_derived(node: Node) -> bool:
    """Whether differentiation made this node, as opposed to the user."""
    if node.op in ("neg", "div", "gate"):
        node = node.args[node.op == "gate"]
    return node.op == "contract" or node.detail == DERIVED


class _Planner:
    """Plans each node as a sum of products, and multiplies out those in `formed` at once."""

    def __init__(self, algebra: Algebra, formed: Container[Node]) -> None:
        self.algebra, self._formed = algebra, formed
        self._sums: dict[Node, Sum] = {}
        self._symmetric: set[Node] = set()
        self._positive_definite: set[Node] = set()

    def steps(self, nodes: list[Node]) -> Node:
        self._symmetric = symmetric_parts(nodes)
        self._positive_definite = positive_definite_parts(nodes)
        for node in nodes:
            terms = self._structure(node)
            self._sums[node] = (
                self.algebra.formed(terms, node.shape) if node in self._formed else terms
            )
        return self._array(nodes[-1])

    def _array(self, node: Node) -> Node:
        return self.algebra.array(self._sums[node], node.shape)

    def _broadcast(self, operand: Node, node: Node) -> Sum:
        if operand.ndim in (0, node.ndim):
            return self._sums[operand]
        subscripts = Subscripts((trailing(operand, node),), trailing(node, node))
        return self.algebra.multiplied(
            [(self._sums[operand], operand.shape)], subscripts, node.shape
        )

    def _entries(self, operand: Node, node: Node) -> Labelled:
        """An operand of an entrywise operation, labelled by the axes of its result."""
        value = self.algebra.value(self._sums[operand], operand.shape)
        return value.relabelled(trailing(operand, node))

    def _structure(self, node: Node) -> Sum:
        """A node as a sum of products, from those of its operands."""
        algebra, args, shape = self.algebra, node.args, node.shape
        if node.value is not None:
            return of_number(node.value)
        if subscripts := subscripts_of(node):
            return algebra.multiplied([(self._sums[x], x.shape) for x in args], subscripts, shape)
        match node.op:
            case "ones":
                return (Product(),)
            case "eye":
                return (Product(ties=((0, 1),)),)
            case "neg":
                return negated(self._sums[args[0]])
            case "add" | "sub":
                left, right = (self._broadcast(arg, node) for arg in args)
                right = negated(right) if node.op == "sub" else right
                return algebra.added(left, right, shape, is_typed=node.detail != DERIVED)
            case "merge" | "split":
                return algebra.reshaped(self._sums[args[0]], args[0].shape, shape)
            case "div":
                divisor = self._entries(args[1], node)
                return algebra.divided(self._broadcast(args[0], node), divisor, shape)
            case "gate":
                slope = self._entries(args[0], node)
                return algebra.gated(self._broadcast(args[1], node), slope, shape)
        return of_value(self._computed(node))

    def _computed(self, node: Node) -> Labelled:
        """The step for a node that has no use for its operands' structure, such as exp or inv."""
        axes = trailing(node, node)
        function = FUNCTIONS.get(node.op)
        match node.op:
            case "symbol":
                return Labelled(node, axes, node.detail.symmetric)
            case "size" | "pi":
                return Labelled(node)
            case "results":
                return Labelled(step(node.op, *map(self._array, node.args), detail=node.detail))
            case "inv" if node.ndim == 2:
                return steps.inverse(*self._factorised(node.args[0]))
            case "logdet" if not node.ndim:
                factors, _, _ = self._factorised(node.args[0])
                return Labelled(step(f"{factors.op}_logdet", factors))
        if function and function.family != "entrywise":
            operands = map(self._array, node.args)
            return Labelled(step(node.op, *operands, shape=node.shape, detail=node.detail), axes)
        first, *others = (self._entries(arg, node) for arg in node.args)
        if node.op in COMPARISONS:
            return steps.compared(COMPARISONS[node.op], first, *others)
        first = steps.as_condition(first) if function and function.takes_condition else first
        return steps.entrywise(node.op, first, *others)

    def _factorised(self, matrix: Node) -> tuple[Node, bool, bool]:
        """The factors, whether they are of the transpose, and whether the matrix is symmetric."""
        node = self._array(matrix)
        if matrix.op == "chol" or (matrix.op == "tril" and not matrix.detail):
            return step("triangle", node, shape=node.shape), False, False
        if matrix.op == "triu" and not matrix.detail:
            return step("triangle", steps.transposed(node), shape=node.shape), True, False
        is_transposed = node.op == "transpose"
        method = "cholesky" if matrix in self._positive_definite else "lu"
        factors = step(method, node.args[0] if is_transposed else node, shape=node.shape)
        return factors, is_transposed, matrix in self._symmetric
