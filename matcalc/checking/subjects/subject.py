"""What the rest of the checker may ask of the function whose derivative is in question."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from matcalc.checking.arguments import Arguments, Point
from matcalc.checking.layout import Side
from matcalc.checking.libraries import EPS
from matcalc.checking.subjects.inspection import Reach

if TYPE_CHECKING:
    from matcalc.checking.subjects.program import Program

FlatFunction: TypeAlias = Callable[[np.ndarray], np.ndarray]
"""The flat output as a function of the flat variable, with the other arguments held."""


class Stated(NamedTuple):
    """What a claim gives at a point: a derivative, and perhaps the value of f too."""

    derivative: Any
    value: Any = None


class Term(NamedTuple):
    """An added term of f, and f's program without it."""

    description: str
    rest: "Program"


class Subject:
    """A function of `arguments`, with its output as one flat vector.

    `eps` is the precision of its output, and `reach` is what its code refers to. Only JAX code
    and formulas have a `program`. `trusts_autodiff` says that its autodiff can be the reference.
    """

    arguments: Arguments
    outputs: Side
    eps: float = EPS
    reach: Reach = Reach()
    program: "Program | None" = None
    trusts_autodiff: bool = False

    def flat_function(self, point: Point) -> FlatFunction:
        """f as a function of the variable alone, through `point`. It is NaN where f raises."""
        raise NotImplementedError

    def value(self, point: Point) -> np.ndarray:
        return self.flat_function(point)(self.arguments.flat(point))

    def forward(self, point: Point) -> None:
        """Call f at this point unless it just ran there, since a claim may read what f stored."""

    def is_finite(self, point: Point) -> bool:
        return bool(np.isfinite(self.value(point)).all())

    def is_random(self, repeats: int) -> bool:
        """Whether that many calls at the example give different values."""
        return False

    def uses(self, *primitives: str) -> bool:
        """Whether its program has any of these JAX operations."""
        return self.program is not None and self.program.uses(*primitives)

    def terms(self) -> Iterable[Term] | None:
        """The terms that it adds up, or None if they cannot be seen."""
        return None
