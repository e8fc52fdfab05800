"""Kernels do no more work than autodiff, by XLA's own count; and long formulas stay affordable."""

import cProfile
import gc
import pickle
import pstats
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import matcalc as mc
from matcalc.errors import FormulaError, InputError
from matcalc.symbolic.calculus import autodiff
from tests.symbolic.references import assert_close, exported

# The text, the same function in JAX, and the shapes with the variable first.
PROBLEMS = [
    (
        "norm(X - X*W*W')^2",
        lambda W, X: jnp.sum((X - X @ W @ W.T) ** 2),
        {"W": (800, 4), "X": (90, 800)},
    ),
    (
        "norm(X - X*W*W')^2",
        lambda W, X: jnp.sum((X - X @ W @ W.T) ** 2),
        {"W": (9, 600), "X": (500, 9)},
    ),
    (
        "norm(kron(A, B) - C)^2",
        lambda A, B, C: jnp.sum((jnp.kron(A, B) - C) ** 2),
        {"A": (25, 25), "B": (16, 16), "C": (400, 400)},
    ),
    (
        "norm(A*(A*(A*x)))^2",
        lambda A, x: jnp.sum((A @ (A @ (A @ x))) ** 2),
        {"A": (500, 500), "x": (500,)},
    ),
    ("a'*X^3*a", lambda X, a: a @ X @ X @ X @ a, {"X": (500, 500), "a": (500,)}),
    ("x'*A*x/(x'*x)", lambda x, A: x @ A @ x / (x @ x), {"x": (700,), "A": (700, 700)}),
    (
        "sum(tanh(softmax(X*W*X', axis=1)*X))",
        lambda X, W: jnp.sum(jnp.tanh(jax.nn.softmax(X @ W @ X.T) @ X)),
        {"X": (60, 200), "W": (200, 200)},
    ),
]


def operations(function, shapes):
    arguments = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes]
    return jax.jit(function).lower(*arguments).compile().cost_analysis()["flops"]


def by_position(kernel, names):
    return lambda *arrays: kernel(**dict(zip(names, arrays, strict=True)))


@pytest.mark.parametrize(("text", "function", "shapes"), PROBLEMS, ids=[p[0] for p in PROBLEMS])
@pytest.mark.slow
def test_gradients_and_hessian_products_cost_no_more_than_autodiff(text, function, shapes):
    wrt, sizes = next(iter(shapes)), [*shapes.values()]
    formula = mc.parse(text, **{x: f"matrix{s}" for x, s in shapes.items() if "kron" in text})

    def product(x, *rest):
        return jax.jvp(lambda z: jax.grad(function)(z, *rest[:-1]), [x], [rest[-1]])[1]

    for ours, theirs, names, arguments in (
        (mc.grad(formula, wrt), jax.grad(function), [*shapes], sizes),
        (mc.hvp(formula, wrt), product, [*shapes, "v"], [*sizes, sizes[0]]),
    ):
        assert operations(by_position(ours, names), arguments) <= 1.25 * operations(
            theirs, arguments
        )


HESSIANS = [
    (
        "logdet(A'*diag(s)*A)",
        lambda s, A: jnp.linalg.slogdet(A.T @ (s[:, None] * A))[1],
        {"s": (120,), "A": (120, 30)},
    ),
    (
        "norm(M - U*V')^2",
        lambda U, M, V: jnp.sum((M - U @ V.T) ** 2),
        {"U": (40, 3), "M": (40, 60), "V": (60, 3)},
    ),
    ("x'*A*x/(x'*x)", lambda x, A: x @ A @ x / (x @ x), {"x": (200,), "A": (200, 200)}),
]


