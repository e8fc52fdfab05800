"""One question for the checker, in the same form whether it came as functions or as formulas."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from matcalc.checking.arguments import Arguments, Point
from matcalc.checking.drafts import Written
from matcalc.checking.kinds import Axis, Kind
from matcalc.checking.layout import NO_SIDE, Block, Layout, Misshapen, NotReal, Side
from matcalc.checking.reference.reference import Reference
from matcalc.checking.subjects.inspection import Reach
from matcalc.checking.subjects.python_code import flat_output
from matcalc.checking.subjects.subject import Stated, Subject


class Outcome(NamedTuple):
    """The claim's result at a point, and f's `value` if the claim returns that too.

    If the claim raised `error`, the matrix is NaN.
    """

    matrix: np.ndarray
    value: np.ndarray | None = None
    error: Exception | None = None


def side_of(axis: Axis, subject: Subject) -> Side:
    arguments = subject.arguments
    inputs = Side(jax.tree.structure(arguments.template), arguments.parts)
    return {"outputs": subject.outputs, "inputs": inputs, None: NO_SIDE}[axis]


def layout_of(kind: Kind, subject: Subject) -> Layout:
    return Layout.between(side_of(kind.rows, subject), side_of(kind.columns, subject))


@dataclass(frozen=True)
class Problem:
    """A claim about a derivative.

    Attributes:
        eps: The machine epsilon of the least precise numbers known to be involved.
        present: Turns a tuple of arguments into the report's fields for that point.
        sizes: The values of a formula's named sizes. None if the caller gave an example.
        reach: The code and data that the claim refers to.
        has_small_budget: Whether calls are so few that each point gets just one direction.
        written: The claim as it was written, if it is a formula.
        further_kinds: The kinds that the caller checks next. A "right" message names them too.
    """

    reference: Reference
    arguments: Arguments
    claim: Callable[[Point], Stated]
    eps: float
    present: Callable[[tuple], dict[str, Any]]
    sizes: Mapping[str, int] | None = None
    reach: Reach = field(default_factory=Reach)
    has_small_budget: bool = False
    written: Written | None = None
    further_kinds: tuple[Kind, ...] = ()

    @property
    def subject(self) -> Subject:
        return self.reference.subject

    @property
    def kind(self) -> Kind:
        return self.reference.kind

    @property
    def has_example(self) -> bool:
        return self.sizes is None

    @property
    def stays_close(self) -> bool:
        """Whether to stay close to the example: outside its domain an iteration may never end."""
        if not self.has_example:
            return False
        in_python = self.subject.reach.may_not_end or self.reach.may_not_end
        return in_python or self.subject.uses("while")

    @cached_property
    def layout(self) -> Layout:
        return layout_of(self.kind, self.subject)

    def claimed(self, point: Point) -> Outcome:
        """Call f and then the claim at a point. A claim of the wrong shape raises `Misshapen`."""
        self.subject.forward(point)
        try:
            stated = self.claim(point)
            matrix = self.as_matrix(stated.derivative, point)
            value = (
                None if stated.value is None else flat_output(stated.value, self.subject.outputs)
            )
        except Exception as error:
            # A negative Python float to a fractional power is complex, not NaN. So away from the
            # example, a complex claim counts as a failed call and not as a wrong shape.
            is_elsewhere = self.has_example and point is not self.arguments.example
            if not isinstance(error, Misshapen) or (isinstance(error, NotReal) and is_elsewhere):
                return Outcome(np.full(self.layout.shape, np.nan), None, error.with_traceback(None))
            error.point = point
            raise
        return Outcome(matrix, value)

    def as_matrix(self, derivative: Any, point: Point) -> np.ndarray:
        """A claim's result as the matrix to compare. An entrywise one becomes its JVP."""
        matrix = self.layout.matrix(derivative)
        if self.kind.diagonal:
            (block,) = self.layout.blocks
            block.put(matrix, block.of(matrix) * point[self.arguments.vector[0]])
        return matrix

    def shown(self, block: Block, matrix: np.ndarray, point: Point) -> np.ndarray:
        """A block of a matrix in the form in which the claim gives it."""
        values = block.of(matrix)
        return values / point[self.arguments.vector[0]] if self.kind.diagonal else values.copy()
