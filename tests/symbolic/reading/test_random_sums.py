"""Random nested sums and products, each written as LaTeX, as Python and as a loop."""

import math
import random
from typing import NamedTuple

import numpy as np
import pytest

from tests.symbolic.meanings import assert_means

N = 4
RNG = np.random.default_rng(0)
VALUES = {"x": RNG.uniform(0.5, 1, N), "y": RNG.normal(size=N), "A": RNG.normal(size=(N, N))}
DECLARED = {"x": "vector(n)", "y": "vector(n)", "A": "matrix(n,n)"}


class Text(NamedTuple):
    latex: str
    python: str


def entry(choices, indices):
    i, j = indices[-1], choices.choice(indices)
    if choices.random() < 0.4:
        return Text(f"A_{{{j}{i}}}", f"A[{j}, {i}]")
    name = choices.choice("xy")
    return Text(f"{name}_{j}", f"{name}[{j}]")


def term(choices, indices, depth):
    if not depth:
        return entry(choices, indices)
    if len(indices) < 3 and choices.random() < 0.5:
        return total(choices, indices, depth - 1)
    a, b = (term(choices, indices, depth - 1) for _ in range(2))
    latex, python = choices.choice(
        [
            ("({0} - {1})", "({0} - {1})"),
            (r"({0}) \cdot ({1})", "({0}) * ({1})"),
            (r"\tanh({0})", "np.tanh({0})"),
            (r"\frac{{{0}}}{{1 + ({1})^2}}", "({0}) / (1 + ({1})**2)"),
        ]
    )
    return Text(latex.format(a.latex, b.latex), python.format(a.python, b.python))


def total(choices, outer, depth):
    i = "ijk"[len(outer)]
    limits = [(f"{i}=1}}^{{n", "range(n)"), (f"{i}=2}}^{{n", "range(1, n)")]
    for other in outer[-1:]:
        limits += [
            (f"{i}<{other}", f"range({other})"),
            (rf"{i} \ge {other}", f"range({other}, n)"),
            (rf"{i} \ne {other}", f"range(n) if {i} != {other}"),
        ]
    below, loop = choices.choice(limits)
    sign, function = choices.choice([("sum", "sum")] * 3 + [("prod", "math.prod")])
    body = term(choices, [*outer, i], depth)
    # With the 1, no factor is zero. The printed derivative of a product divides by its factors.
    return Text(
        rf"\left(\{sign}_{{{below}}} (1 + x_{i} \cdot ({body.latex}))\right)",
        f"{function}(1 + x[{i}] * ({body.python}) for {i} in {loop})",
    )


@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(k, marks=pytest.mark.slow) for k in range(8, 30))]
)
def test_a_sum_means_its_loop(seed):
    text = total(random.Random(seed), [], 2)

    def loop(x, y, A):
        return eval(text.python, {"x": x, "y": y, "A": A, "n": N, "np": np, "math": math})

    for spelling in text:
        assert_means(spelling, loop, "x", VALUES, **DECLARED)
