"""Programs that a reader could get subtly wrong, each against JAX's own derivatives."""

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
import pytest
from jax import lax
from jax.numpy import linalg as la

from matcalc import jax as ours
from tests.jax_code.comparing import assert_same, draw
from tests.jax_code.programs import reversed_gradient, surrogate

ROWS = np.array([2, 0, 2, 3])


def named(name, function):
    """A jitted function of the user's that has the name of one of JAX's."""

    def wrapper(*args):
        return function(*args)

    wrapper.__name__ = wrapper.__qualname__ = name
    return jax.jit(wrapper)


@jax.custom_jvp
def relu(x):
    return jnp.maximum(x, 0)


relu.defjvps(lambda dx, _, x: dx * jax.nn.sigmoid(x))


@jax.custom_jvp
def mixing(x):
    """Its value is entrywise, and its rule is not."""
    return jnp.sin(x)


mixing.defjvps(lambda dx, _, x: jnp.cumsum(dx) * jnp.cos(x))


@jax.custom_jvp
def inner(x):
    return x * 1.0


@jax.custom_jvp
def outer(x):
    """It has the body of `inner`, and its rule calls that."""
    return x * 1.0


inner.defjvp(lambda x, dx: (inner(*x), dx[0][::-1]))
outer.defjvp(lambda x, dx: (inner(*x), dx[0]))


def shifted(x, A):
    """Positive definite by either triangle, and not symmetric."""
    return A + jnp.diag(9 + x**2)


def from_triangle(lower):
    def f(x, A):
        factor = jsp.linalg.cho_factor(shifted(x, A), lower=lower)
        return x @ jsp.linalg.cho_solve(factor, A[0]) + jnp.log(jnp.diag(factor[0])).sum()

    return f


def gaps(x):
    return (x[:, None] - x) ** 2


# Each takes a vector x of 4 entries and a 4×4 matrix A.
READ = {
    "a function called inv": lambda x, A: named("inv", jnp.sin)(A * x),
    "a function called solve": lambda x, A: named("solve", jnp.matmul)(A, x),
    "a function called relu": lambda x, A: relu(A @ x),
    "a trace with an offset": lambda x, A: jnp.trace(A * x, 1) + jnp.diagonal(A * x, -1),
    "a stopped factor": lambda x, A: lax.stop_gradient(A @ x) * x,
    "a stopped sum in a softmax": lambda x, A: jnp.exp(x) / lax.stop_gradient(jnp.exp(x).sum()),
    "a shift that is not undone": lambda x, A: jnp.log(jnp.exp(x - x.max()).sum()) + x.min(),
    "a softmax across the other axis": lambda x, A: jnp.exp(A * x) / jnp.exp(A * x).sum(1),
    "an index that is broadcast": lambda x, A: (
        A * x * (jnp.indices((4, 4))[0] == jnp.arange(1)[None])
    ),
    "a negative zero": lambda x, A: jnp.arctan2(-0.0 * x, -x) * x,
    "a surrogate slope": lambda x, A: surrogate(3 * A @ x),
    "a lower triangle": from_triangle(True),
    "an upper triangle": from_triangle(False),
    "a definite solve": lambda x, A: jsp.linalg.solve(shifted(x, A), x, assume_a="pos"),
    "one by the lower triangle": lambda x, A: jsp.linalg.solve(
        shifted(x, A), A, lower=True, assume_a="pos"
    ),
    "whitened rows": lambda x, A: jsp.stats.multivariate_normal.logpdf(A, x, shifted(x, A)),
    "a masked root": lambda x, A: jnp.sqrt(jnp.triu(gaps(x), 1)),
    "a masked logarithm": lambda x, A: jnp.tril(jnp.log(gaps(x) + jnp.eye(4)), -1),
    "an unselected infinity": lambda x, A: jax.nn.softmax(jnp.where(A > -1, A * x, -jnp.inf)),
    "repeated indices": lambda x, A: (A @ x)[ROWS] ** 3,
    "an index out of range": lambda x, A: x.at[ROWS + 1].get(mode="fill", fill_value=2.0) ** 2,
    "an index that moves": lambda x, A: x[jnp.argmax(x)] * x.at[jnp.argmin(x)].set(x @ x),
    "a scattered sum": lambda x, A: jax.ops.segment_sum(x**2, ROWS, 4),
    "padding by a variable": lambda x, A: lax.pad(x, x[0] ** 2, [(1, -1, 1)]),
    "a fixed filter": lambda x, A: jnp.convolve(x**2, A[0, :3]),
    "a Kronecker product": lambda x, A: jnp.kron(A * x, A[:2, :3] + x[0]),
    "a matrix exponential": lambda x, A: jsp.linalg.expm(A * x),
}
LEFT = {
    "a rule that mixes entries": lambda x, A: mixing(x),
    "a reversed gradient": lambda x, A: reversed_gradient(A @ x) * x,
    "a triangle that changes": lambda x, A: jsp.linalg.cholesky(shifted(x, A * x)),
    "eigenvalues of one triangle": lambda x, A: la.eigh(A * x, symmetrize_input=False)[0],
    "vectors from the upper triangle": lambda x, A: la.eigh(A * x, UPLO="U")[1],
    "some of the eigenvalues": lambda x, A: lax.linalg.eigh(A * x, subset_by_index=(0, 4))[1],
    "a filter that moves": lambda x, A: jnp.convolve(x, x[:3]),
    "a scattered product": lambda x, A: x.at[1].multiply(x[0]),
    "a detour through float32": lambda x, A: jnp.round(x.astype(jnp.float32), 1) * x,
    "a loop": lambda x, A: lax.fori_loop(0, 3, lambda _, v: jnp.tanh(A @ v), x),
}
SLOW = ("a matrix exponential", "an upper triangle", "one by the lower triangle", "whitened rows")


