"""Count the arithmetic in a plan, to choose among plans."""

from collections.abc import Container, Mapping

from matcalc.symbolic.compiling.steps import VIEWS
from matcalc.symbolic.expression.nodes import Node, walk
from matcalc.symbolic.expression.sizes import entry_count

MAX_WORK_RATIO = 0.9
"""Reorder only if that cuts the work to this fraction, since it changes the rounding."""

# Operations on an n×n matrix, in units of n³ (Golub and Van Loan, Matrix Computations).
_CUBIC = {"lu": 2 / 3, "cholesky": 1 / 3, "lu_inverse": 2, "cholesky_inverse": 2}
_CUBIC |= {"triangle_inverse": 1}
# Each second, an x86-64 core does some 30 billion operations in a product, or 1 billion writes.
OPERATIONS_PER_STORE = 30
_OPERATIONS_PER_LOOP_STEP = 4  # An entrywise loop does some 7 billion a second.
# A plan that is estimated to be faster may do at most this multiple of the arithmetic.
_MOST_EXTRA_WORK = 1.75


def work(plan: Node, sizes: Mapping[str, int], known: Container[Node] = ()) -> float:
    """About the number of floating-point operations, given the steps that are already `known`."""
    return sum(_own_work(node, sizes) for node in walk(plan, known))


def saves(
    candidate: Node,
    usual: Node,
    sizes: Mapping[str, int],
    negligible: int = 0,
    known: Container[Node] = (),
) -> bool:
    """Whether a plan does less arithmetic, or a little more in a way that takes less time."""
    new_work, usual_work = (work(plan, sizes, known) for plan in (candidate, usual))
    if new_work + negligible <= MAX_WORK_RATIO * usual_work:
        return True
    if new_work > _MOST_EXTRA_WORK * usual_work:
        return False
    new_time, usual_time = (_time(plan, sizes, known) for plan in (candidate, usual))
    return new_time + OPERATIONS_PER_STORE * negligible <= MAX_WORK_RATIO * usual_time


def _time(plan: Node, sizes: Mapping[str, int], known: Container[Node]) -> float:
    """About the time taken, in units of one operation within a matrix product."""
    total: float = OPERATIONS_PER_STORE * _stored(plan, sizes, known)
    for node in walk(plan, known):
        is_blocked = node.op in ("matmul", "einsum", *_CUBIC) or "_solve" in node.op
        total += _own_work(node, sizes) * (1 if is_blocked else _OPERATIONS_PER_LOOP_STEP)
    return total


def _stored(plan: Node, sizes: Mapping[str, int], known: Container[Node]) -> int:
    """The entries that products read or write. Other steps are fused, and store none."""
    products = (node for node in walk(plan, known) if node.op in ("matmul", "einsum"))
    arrays = {x for node in products for x in (node, *node.args) if x.op not in VIEWS}
    return sum(entry_count(x.shape, sizes) for x in arrays if x not in known)


def _own_work(node: Node, sizes: Mapping[str, int]) -> float:
    if node.op in VIEWS:
        return 0
    entries = entry_count(node.shape, sizes)
    if node.op in _CUBIC:
        return _CUBIC[node.op] * entries**1.5
    if node.op == "matmul" or "_solve" in node.op:
        return 2 * entries * entry_count(node.args[1].shape[:1], sizes)
    if node.op == "einsum":
        letters = node.detail.partition("->")[0].replace(",", "")
        lengths = dict(zip(letters, (s for arg in node.args for s in arg.shape), strict=True))
        return 2 * entry_count(lengths.values(), sizes)
    return max(entry_count(part.shape, sizes) for part in (node, *node.args))
