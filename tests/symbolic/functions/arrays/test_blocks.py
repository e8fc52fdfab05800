"""Block matrices and concatenation, against NumPy's."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from numpy.linalg import inv, norm, slogdet

import matcalc as mc
from matcalc.errors import FormulaError
from tests.symbolic.meanings import assert_compiles, assert_means
from tests.symbolic.references import assert_close, run_exported

RNG = np.random.default_rng(0)
SHAPES = {"A": (3, 3), "B": (3, 2), "C": (2, 3), "D": (2, 2), "x": (3,), "y": (2,), "z": (5,)}
VALUES = {name: RNG.normal(size=shape) for name, shape in SHAPES.items()}
DECLARED = {"A": "matrix(n,n)", "B": "matrix(n,m)", "C": "matrix(m,n)", "D": "matrix(m,m)"}
DECLARED |= {"x": "vector(n)", "y": "vector(m)", "z": "vector(n+m)"}


def log_determinant(A, B, C, D):
    return slogdet(np.block([[A, B], [C, D]]))[1]


CASES = [
    ("logdet([A B; C D])", log_determinant, "B"),
    (r"\operatorname{logdet}\begin{bmatrix} A & B \\ C & D \end{bmatrix}", log_determinant, "D"),
    ("np.linalg.slogdet(np.block([[A, B], [C, D]]))[1]", log_determinant, "C"),
    (
        "[x; y]'*[A, B; B', 0]*[x; y]",
        lambda A, B, x, y: x @ A @ x + 2 * x @ B @ y,
        "x",
    ),
    ("norm([A, B]*z - x)^2", lambda A, B, z, x: norm(np.hstack([A, B]) @ z - x) ** 2, "z"),
    ("norm([A; C]*x - z)^2", lambda A, C, z, x: norm(np.vstack([A, C]) @ x - z) ** 2, "C"),
    ("np.tanh(np.concatenate([x, y])) @ z", lambda x, y, z: np.tanh(np.r_[x, y]) @ z, "y"),
    ("[sin(x); x'*x]", lambda x: np.r_[np.sin(x), x @ x], "x"),
    (
        "tr(inv([A, x; x', 1]))",
        lambda A, x: np.trace(inv(np.block([[A, x[:, None]], [x, 1]]))),
        "x",
    ),
    ("z'*blkdiag(A, D)*z", lambda A, D, z: z @ scipy.linalg.block_diag(A, D) @ z, "D"),
    ("z(1:n)'*B*z(n+1:end)", lambda B, z: z[:3] @ B @ z[3:], "z"),
]
each_case = pytest.mark.parametrize(("text", "function", "wrt"), CASES, ids=[c[0] for c in CASES])


@each_case
def test_values_and_derivatives(text, function, wrt):
    assert_means(text, function, wrt, VALUES, **DECLARED)


@each_case
@pytest.mark.slow
def test_kernels_and_exports(text, function, wrt):
    assert_compiles(text, function, wrt, VALUES, **DECLARED)


def test_sizes_add():
    assert mc.parse("[A, B; C, D]", **DECLARED).shape == ("m+n", "m+n")
    assert mc.parse("diag([1 -2 3])").shape == (3, 3)
    with pytest.raises(FormulaError, match="do not line up"):
        mc.parse("[A, C]", **DECLARED)


def test_blocks_and_slices_built_in_python():
    A, B = mc.matrix("A", "n", "n"), mc.matrix("B", "n", "m")
    formula = mc.block([[A, B]])[1:, -1]
    assert_close(run_exported(formula, "numpy", VALUES), VALUES["B"][1:, -1])


def test_a_product_with_a_vector_does_not_assemble_the_blocks():
    formula = mc.parse("[A, B]*z", **DECLARED)
    arrays = {"A": jnp.ones((40, 40)), "B": jnp.ones((40, 30)), "z": jnp.ones(70)}
    assert "40x70" not in jax.jit(lambda values: formula(**values)).lower(arrays).as_text()


def test_a_corner_that_only_a_scalar_fits_is_one():
    assert mc.parse("logdet([A b; b' c])").reading() == "A: matrix(n,n), b: vector(n), c: scalar"


def test_what_could_be_a_commutator_is_refused():
    with pytest.raises(FormulaError, match="commutator"):
        mc.parse(r"\|[A, B]\|_F^2")
