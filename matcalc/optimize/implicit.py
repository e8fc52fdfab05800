"""Differentiate a solution through its optimality condition, not through the solver's steps.

At a minimum the gradient g is zero for all data, so H dx = −∂g. That is the derivative of one
Newton step from the solution. The rule uses the solution itself, so it can be differentiated again.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax

from matcalc.arrays import full_precision
from matcalc.optimize.control import varying_alike

Answer = TypeVar("Answer")


def solve_implicitly(
    solve: Callable[..., Answer], update: Callable[..., Answer], *arguments: Any
) -> Answer:
    """`solve(*arguments)`, with the derivatives of `update(found, *arguments)`.

    `update` corrects the answer `found` for slightly different arguments, to first order.
    """

    @jax.custom_jvp
    def answer(*arguments: Any) -> Answer:
        with full_precision():
            return solve(*arguments)

    @answer.defjvp
    def with_tangent(primals: tuple, tangents: tuple) -> tuple[Answer, Answer]:
        found = answer(*primals)
        with full_precision():  # JAX traces this rule later, outside the caller's scope.
            return found, jax.jvp(lambda *near: update(found, *near), primals, tangents)[1]

    return answer(*varying_alike(arguments))
