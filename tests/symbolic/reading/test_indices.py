"""Sums over indices, against the loops that they stand for."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.linalg import inv, norm
from scipy.stats import multivariate_normal

import matcalc as mc
from matcalc.errors import FormulaError, InputError
from tests.symbolic.meanings import assert_compiles, assert_means

RNG = np.random.default_rng(0)
N, D, K = 5, 3, 2
ROWS, COLUMNS = range(N), range(D)
PAIRS = list(itertools.product(ROWS, ROWS))
VALUES = {
    "X": RNG.normal(size=(N, D)),
    "Y": RNG.uniform(size=(N, K)),
    "W": RNG.normal(size=(K, D)),
    "A": RNG.normal(size=(N, N)),
    "S": np.cov(RNG.normal(size=(D, 9))),
    "T": RNG.normal(size=(K, N, D)),
    "x": RNG.uniform(0.5, 1.5, N),
    "y": RNG.normal(size=N),
    "w": RNG.normal(size=D),
    "mu": RNG.normal(size=D),
    "b": np.asarray(0.3),
}


def squares(X, y, w):
    return sum((y[i] - X[i] @ w) ** 2 for i in ROWS)


def cross_entropy(W, X, Y):
    scores = [np.exp(W @ X[i]) for i in ROWS]
    return -sum(Y[i, k] * np.log(scores[i][k] / scores[i].sum()) for i in ROWS for k in range(K))


CASES = [
    (r"\sum_{i=1}^n (y_i - x_i^\top w)^2", squares, "w"),
    ("Σᵢ (yᵢ − wᵀxᵢ)²", squares, "X"),
    (r"\sum_i \left(y^{(i)} - \sum_j w_j x^{(i)}_j\right)^2", squares, "w"),
    ("sum((y[i] - X[i] @ w)**2 for i in range(n))", squares, "w"),
    ("sum((t - x @ w)**2 for x, t in zip(X, y))", squares, "w"),
    (
        r"\sum_i \max(0, 1 - y_i (w^T x_i + b))",
        lambda X, y, w, b: sum(max(0, 1 - y[i] * (X[i] @ w + b)) for i in ROWS),
        "b",
    ),
    (
        r"-\sum_i \sum_k y_{ik} \log \frac{\exp(w_k^T x_i)}{\sum_j \exp(w_j^T x_i)}",
        cross_entropy,
        "W",
    ),
    (
        r"\sum_i (x_i - \mu)^T S^{-1} (x_i - \mu)",
        lambda X, mu, S: sum((X[i] - mu) @ inv(S) @ (X[i] - mu) for i in ROWS),
        "S",
    ),
    ("sum_ij A_ij x_i x_j", lambda A, x: sum(A[i, j] * x[i] * x[j] for i, j in PAIRS), "x"),
    ("sum_i A_ii^2", lambda A: sum(A[i, i] ** 2 for i in ROWS), "A"),
    (
        r"\sum_{i<j} A_{ij} (x_i - x_j)^2",
        lambda A, x: sum(A[i, j] * (x[i] - x[j]) ** 2 for i, j in PAIRS if i < j),
        "x",
    ),
    (
        r"\sum_{i \ne j} \frac{1}{\|x_i - x_j\|}",
        lambda X: sum(1 / norm(X[i] - X[j]) for i, j in PAIRS if i != j),
        "X",
    ),
    (
        r"\sum_i y_i \log \sum_{j \ge i} \exp(x_j^T w)",
        lambda X, y, w: sum(y[i] * np.log(sum(np.exp(X[i:] @ w))) for i in ROWS),
        "w",
    ),
    (
        r"\sum_{i=1}^{n-1} 100 (x_{i+1} - x_i^2)^2 + (1 - x_i)^2",
        lambda x: sum(100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2 for i in range(N - 1)),
        "x",
    ),
    (
        r"\sum_{i=2}^{n-1} (x_{i-1} - 2x_i + x_{i+1})^2",
        lambda x: sum((x[i - 1] - 2 * x[i] + x[i + 1]) ** 2 for i in range(1, N - 1)),
        "x",
    ),
    ("sum_i i x_i^2", lambda x: sum((i + 1) * x[i] ** 2 for i in ROWS), "x"),
    ("sum(i * x[i]**2 for i in range(n))", lambda x: sum(i * x[i] ** 2 for i in ROWS), "x"),
    (r"\prod_i (1 + x_i)", lambda x: math.prod(1 + x[i] for i in ROWS), "x"),
    (r"\max_i x_i y_i", lambda x, y: max(x[i] * y[i] for i in ROWS), "x"),
    (r"\sum_i y_i x_i x_i^T", lambda X, y: sum(y[i] * np.outer(X[i], X[i]) for i in ROWS), "y"),
    (r"\sum_k \|T_k w\|^2", lambda T, w: sum(norm(T[k] @ w) ** 2 for k in range(K)), "w"),
    (
        r"\sum_i y_i \log p_i where p_i = \frac{e^{x_i}}{\sum_j e^{x_j}}",
        lambda x, y: sum(y[i] * np.log(np.exp(x[i]) / np.exp(x).sum()) for i in ROWS),
        "x",
    ),
    (
        r"\sum_{i=1}^m (\sum_{j=0}^M w_j x_i^j - y_i)^2",
        lambda w, x, y: sum((sum(w[j] * x[i] ** j for j in COLUMNS) - y[i]) ** 2 for i in ROWS),
        "w",
    ),
    (
        r"\sum_{t=1}^T (y_t - b y_{t-1})^2",
        lambda y, b: sum((y[t] - b * y[t - 1]) ** 2 for t in range(1, N)),
        "y",
    ),
    (
        r"\sum_{t=0}^{T-1} x_t^T x_t + x_T^T S x_T",
        lambda X, S: sum(X[t] @ X[t] for t in range(N - 1)) + X[-1] @ S @ X[-1],
        "X",
    ),
    (r"x_1^3 + \sum_{i=2}^n x_i^2", lambda x: x[0] ** 3 + sum(x[1:] ** 2), "x"),
    (r"\sum_{h=1}^{H} (y_h - x_h)^2", lambda x, y: sum((y - x) ** 2), "x"),
    (r"\sum_i (y_i - X_i w)^2", squares, "w"),
    (r"\sum_i I(y_i > 0) [x_i - 1]_+", lambda x, y: sum(np.maximum(x - 1, 0)[y > 0]), "x"),
    (
        r"\sum_i \log \sum_{j \ge i} e^{x_j}",
        lambda x: sum(np.log(sum(np.exp(x[i:]))) for i in ROWS),
        "x",
    ),
    ("norm(x(2:end) - x(1:end-1))^2", lambda x: norm(np.diff(x)) ** 2, "x"),
    ("X(1,:)*w * X(2,3)", lambda X, w: X[0] @ w * X[1, 2], "X"),
    ("np.sum(x[::-1] * x) + x[-1] * x[0]", lambda x: x[::-1] @ x + x[-1] * x[0], "x"),
]
each_case = pytest.mark.parametrize(("text", "loops", "wrt"), CASES, ids=[c[0] for c in CASES])


@each_case
def test_a_text_means_its_loops(text, loops, wrt):
    assert_means(text, loops, wrt, VALUES)


@each_case
@pytest.mark.slow
def test_kernels_and_exports(text, loops, wrt):
    assert_compiles(text, loops, wrt, VALUES)


def test_the_answer_is_in_matrix_notation_and_the_reading_names_the_rows():
    gradient = mc.grad("Σᵢ (yᵢ − xᵢᵀw)²", "w")
    assert str(gradient) == "2*X'*(X*w - y)"
    assert gradient.reading().endswith("X has rows x_i")


def test_what_has_no_matrix_form_is_typeset_with_sums():
    gradient = mc.grad("sum_ijk T_ijk a_i b_j c_k", "a")
    assert gradient.latex() == r"\Bigl[\sum_{j,k} T_{ijk}\, b_{j}\, c_{k}\Bigr]_{i}"


def test_a_numbered_name_is_an_entry_only_where_the_array_is_known():
    assert set(mc.grad("x_1^2 + x_1*x_2", "x").symbols) == {"x"}
    assert set(mc.parse("norm(x - x_0)").symbols) == {"x", "x0"}
    assert set(mc.parse("W_1*x + W*y").symbols) == {"W1", "W", "x", "y"}
    assert str(mc.parse("X_{12} + tr(X)", X="matrix(n,n)")) == "X(1,2) + tr(X)"
    assert str(mc.parse("w_0 + w_1", w="vector(2)")) == "w(1) + w(2)"


def test_a_small_array_is_listed_by_its_entries():
    jacobian = mc.jacobian("[x_1*cos(x_2); x_1*sin(x_2)]", "x", x="vector(2)")
    assert str(jacobian) == "[cos(x(2)), -x(1)*sin(x(2)); sin(x(2)), x(1)*cos(x(2))]"


def test_a_mixture_of_gaussians():
    def log_likelihood(X, pi, mu, Sigma):
        densities = [multivariate_normal(mu[k], Sigma[k]).pdf(X) for k in range(K)]
        return np.log(pi @ densities).sum()

    values = {"X": VALUES["X"], "pi": np.array([0.3, 0.7]), "mu": VALUES["W"]}
    values["Sigma"] = np.stack([VALUES["S"], np.eye(D) + 0.5])
    text = r"\sum_n \log \sum_k \pi_k \mathcal{N}(x_n | \mu_k, \Sigma_k)"
    assert_means(text, log_likelihood, "mu", values)


def test_a_sum_over_later_rows_is_a_running_sum():
    gradient = mc.grad(r"\sum_i y_i \log \sum_{j \ge i} e^{x_j}", "x")
    assert "cumsum" in gradient.code() and "triu" not in gradient.code()


def test_a_sum_over_rows_is_a_matrix_product():
    def operations(function):
        shapes = {"X": (2000, 50), "y": (2000,), "w": (50,)}
        arrays = {name: jax.ShapeDtypeStruct(shape, jnp.float32) for name, shape in shapes.items()}
        return jax.jit(function).lower(**arrays).compile().cost_analysis()["flops"]

    gradient = mc.grad("sum_i log(1 + exp(-y_i w'x_i))", "w")
    ours = operations(lambda X, y, w: gradient(X=X, y=y, w=w))
    theirs = operations(lambda X, y, w: jax.grad(lambda w: jnp.logaddexp(0, -y * (X @ w)).sum())(w))
    assert ours <= 1.1 * theirs


@pytest.mark.parametrize(
    ("text", "declared", "words"),
    [
        ("sum_i A_ij x_i", {}, "No sum binds the index j"),
        ("sum_{i=1}^n x_{i+1}", {"x": "vector(n)"}, "out of range"),
        ("sum_{i=1}^n x_i x_{i-1}", {"x": "vector(n)"}, "out of range"),
        ("sum_i x_i y_i", {"x": "vector(n)", "y": "vector(m)"}, "used with two sizes"),
        (r"\sum_i z_{i, y_i}", {}, "one-hot"),
        ("x(4)", {"x": "vector(3)"}, "out of range"),
        ("sum_i x_i^2 + x_n", {}, "looks like an entry"),
        ("sum(x[[0,2]])", {}, "list of positions"),
        (r"\sum_{ij} A^{-1}_{ij}", {}, "two readings"),
        (r"\sum_i \rho(y_i - x_i^T w)", {}, "function or a product"),
        (r"\sum_i y_i \theta_i - b(\theta_i)", {}, "function or a product"),
    ],
)
def test_a_bad_index_gets_a_caret(text, declared, words):
    with pytest.raises(FormulaError, match=rf"(?s){words}.*\n +\^$"):
        mc.parse(text, **declared)


def test_a_position_beyond_the_array_that_is_passed_is_refused():
    with pytest.raises(InputError, match="out of range"):
        mc.parse("x(4)", x="vector(n)")(x=np.ones(3))
