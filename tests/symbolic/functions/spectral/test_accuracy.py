"""Spectral functions against mpmath and SciPy, above all where eigenvalues are equal or nearly."""

from functools import cache

import mpmath as mp
import numpy as np
import pytest
import scipy.linalg

import matcalc as mc
from tests.symbolic.references import assert_close, declarations, exported, run_exported

RNG = np.random.default_rng(0)
Q, P = (np.linalg.qr(RNG.normal(size=(n, n)))[0] for n in (4, 6))
G, E, I = RNG.normal(size=(4, 4)), RNG.normal(size=(4, 4)), np.eye(4)
GAPS = (0, 1e-15, 1e-11, 1e-7, 1e-5, 1e-3, 1e-2, 0.3)
# The worst errors are where a quotient gives way to its limit: eps^(4/5) and eps^(2/3).
FIRST_ORDER, SECOND_ORDER = 2e-12, 1e-9


def with_eigenvalues(*values):
    matrix = Q * values @ Q.T
    return (matrix + matrix.T) / 2


def run(formula, **values):
    return run_exported(formula, "numpy", values)


def along(function, point, direction):
    """The first and second derivative along a line, by differences in 80 digits."""
    with mp.workdps(80):
        step, point, direction = mp.mpf("1e-25"), mp.matrix(point), mp.matrix(direction)
        low, middle, high = (function(point + k * step * direction) for k in (-1, 0, 1))
        return float((high - low) / (2 * step)), float((high - 2 * middle + low) / step**2)


def weighted_trace(h):
    def function(S):
        values, vectors = mp.eigsy(S)
        product = mp.matrix(G) * vectors * mp.diag([h(x) for x in values]) * vectors.T
        return sum(product[i, i] for i in range(len(G)))

    return function


def of_eigenvalues(g):
    return lambda S: g(list(mp.eigsy(S, eigvals_only=True)))


def of_singular_values(g):
    return lambda X: g(list(mp.svd_r(X, compute_uv=False)))


def assert_derivatives(text, kind, function, points, direction):
    formula = mc.parse(text, S=kind)
    gradient, product = exported(mc.grad(formula, "S")), exported(mc.hvp(formula, "S", "E"))
    data = {"G": G} if "G" in formula.symbols else {}
    for point in points:
        first, second = along(function, point, direction)
        assert_close(np.sum(gradient(S=point, **data) * direction), first, FIRST_ORDER)
        curvature = product(S=point, E=direction, **data)
        assert_close(np.sum(curvature * direction), second, SECOND_ORDER)


NAMED = {
    "tr(G*sqrtm(S))": weighted_trace(mp.sqrt),
    "tr(G*logm(S))": weighted_trace(mp.log),
    "tr(G*expm(S))": weighted_trace(mp.exp),
    "tr(G*S^(-1/3))": weighted_trace(lambda x: 1 / mp.cbrt(x)),
    "tr(S*logm(S))": of_eigenvalues(lambda w: sum(x * mp.log(x) for x in w)),
}
BY_EIGENVALUES = {
    "tr(G*eigvecs(S)*diag(tanh(eigvals(S)))*eigvecs(S)')": weighted_trace(mp.tanh),
    "sum(log(eigvals(S)).^2)": of_eigenvalues(lambda w: sum(mp.log(x) ** 2 for x in w)),
    "logsumexp(eigvals(S))": of_eigenvalues(lambda w: mp.log(sum(map(mp.exp, w)))),
    "sum((eigvals(S)/tr(S)).^3)": of_eigenvalues(lambda w: sum((x / sum(w)) ** 3 for x in w)),
    "lambda_max(S)": of_eigenvalues(max),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "kind"),
    [(text, "spd(n)") for text in NAMED | BY_EIGENVALUES] + [(t, "matrix(n,n)") for t in NAMED],
)
def test_two_derivatives_as_eigenvalues_meet(text, kind):
    points = [with_eigenvalues(1, 1 + gap, 1 + 2.7 * gap, 3) for gap in GAPS]
    assert_derivatives(text, kind, (NAMED | BY_EIGENVALUES)[text], points, E + E.T)


@pytest.mark.slow
@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize(
    ("text", "g", "cluster"),
    [
        ("nuclear_norm(S)", sum, 1),
        ("sigma_max(S)", max, 1),
        ("sigma_min(S)", min, 5),
        ("logsumexp(svals(S))", lambda s: mp.log(sum(map(mp.exp, s))), 1),
        ("sum(cosh(svals(S)))", lambda s: sum(map(mp.cosh, s)), 0),
    ],
)
def test_two_derivatives_as_singular_values_meet(text, g, cluster, is_wide):
    spectra = [cluster + np.array([0, gap, 2.7 * gap, 3 - cluster]) for gap in GAPS[::2]]
    turn = np.transpose if is_wide else np.asarray
    points, direction = [turn(P[:, :4] * s @ Q) for s in spectra], turn(np.vstack([E, G[:2]]))
    assert_derivatives(text, "matrix(m,n)", of_singular_values(g), points, direction)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_closeness_is_judged_at_any_scale(scale):
    point = with_eigenvalues(1, 1 + 1e-9, 1.1, 3)
    gradient = mc.grad("tr(G*logm(S))", "S", S="spd(n)")
    assert_close(scale * run(gradient, S=scale * point, G=G), run(gradient, S=point, G=G), 1e-11)


def test_a_function_that_cancels_near_zero():
    hessian = mc.hvp("sum(log(1 + eigvals(S)).^2)", "S", "E", S="symmetric(n)")
    assert_close(run(hessian, S=np.diag([-1e-17, 0, 1e-17, 3e-17]), E=E + E.T), 2 * (E + E.T))