def scalar(program):
    return lambda x, A: jnp.sum(jnp.sin(program(x, A) + 1))


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.slow] * (x in SLOW)) for x in READ | LEFT]
)
def test_value_and_gradient(name):
    f, args = scalar((READ | LEFT)[name]), draw(4, (4, 4))
    assert ours.reading(f)(*args).reason is None
    assert_same(*(jax.jit(library.value_and_grad(f))(*args) for library in (ours, jax)))


@pytest.mark.slow
@pytest.mark.parametrize("name", READ)
def test_hessian(name, monkeypatch):
    f, args = scalar(READ[name]), draw(4, (4, 4))
    truth = jax.jit(jax.hessian(f))(*args)
    monkeypatch.setattr(jax, "hessian", lambda *_: lambda *_: pytest.fail("left to JAX"))
    assert_same(jax.jit(ours.hessian(f))(*args), truth)


@pytest.mark.parametrize("shapes", [[(40, 3), (33, 3)], [(33, 34), (35, 34)]])
def test_sums_over_pairs_of_points(shapes):
    """These axes are long enough for the sums to be laid out anew."""

    def f(X, Z):
        own, other = (((X[:, None] - Y) ** 2).sum(-1) for Y in (X, Z))
        return jnp.sum(jnp.tril(jnp.sin(own))) - jnp.cos(other).sum()

    assert_same(*(jax.jit(library.grad(f, (0, 1)))(*draw(*shapes)) for library in (ours, jax)))


def test_kinks_and_ties_have_the_slopes_that_jax_gives():
    def f(x):
        kinked = (jnp.abs, jax.nn.relu, jax.nn.leaky_relu, jnp.max, lambda x: jnp.clip(x, 0, 1))
        powers = jnp.abs(x) ** (2 + jnp.arange(4.0)) + jnp.maximum(x, 0) ** 2
        return sum(3**k * jnp.sum(g(x)) for k, g in enumerate(kinked)) + powers.sum()

    x = jnp.array([0.0, 1.0, 1.0, 0.0])
    for name in ("grad", "hessian"):
        assert_same(*(jax.jit(getattr(library, name)(f))(x) for library in (ours, jax)))


def test_a_tie_among_singular_values_is_shared_as_in_jax():
    assert_same(ours.grad(lambda M: la.norm(M, 2))(jnp.eye(3)), jnp.eye(3) / 3)


def test_two_custom_rules_with_one_body():
    def f(x):
        return jnp.arange(3.0) @ outer(x) ** 3

    assert_same(*(jax.jit(library.hessian(f))(*draw(3)) for library in (ours, jax)))


def matrix_logarithm(S):
    values, vectors = la.eigh(S)
    return (vectors * jnp.log(values)) @ vectors.T


@pytest.mark.parametrize(
    ("f", "curvature"),
    [
        (lambda x: la.norm(x) ** 2, 2 * np.eye(3)),
        (lambda x: 0.3 * la.norm(x) * la.norm(x), 0.6 * np.eye(3)),
        (lambda x: jnp.exp(-((la.norm(x) / 4) ** 2)), -np.eye(3) / 8),
        (lambda x: jnp.std(x) ** 2, 2 * (np.eye(3) - 1 / 3) / 3),
    ],
)
def test_a_squared_root_at_zero(f, curvature):
    zero, (x,) = jnp.zeros(3), draw(3)
    assert np.isnan(jax.jit(jax.grad(f))(zero)).all()
    assert_same(ours.hessian(f)(zero), curvature)
    assert_same(ours.grad(f)(zero), zero)
    assert_same(ours.grad(f)(x), jax.jit(jax.grad(f))(x))


def test_a_matrix_function_at_equal_eigenvalues():
    (G,), S = draw((3, 3)), 2 * jnp.eye(3)

    def f(S):
        return jnp.sum(G * matrix_logarithm(S))

    assert np.isnan(jax.jit(jax.grad(f))(S)).any()
    assert_same(ours.grad(f)(S), (G + G.T) / 4)


@pytest.mark.parametrize("lower", [True, False])
def test_a_hessian_through_either_cholesky_factor_forms_no_cube(lower):
    def f(noise, K, y):
        factor = jsp.linalg.cho_factor(K + jnp.diag(noise), lower=lower)
        return y @ jsp.linalg.cho_solve(factor, y) + 2 * jnp.log(jnp.diag(factor[0])).sum()

    x, A, y = draw(12, (12, 12), 12)
    arguments = (1 + x**2, A @ A.T, y)
    assert_same(ours.hessian(f)(*arguments), jax.jit(jax.hessian(f))(*arguments))
    assert "[12,12,12]" not in str(jax.make_jaxpr(ours.hessian(f))(*arguments))
