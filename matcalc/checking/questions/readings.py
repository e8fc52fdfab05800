"""What a claim says, as one or more pairs of a kind of derivative and a function of a point."""

import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from matcalc.checking.arguments import Point
from matcalc.checking.kinds import KINDS, Kind
from matcalc.checking.layout import Misshapen, Side
from matcalc.checking.problem import layout_of, side_of
from matcalc.checking.subjects.python_code import PythonSubject
from matcalc.checking.subjects.subject import Stated, Subject
from matcalc.checking.trees import shapes_of, unflatten
from matcalc.errors import InputError


class Reading(NamedTuple):
    """One thing to check. An `optional` one may be missing, as a forward rule often is."""

    kind: Kind
    claim: Callable[[Point], Stated]
    optional: bool = False


def is_operator(value: Any) -> bool:
    """Whether a value is SciPy's `LinearOperator`. This never imports SciPy."""
    module = sys.modules.get("scipy.sparse.linalg")
    return module is not None and isinstance(value, module.LinearOperator)


def _fits(result: Any, kind: Kind, subject: Subject) -> bool:
    try:
        layout_of(kind, subject).matrix(result)
    except (Misshapen, InputError):
        return False
    return True


def starts_with_value(result: Any, kind: Kind, subject: Subject) -> bool:
    """Whether a claim returns f's value first, as `jax.value_and_grad` and `jax.jvp` do."""
    return (
        isinstance(result, tuple)
        and len(result) == 2
        and not _fits(result, kind, subject)
        and shapes_of(result[0]) == [part.shape for part in subject.outputs.parts]
    )


def _is_entrywise(subject: Subject) -> bool:
    inputs, outputs = subject.arguments.parts, subject.outputs.parts
    return len(inputs) == len(outputs) == 1 and inputs[0].shape == outputs[0].shape


def default_kind(subject: Subject, result: Any) -> Kind:
    """The kind that the shapes of f and of the claim's `result` point to."""
    is_scalar = sum(np.prod(part.shape) for part in subject.outputs.parts) == 1
    if is_operator(result):
        return KINDS["hessian" if is_scalar and result.shape[0] > 1 else "jacobian"]
    if is_scalar and not (subject.outputs.width == 2 and _is_entrywise(subject)):
        return KINDS["gradient"]
    if _is_entrywise(subject) and shapes_of(result) == [subject.arguments.parts[0].shape]:
        return KINDS["entrywise"]
    return KINDS["jacobian" if _fits(result, KINDS["jacobian"], subject) else "gradient"]


def require_suited(kind: Kind, subject: Subject) -> None:
    """Refuse a kind of derivative that this f does not have."""
    outputs = subject.outputs
    shapes = ", ".join(str(part.shape) for part in outputs.parts)
    if kind.needs_scalar and outputs.width == 2 and outputs.parts[0].is_complex:
        raise InputError(
            f"f returns a complex number, and only a real function has a {kind.noun}. Return its "
            'real part or its modulus, or pass kind="jacobian" or "vjp".'
        )
    if kind.needs_scalar and outputs.width != 1:
        pair = " If f returns its value and its gradient, pass True as the claim."
        raise InputError(
            f"f returns shape {shapes}, but a {kind.noun} needs one number. Sum the output, or "
            f'pass kind="jacobian" or "vjp".{pair if len(outputs.parts) == 2 else ""}'
        )
    if kind.diagonal and not _is_entrywise(subject):
        raise InputError(
            f"f returns shape {shapes}, but an {kind.noun} needs one variable of that same shape."
        )
    if kind.rows == "inputs" and any(part.is_complex for part in subject.arguments.parts):
        raise InputError(
            f"A {kind.noun} by a complex variable is no single complex matrix. Check its product "
            'with a vector, with kind="hvp".'
        )


def _result_side(kind: Kind, subject: Subject) -> Side:
    return side_of(kind.rows or kind.columns, subject)


def own_readings(subject: PythonSubject, kind: Kind | None) -> Iterator[Reading]:
    """The products that f's framework computes: by default its backward pass and forward rule."""
    count = len(subject.arguments.leaves)
    shapes = [part.shape for part in subject.outputs.parts]
    first = [part.shape for part in subject.arguments.parts[:1]]
    after_value = shapes[1:] if shapes[0] == () else shapes
    if kind is None and len(shapes) > 1 and () in shapes and first[0] in after_value:
        raise InputError(
            "f seems to return its value and its gradient. To check that gradient, pass True as "
            'the claim. To check what its framework computes for every output, pass kind="vjp".'
        )
    products = [KINDS[name] for name in (kind or KINDS["jacobian"]).products]
    for product in products:

        def claim(point: Point, product: Kind = product) -> Stated:
            arrays, values = subject.own_product(product, point, list(point[count:]))
            return Stated(jax.tree.unflatten(_result_side(product, subject).tree, arrays), values)

        yield Reading(product, claim, optional=len(products) > 1)


def operator_readings(
    subject: Subject, kind: Kind, operator_at: Callable[[Point], Any]
) -> Iterator[Reading]:
    """The products of a linear operator, whose matrix is never formed."""
    count = len(subject.arguments.leaves)
    sides = [side_of(axis, subject) for axis in (kind.rows, kind.columns)]
    shape = tuple(sum(int(np.prod(part.shape)) for part in side.parts) for side in sides)
    if kind.vector:
        raise InputError(f"claimed returned a LinearOperator, where a {kind.noun} is an array.")
    products = [KINDS[name] for name in kind.products]
    for product in sorted(products, key=lambda k: k.vector != "inputs"):  # matvec comes first.

        def claim(point: Point, product: Kind = product) -> Stated:
            operator, side = operator_at(point), _result_side(product, subject)
            if operator.shape != shape:
                message = f"has shape {operator.shape}, but must have shape {shape}"
                raise Misshapen(message, layout_of(product, subject).blocks[0])
            apply = operator.matvec if product.vector == "inputs" else operator.rmatvec
            result = np.ravel(apply(np.concatenate([array.ravel() for array in point[count:]])))
            parts = [part._replace(is_complex=False) for part in side.parts]
            return Stated(jax.tree.unflatten(side.tree, unflatten(result, parts)))

        yield Reading(product, claim, optional=product.vector == "outputs")