def test_close_eigenvalues_on_both_sides_of_a_kink():
    text = "sum(eigvecs(S)*diag(relu(eigvals(S)))*eigvecs(S)', 'all')"
    gradient = run(mc.grad(text, "S", S="symmetric(n)"), S=np.diag([-1e-9, 3e-9, 3e-9]))
    assert_close(gradient, np.array([[0, 0.75, 0.75], [0.75, 1, 1], [0.75, 1, 1]]))


def test_the_polar_factor_at_the_identity():
    gradient = mc.grad("sum(G .* (left_svecs(X)*right_svecs(X)'))", "X", X="matrix(n,n)")
    assert_close(run(gradient, X=I, G=G), (G - G.T) / 2)


@pytest.mark.parametrize("kind", ["symmetric(n)", "matrix(n,n)"])
def test_a_third_derivative_at_equal_eigenvalues(kind):
    third = mc.jacobian(mc.hessian("tr(G*expm(A + t*B))", "t", A=kind, B=kind), "t")
    B = E + E.T
    assert_close(run(third, A=0 * I, B=B, G=G, t=0.0), np.trace(G @ B @ B @ B))


@pytest.mark.parametrize(
    "text", ["tr(G*sqrtm(S))", "tr(G*S^(1/3))", "sum(softplus(eigvals(S)))", "tr(S*logm(S))"]
)
def test_a_printed_hessian_holds_at_equal_eigenvalues_too(text):
    hessian = mc.hessian(text, "S", S="spd(n)")
    again = mc.parse(str(mc.Formula(hessian.node, hessian.declared)), **declarations(hessian))
    assert_close(run(again, S=2 * I, G=G), run(hessian, S=2 * I, G=G))


JORDAN = np.eye(4, k=1) + 2 * I


@pytest.mark.parametrize("A", [0 * I, G, 30 * G, JORDAN, 50 * (G - G.T), -1e3 * G @ G.T - E])
def test_expm_against_scipys_frechet_derivative(A):
    assert_close(
        run(mc.grad("tr(G'*expm(A))", "A"), A=A, G=G), scipy.linalg.expm_frechet(A.T, G)[1]
    )
    assert_close(run(mc.parse("expm_frechet(A, E)"), A=A, E=E), scipy.linalg.expm_frechet(A, E)[1])


@cache
def general(name):
    return exported(mc.parse(f"{name}(A)"))


@pytest.mark.parametrize(
    "A",
    [
        (G @ G.T + I / 100) @ (E @ E.T + I),
        JORDAN,
        1e-20 * JORDAN,
        np.array([[1, 1e6], [0, 1]]),
        np.array([[np.cos(3.1), -np.sin(3.1)], [np.sin(3.1), np.cos(3.1)]]),
        np.diag([1e-14, 1, 1e6]),
    ],
)
@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning", "ignore:.*nearly singular")
def test_roots_and_logarithms_of_unsymmetric_matrices(A):
    np.testing.assert_allclose(general("sqrtm")(A), scipy.linalg.sqrtm(A), 1e-9, 1e-25)
    assert_close(general("logm")(A), scipy.linalg.logm(A))


@pytest.mark.parametrize("text", ["expm(M)", "eye(n)*tr(expm(M))/n", "eye(n) + lambda_max(M)"])
def test_a_symmetric_matrix_that_cancels_to_rounding(text):
    formula = mc.parse(f"{text} where M = B'*S*B - C", S="spd(n)", C="spd(n)")
    S = with_eigenvalues(1, 2, 3, 4)
    C = G.T @ S @ G
    assert_close(run(formula, B=G, S=S, C=(C + C.T) / 2), I)


def test_the_root_of_a_singular_gram_matrix():
    root = run(mc.parse("sqrtm(X'*X)"), X=G[:2])
    assert_close(root @ root, G[:2].T @ G[:2])


def test_the_pseudo_inverse_along_a_path_of_deficient_rank():
    values = {"B": P[:, :2], "C": G[:2], "D": E[:2]}
    high, low = (np.linalg.pinv(P[:, :2] @ (G[:2] + t * E[:2])) for t in (1e-6, -1e-6))
    slope = run(mc.jacobian("pinv(B*(C + t*D))", "t"), t=0.0, **values)
    assert_close(slope, (high - low) / 2e-6, 1e-7)


def test_the_logarithm_of_a_partition_function_does_not_overflow():
    gradient = mc.grad("log(tr(expm(S)))", "S", S="symmetric(n)")
    assert_close(run(gradient, S=2000 * I), I / 4)


def test_at_a_tie_within_rounding_vectors_give_the_right_derivative_or_nan():
    S, x = np.eye(3) + 1, np.array([1.0, 2.0, 4.0])  # Its eigenvalues are 1, 1 and 4.
    values = {"S": S, "x": x, "v": np.diag([1.0, 2.0, 0.0])}

    def derivative(derive, text):
        return run_exported(derive(text, "S", S="symmetric(n)"), "numpy", values)

    # The projections on the tied pair and on the last vector add up to a constant.
    plane, line = "norm(eigvecs(S)(:,1:2)'*x)^2", "(eigvec_max(S)'*x)^2"
    np.testing.assert_allclose(derivative(mc.grad, plane), -derivative(mc.grad, line), atol=1e-12)
    assert np.isfinite(derivative(mc.hvp, line)).all()
    assert np.isnan(derivative(mc.grad, "(eigvecs(S)(:,1)'*x)^2")).any()
