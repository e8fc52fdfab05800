"""Show how much of a function is read as a formula."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from matcalc.jax.call_formula import CallFormula
from matcalc.jax.recording import Recording, Request
from matcalc.jax.transformations import LEFT_TO_JAX
from matcalc.symbolic.expression.text import to_text


@dataclass(frozen=True, repr=False)
class Reading:
    """What `matcalc.jax` makes of one call of a function."""

    formulas: tuple[str, ...] = ()
    """The text of each array in the function's value."""
    left_to_jax: tuple[str, ...] = ()
    """The names under which the formulas call the parts that JAX computes."""
    needing_jacobian: tuple[str, ...] = ()
    """The parts that make `jacobian` and `hessian` leave the whole function to JAX."""
    reason: str | None = None
    """Why the whole function is left to JAX, if it is."""

    def __repr__(self) -> str:
        if self.reason:
            return f"All is left to JAX. {self.reason}"
        parts = ", ".join(self.left_to_jax) or "nothing"
        lines = [*self.formulas, f"Left to JAX: {parts}."]
        if names := ", ".join(self.needing_jacobian):
            lines.append(f"Because of {names}, jacobian and hessian leave all to JAX.")
        return "\n".join(lines)


def reading(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Reading]:
    """The function that says, for given arguments, which parts of `fun` are read as a formula."""

    def report(*args: Any, **kwargs: Any) -> Reading:
        try:
            formula = CallFormula(
                Recording(Request(fun, argnums, has_aux, args, kwargs)), named=True
            )
        except LEFT_TO_JAX as error:
            return Reading(reason=str(error))
        taken = {found.name for found in formula.symbols}
        return Reading(
            tuple(to_text(root, taken, {}) for root in formula.roots),
            tuple(found.name for found in formula.symbols if found.takes),
            tuple(found.name for found in formula.parts_needing_jacobian),
        )

    return report