@pytest.mark.parametrize(("text", "function", "shapes"), HESSIANS, ids=[p[0] for p in HESSIANS])
def test_structure_saves_most_of_a_hessians_work(text, function, shapes):
    ours = by_position(mc.hessian(text, next(iter(shapes))), shapes)
    assert 10 * operations(ours, shapes.values()) < operations(
        jax.hessian(function), shapes.values()
    )
    rng = np.random.default_rng(0)
    values = [rng.uniform(0.5, 1.5, shape) for shape in shapes.values()]
    with jax.enable_x64(True):
        assert_close(ours(*values), np.array(jax.jit(jax.hessian(function))(*values)), 1e-9)


def test_a_hessian_product_of_det_needs_no_array_beyond_matrices():
    product = jax.jit(by_position(mc.hvp("det(A)", "A"), "Av"))
    compiled = product.lower(*[jax.ShapeDtypeStruct((200, 200), jnp.float32)] * 2).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 30 * 4 * 200**2


def test_a_congruence_is_known_to_be_symmetric():
    assert mc.hessian("logdet(A'*diag(s)*A)", "s").code().count("solve(") == 1


def test_low_rank_terms_are_summed_in_one_product():
    A, B = np.random.default_rng(0).normal(size=(2, 100, 2))
    gradient = mc.grad("tr(A'*S*B)", "S", S="symmetric(100)", A="matrix(100,2)", B="matrix(100,2)")
    assert gradient.code().count("@") == 1
    assert_close(gradient(A=A, B=B), (A @ B.T + B @ A.T) / 2)


def test_a_kronecker_product_is_not_formed_to_multiply_a_vector():
    formula = by_position(mc.parse("kron(A, B)*vec(X)"), "ABX")
    assert operations(formula, [(40, 40)] * 3) < 10 * 40**3


def test_named_squarings_stay_shared():
    text = "tr(A30) where " + ", ".join(f"A{k + 1} = A{k}*A{k}" for k in range(30))
    gradient = mc.grad(text, "A0")
    assert mc.parse(text).code().count("@") <= 30
    assert gradient.code().count("@") <= 90 and len(str(gradient)) < 3000
    for form in (gradient, mc.parse(str(gradient))):
        assert_close(exported(form)(A0=np.eye(2)), 2.0**30 * np.eye(2))


@pytest.mark.parametrize("term", ["norm(A{0}*x - b{0})^2", "np.sum(np.tanh(A{0} @ x))"])
@pytest.mark.slow
def test_the_calls_made_grow_in_proportion_to_the_text(term):
    def calls(terms):
        with cProfile.Profile() as profile:
            mc.grad(" + ".join(map(term.format, range(terms))), "x").code()
        return pstats.Stats(profile).total_calls

    calls(2)
    assert calls(120) < 6 * calls(30)


def test_work_beyond_the_budget_is_refused(monkeypatch):
    with pytest.raises(FormulaError, match="up to 300"):
        mc.explain(" + ".join(f"a{k}'*x" for k in range(200)), "x")
    monkeypatch.setattr(autodiff, "MAX_OPERATIONS", 100)
    with pytest.raises(FormulaError, match="more than 100 operations"):
        mc.grad("sin(" * 60 + "t" + ")" * 60, "t")(t=1.0)


def test_an_array_that_no_memory_holds_is_refused():
    with pytest.raises(InputError, match="needs an array"):
        mc.parse("t*eye(n)")(t=1.0, n=10**12)


def test_a_long_formula_and_its_derivative_can_be_pickled():
    formula = mc.parse(" + ".join(f"t^{k}" for k in range(1200)))
    assert pickle.loads(pickle.dumps(formula)) == formula
    guarded = pickle.loads(pickle.dumps(mc.grad("sum(log(1 - p + eps))", "p")))
    assert guarded(p=[1.0], eps=1e-20) == -1e20


def test_a_dropped_formula_frees_its_kernel():
    def compiled_program(k):
        gradient = mc.grad(f"{k}*x'*x", "x")
        gradient(x=np.ones(2))
        (call,) = gradient._kernel._calls.values()
        return weakref.ref(call.program)

    programs = [compiled_program(k) for k in range(3, 15)]
    gc.collect()
    assert [program() for program in programs[:4]] == [None] * 4
