"""Make real operands complex where a library will not mix the two, as in PyTorch's products."""

from dataclasses import replace

from matcalc.symbolic.compiling.steps import step
from matcalc.symbolic.expression.nodes import IMAGINARY_UNIT, Node, rewritten, walk

_OF_ONE_DTYPE = ("matmul", "einsum", "cross")


def with_promotions(plan: Node) -> Node:
    """The same steps, with the operands of each product and solve in one dtype."""
    return rewritten(plan, _promoted) if any(node.is_complex for node in walk(plan)) else plan


def _promoted(node: Node) -> Node | None:
    if not node.is_complex:
        return None
    if node.op == "diagonal_result":
        return replace(node, op="diagonal_matrix")
    if node.op == "lu_inverse":
        return step("lu_solve", *node.args, step("identity", shape=node.shape), shape=node.shape)
    is_solve = "_solve" in node.op
    if all(arg.is_complex for arg in node.args) or not (is_solve or node.op in _OF_ONE_DTYPE):
        return None
    if is_solve and not node.args[0].is_complex:
        # Solve for the real and imaginary parts with the same real factors.
        factors, right = node.args
        real, imag = (
            node.with_args((factors, step(part, right, shape=right.shape)))
            for part in ("real", "imag")
        )
        return step(
            "add", real, step("mul", IMAGINARY_UNIT, imag, shape=node.shape), shape=node.shape
        )
    zero = step("sub", IMAGINARY_UNIT, IMAGINARY_UNIT)  # Adding a complex zero casts.
    return node.with_args(
        tuple(x if x.is_complex else step("add", x, zero, shape=x.shape) for x in node.args)
    )
