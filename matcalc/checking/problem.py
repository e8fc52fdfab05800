"""One question for the checker, in the same form whether it came as callables or as formulas."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from matcalc.checking.arguments import Arguments, Point
from matcalc.checking.function import Objective
from matcalc.checking.layout import Layout, Misshapen, Part
from matcalc.checking.reference import Reference
from matcalc.errors import InputError

NOUNS = {
    "gradient": "gradient",
    "jacobian": "Jacobian",
    "hessian": "Hessian",
    "hvp": "Hessian-vector product",
    "equation": "left side",
}


class Term(NamedTuple):
    """An added term of the function, and the derivative's matrix when that term is left out."""

    description: str
    without: Callable[[Point], np.ndarray]


@dataclass(frozen=True)
class Problem:
    """A claim about a derivative.

    `eps` is the precision of the coarsest numbers known to take part. `terms` lists the function's
    added terms on demand, if they can be seen. `sizes` names a formula's sizes, and is None for
    callables. `captured` holds the arrays that the functions close over.
    """

    arguments: Arguments
    reference: Reference
    layout: Layout
    claim: Callable[[Point], Any]
    eps: float
    terms: Callable[[], Iterable[Term] | None]
    sizes: dict[str, int] | None = None
    captured: Sequence[Any] = ()

    @property
    def objective(self) -> Objective:
        return self.reference.objective

    @property
    def kind(self) -> str:
        return self.reference.kind

    @property
    def noun(self) -> str:
        return NOUNS[self.kind]

    def claimed(self, point: Point) -> np.ndarray | None:
        """The claim as a matrix, or None if it raises here. A wrong shape raises `Misshapen`."""
        try:
            return self.layout.matrix(self.claim(point))
        except Misshapen as misshapen:
            misshapen.point = point
            raise
        except Exception:
            return None


def layout_for(kind: str, objective: Objective, arguments: Arguments) -> Layout:
    leaf = jax.tree.structure(0)
    if kind == "equation":
        return Layout.between(objective.output_tree, objective.outputs, leaf, [Part("", ())])
    tree = arguments.variable_tree
    parts = [Part(arguments.leaves[i].name, arguments.example[i].shape) for i in arguments.variable]
    if kind == "jacobian":
        return Layout.between(objective.output_tree, objective.outputs, tree, parts)
    if objective.size != 1:
        shapes = ", ".join(str(output.shape) for output in objective.outputs)
        raise InputError(
            f"f returns shape {shapes}, but a {NOUNS[kind]} needs one number. Sum the output, or "
            'pass kind="jacobian".'
        )
    if kind == "hessian":
        return Layout.between(tree, parts, tree, parts)
    return Layout.between(leaf, [Part("f", ())], tree, parts)


def cheaper_mode(objective: Objective, arguments: Arguments) -> str:
    return "jacrev" if objective.size <= arguments.size else "jacfwd"
