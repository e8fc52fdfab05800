"""Shorten the printed derivatives of expm, logm and sqrtm. Each rule takes the function's name."""

from matcalc.symbolic.expression.nodes import ONE, TWO, Node, eye, ones, substitute
from matcalc.symbolic.expression.operators import add, div, flipped, mul, transpose
from matcalc.symbolic.functions.arrays.contractions import product
from matcalc.symbolic.functions.linear_algebra.factors import is_symmetric
from matcalc.symbolic.functions.matrix_functions.recognition import as_matrix_function
from matcalc.symbolic.functions.spectral.matrix_forms import matrix_form
from matcalc.symbolic.functions.spectral.scalar_functions import ARGUMENT
from matcalc.symbolic.functions.table import apply


def scalar_slope(name: str) -> Node:
    """The derivative of the scalar function behind a name, at `ARGUMENT`."""
    exp, root = apply("exp", ARGUMENT), apply("sqrt", ARGUMENT)
    slopes = {"expm": exp, "logm": div(ONE, apply("_positive", ARGUMENT))}
    return (slopes | {"sqrtm": div(ONE, mul(TWO, root))})[name]


def along_own_function(name: str, y: Node) -> Node | None:
    """Df(A)[g(A)] = g(A)*f′(A), as for numbers, since the direction commutes with A."""
    (inside, matrix), (direction, other) = map(as_matrix_function, y.args)
    if matrix is None or other not in (matrix, None):
        return None
    return matrix_form(mul(direction, substitute(scalar_slope(name), {ARGUMENT: inside})), matrix)


def plus_transpose(name: str, y: Node) -> Node | None:
    """Df(S)[E] + Df(S)[E]' = Df(S)[E + E'], for a symmetric S."""
    call, other = sorted(y.args, key=lambda term: term.length)
    if call.op != f"{name}_frechet" or other != transpose(call) or not is_symmetric(call.args[0]):
        return None
    matrix, direction = call.args
    return apply(call.op, matrix, add(direction, flipped(direction)))


def as_frechet(name: str, y: Node) -> Node | None:
    """Within an einsum, write expm_derivative(1, A) summed against E as expm_frechet(A, E).

    If the sum is over the derivative's first two axes, and not its last two, A becomes A'.
    """
    inputs, output = y.detail.split("->")
    operands = list(zip(inputs.split(","), y.args, strict=True))
    for place, (labels, tensor) in enumerate(operands):
        if tensor.op != f"{name}_derivative" or len(labels) != 4:
            continue
        matrix, others = tensor.args[1], operands[:place] + operands[place + 1 :]
        transposed = matrix if is_symmetric(matrix) else flipped(matrix)
        for at, summed, kept in (
            (matrix, labels[2:], labels[:2]),
            (transposed, labels[:2], labels[2:]),
        ):
            reached, inside = _connected(set(summed), others)
            if reached.isdisjoint(output + kept):
                direction = _matrix(summed, inside, matrix)
                rest = [(kept, apply(f"{name}_frechet", at, direction))]
                rest += [pair for pair in others if reached.isdisjoint(pair[0])]
                return _einsum(rest, output)
    return None


def _connected(
    labels: set[str], operands: list[tuple[str, Node]]
) -> tuple[set[str], list[tuple[str, Node]]]:
    """The labels and operands that are linked to `labels` by a chain of shared labels."""
    while True:
        inside = [pair for pair in operands if not labels.isdisjoint(pair[0])]
        if (reached := labels.union(*(own for own, _ in inside))) == labels:
            return labels, inside
        labels = reached


def _matrix(labels: str, operands: list[tuple[str, Node]], like: Node) -> Node:
    """The product of the operands as a matrix, which is diagonal if its two labels are one."""
    if not operands:
        return eye(like.shape[0]) if labels[0] == labels[1] else ones(*like.shape)
    return product(labels, like.shape, *((x, own) for own, x in operands))


def _einsum(operands: list[tuple[str, Node]], output: str) -> Node:
    sizes = {i: n for own, x in operands for i, n in zip(own, x.shape, strict=True)}
    shape = tuple(sizes[label] for label in output)
    return product(output, shape, *((x, own) for own, x in operands))
