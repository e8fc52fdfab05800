"""Complex formulas, against differences along the real and imaginary parts, and PyTorch."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.linalg import eigvalsh, inv, norm, slogdet
from scipy.linalg import expm, logm

import matcalc as mc
from matcalc.errors import FormulaError, InputError
from tests.symbolic.meanings import assert_compiles, assert_means, differences
from tests.symbolic.references import assert_close, run_exported

RNG = np.random.default_rng(0)
SHAPES = {"A": (4, 3), "Z": (3, 3), "z": (3,), "y": (4,)}
VALUES = {x: RNG.normal(size=shape) + 1j * RNG.normal(size=shape) for x, shape in SHAPES.items()}
VALUES |= {"R": VALUES["A"].conj().T @ VALUES["A"], "x": RNG.normal(size=3)}
DECLARED = {"A": "complex matrix(m,n)", "Z": "complex matrix(n,n)", "R": "hermitian(n)"}
DECLARED |= {"z": "complex vector(n)", "y": "complex vector(m)", "x": "vector(n)"}


def adjoint(Z):
    return Z.conj().T


CASES = [
    ("‖Az − y‖²", lambda A, z, y: norm(A @ z - y) ** 2, "z"),
    ("‖Az − y‖²", lambda A, z, y: norm(A @ z - y) ** 2, "A"),
    ("‖Ax − y‖²", lambda A, x, y: norm(A @ x - y) ** 2, "x"),
    ("real(z^H*R*z)", lambda z, R: (z.conj() @ R @ z).real, "z"),
    ("real(z'*Z*z)", lambda z, Z: (z.conj() @ Z @ z).real, "z"),
    ("imag(z.'*Z*z)", lambda z, Z: (z @ Z @ z).imag, "z"),
    ("sum((abs(A*z).^2 - 1).^2)", lambda A, z: np.sum((abs(A @ z) ** 2 - 1) ** 2), "z"),
    ("norm1(z) + sum(angle(z))", lambda z: abs(z).sum() + np.angle(z).sum(), "z"),
    ("logdet(eye(m) + A*R*A^H)", lambda A, R: slogdet(np.eye(4) + A @ R @ adjoint(A))[1], "R"),
    ("real(tr(inv(Z)*R))", lambda Z, R: np.trace(inv(Z) @ R).real, "Z"),
    (
        "np.abs(np.vdot(z, np.exp(1j * x)))**2",
        lambda z, x: abs(np.vdot(z, np.exp(1j * x))) ** 2,
        "x",
    ),
    ("lambda_max(A^H*A)", lambda A: eigvalsh(adjoint(A) @ A)[-1], "A"),
    ("-real(tr(R*logm(R)))", lambda R: -np.trace(R @ logm(R)).real, "R"),
    ("abs(z^H*eigvec_max(R))", lambda z, R: abs(z.conj() @ np.linalg.eigh(R)[1][:, -1]), "R"),
    ("real(tr(Z*chol(R)))", lambda Z, R: np.trace(Z @ np.linalg.cholesky(R)).real, "R"),
    ("norm(pinv(A)*y)", lambda A, y: norm(np.linalg.pinv(A) @ y), "A"),
    ("abs(det(Z))", lambda Z: abs(np.linalg.det(Z)), "Z"),
    ("sum(log(abs(x .* exp(1j*x))))", lambda x: np.log(abs(x)).sum(), "x"),
    ("nuclear_norm(A)", lambda A: norm(A, "nuc"), "A"),
    ("real(z^H*expm(Z)*z)", lambda z, Z: (z.conj() @ expm(Z) @ z).real, "Z"),
]
each_case = pytest.mark.parametrize(("text", "function", "wrt"), CASES, ids=[c[0] for c in CASES])


@each_case
def test_values_and_gradients(text, function, wrt):
    assert_means(text, function, wrt, VALUES, **DECLARED)


@each_case
@pytest.mark.slow
def test_kernels_and_exports(text, function, wrt):
    assert_compiles(text, function, wrt, VALUES, **DECLARED)


def test_the_gradient_is_printed_with_the_conjugate_transpose():
    gradient = mc.grad("‖Az − y‖²", "z", **DECLARED)
    assert str(gradient) == "2*A^H*(A*z - y)"
    assert gradient.latex() == r"2 A^{\mathsf{H}} (A z - y)"
    assert str(mc.grad("z^H*R*z", "z", **DECLARED)) == "2*R*z"
    assert str(mc.grad("-tr(R*logm(R))", "R", **DECLARED)) == "-logm(R) - eye(n)"
    assert str(mc.grad("lambda_max(R)", "R", **DECLARED)) == "eigvec_max(R)*eigvec_max(R)^H"


@pytest.mark.parametrize(
    ("text", "function", "point"),
    [
        ("lambda_max(R)", lambda R: eigvalsh(R)[-1], VALUES["R"]),
        ("sigma_min(R)", lambda R: eigvalsh(R)[0], VALUES["R"]),
        ("logsumexp(eigvals(R))", lambda R: np.log(np.exp(eigvalsh(R)).sum()), np.eye(3) + 0j),
        ("sum(svals(R).^3)", lambda R: np.sum(eigvalsh(R) ** 3), np.eye(3) + 0j),
    ],
)
def test_second_derivatives_of_a_hermitian_matrix_s_spectrum(text, function, point):
    v, step = VALUES["Z"] + adjoint(VALUES["Z"]), 1e-4
    ahead, here, behind = (function(point + t * v) for t in (step, 0, -step))
    product = run_exported(mc.hvp(text, "R", R="hermitian(n)"), "numpy", {"R": point, "v": v})
    assert np.vdot(v, product) == pytest.approx((ahead - 2 * here + behind) / step**2, rel=1e-5)


def test_the_gradient_is_the_conjugate_of_that_of_jax():
    z = jnp.asarray(VALUES["z"], jnp.complex64)
    found = mc.grad("sum(abs(z).^3)", "z", z="complex vector")(z=z)
    assert found.dtype == jnp.complex64
    np.testing.assert_allclose(found, jax.grad(lambda z: jnp.sum(abs(z) ** 3))(z).conj(), 1e-5)


def test_a_hessian_vector_product_is_the_change_of_the_gradient():
    text, z, v = "sum(abs(z).^4)", VALUES["z"], VALUES["y"][:3]
    expected = differences(lambda t: 4 * abs(z + t * v) ** 2 * (z + t * v), {"t": 0.0}, "t")
    assert_close(mc.hvp(text, "z", z="complex vector")(z=z, v=v), expected, 1e-7)


@pytest.mark.parametrize(
    ("derive", "text", "words"),
    [
        (mc.grad, "z^H*Z*z", "needs a real formula"),
        (mc.grad, "z^T*R*z", "needs a real formula"),
        (mc.grad, "norm(z)^2 + 1j*sum(relu(real(z) - 1))", "needs a real formula"),
        (mc.jacobian, "conj(z)", "not holomorphic"),
        (mc.grad, "sum(relu(z))", "is for real numbers"),
    ],
)
def test_what_has_no_such_derivative_is_refused(derive, text, words):
    with pytest.raises(FormulaError, match=words):
        derive(text, "z", **DECLARED)


def test_values_that_break_their_declaration_are_refused():
    with pytest.raises(InputError, match="Hermitian"):
        mc.parse("tr(R)", R="hermitian")(R=VALUES["Z"])
    with pytest.raises(InputError, match="complex"):
        mc.parse("sum(x)")(x=VALUES["z"])


@pytest.mark.slow
def test_check_follows_the_same_convention():
    assert mc.check("‖Az − y‖²", "2*A^H*(A*z - y)", wrt="z", **DECLARED)
    report = mc.check("‖Az − y‖²", "2*A^T*(A*z - y)", wrt="z", **DECLARED)
    assert (report.mistake, str(report.repair)) == ("conjugate", "2*A^H*(A*z - y)")
