"""`matcalc.jax` takes and returns what JAX does."""

import inspect
import logging
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from matcalc import jax as ours
from tests.jax_code.comparing import assert_same, draw
from tests.jax_code.programs import surrogate

NAMES = ("grad", "value_and_grad", "jacobian", "hessian")


class Layer(NamedTuple):
    weights: Any
    bias: Any


def loss(w, X, y):
    return jnp.mean(jnp.logaddexp(0, X @ w) - y * (X @ w))


def assert_alike(use, *args, tolerance=1e-9):
    """`use(library)` gives the same function with either library."""
    assert_same(*(jax.jit(use(library))(*args) for library in (ours, jax)), tolerance)


def flops(function, *args):
    return jax.jit(function).lower(*args).compile().cost_analysis()["flops"]


@pytest.mark.parametrize("name", NAMES)
def test_signatures(name):
    found, wanted = (inspect.signature(getattr(x, name)).parameters.values() for x in (ours, jax))
    found, wanted = (
        [(p.name, p.default) for p in own if p.kind < p.KEYWORD_ONLY] for own in (found, wanted)
    )
    assert found == wanted


@pytest.mark.parametrize("name", NAMES)
def test_pytrees_argnums_keywords_and_auxiliary_data(name):
    def f(layer, X, others, *, power):
        z = X @ layer.weights + layer.bias
        aux = {"z": z, "best": jnp.argmax(z), "signs": z > 0, "unused": None}
        return others["scale"] * jnp.sum(jnp.tanh(z) ** power), aux

    def use(library):
        return lambda *args: getattr(library, name)(f, (0, -1), has_aux=True)(*args, power=3)

    w, b, X, scale, idle = draw(2, (), (3, 2), (), 2)
    assert_alike(use, Layer(w, b), X, {"scale": scale, "idle": idle})


def test_auxiliary_data_that_are_not_computed_come_back_as_they_are():
    aux = {"steps": 3, "host": np.ones(2), "name": "loss"}
    _, found = ours.grad(lambda x: (x**2, aux), has_aux=True)(1.0)
    assert all(found[key] is aux[key] for key in aux)


def test_the_jacobian_of_a_pytree():
    def f(x, A):
        return {"image": jnp.sin(A @ x), "rest": (A.T * x[0], jnp.ones(1))}

    assert_alike(lambda library: library.jacobian(f, (0, 1)), *draw(2, (3, 2)))


def sorted_aside(x):
    in_order = jnp.sort(x)
    return x @ lax.stop_gradient(in_order), in_order


COMPOSITIONS = {
    "vmap outside": lambda m: lambda w, X, y: jax.vmap(m.grad(loss), (None, 0, 0))(w, X, y),
    "grad of grad": lambda m: m.grad(lambda *args: jnp.sum(m.grad(loss)(*args) ** 2), (0, 1)),
    "jacfwd outside": lambda m: jax.jacfwd(m.grad(loss), 1),
    "jacobian of hessian": lambda m: m.jacobian(m.hessian(loss)),
    "JAX inside": lambda m: m.jacobian(jax.jit(jax.grad(loss))),
    "in a scan": lambda m: (
        lambda w, X, y: lax.scan(lambda w, _: (w - m.grad(loss)(w, X, y), w), w, length=2)
    ),
    "a traced closure": lambda m: jax.grad(
        lambda w, X, y: m.grad(lambda v: jnp.sort(X @ v) @ surrogate(X @ w))(y[:2]).sum(), (0, 1)
    ),
    "a closure that an index picks from": lambda m: jax.jacobian(
        lambda w, X, y: m.value_and_grad(lambda v: v @ v * y[jnp.argmax(X @ v)])(w), 2
    ),
    "a closure beside a stopped factor": lambda m: jax.jacobian(
        lambda w, X, y: m.grad(lambda v: v @ jnp.sort(lax.stop_gradient(v) * y[:2]))(w), 2
    ),
    "auxiliary data": lambda m: jax.jacobian(
        lambda w, X, y: m.grad(sorted_aside, has_aux=True)(w)[1]
    ),
    "a stopped closure": lambda m: jax.grad(
        lambda w, X, y: m.grad(lambda v: loss(v * lax.stop_gradient(w), X, y))(w).sum()
    ),
}


@pytest.mark.parametrize("name", COMPOSITIONS)
def test_composition(name):
    assert_alike(COMPOSITIONS[name], *draw(2, (3, 2), 3))


@pytest.mark.parametrize("x64", [False, True])
def test_float32_stays_float32(x64):
    with jax.enable_x64(x64):
        args = draw(2, (3, 2), 3, dtype="float32")
        assert_alike(lambda library: library.value_and_grad(loss), *args, tolerance=1e-6)


@pytest.mark.parametrize(
    ("f", "x", "options", "reason"),
    [
        (lambda x: x**3 if x > 0 else -x, 2.0, {}, "cannot be traced"),
        (lambda z: abs(z) ** 3, 1 + 2j, {}, "no array of floats"),
        (lambda z: z**3, 1 + 2j, {"holomorphic": True}, "no array of floats"),
        (lambda x: x[0] * x[1], (2.0, 3), {"allow_int": True}, "no array of floats"),
        (jnp.sum, np.ones(0), {}, "empty"),
        (jnp.sum, np.ones(2, "float16"), {}, "not all float32"),
    ],
)
def test_what_cannot_be_read_is_left_to_jax(f, x, options, reason):
    assert reason in ours.reading(f)(x).reason
    assert_same(ours.grad(f, **options)(x), jax.grad(f, **options)(x))


@pytest.mark.parametrize(
    ("f", "x", "options"),
    [
        (jnp.sin, np.ones(2), {}),
        (jnp.sin, 1, {}),
        (jnp.sin, 1.0, {"argnums": 1}),
        (jnp.sin, 1.0, {"has_aux": True}),
        (lambda x: x @ jnp.ones(3), np.ones(2), {}),
    ],
)
def test_errors_are_those_of_jax(f, x, options):
    with pytest.raises((TypeError, ValueError)) as theirs:
        jax.grad(f, **options)(x)
    with pytest.raises(theirs.type):
        ours.grad(f, **options)(x)


def test_a_python_float_has_a_weakly_typed_gradient():
    narrow = jnp.ones(2, "float32")
    assert [(x * narrow).dtype for x in ours.value_and_grad(jnp.sin)(1.0)] == ["float32"] * 2


def test_strict_promotion():
    def f(W, b):
        return jnp.sum(jnp.where(W > 0, W + b[None], 0.0) ** 3)

    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        assert_alike(lambda library: library.hessian(f), *draw((2, 3), 3))


def test_a_side_effect_happens_once():
    seen = []

    def f(x):
        jax.debug.callback(seen.append, x)
        return x**2

    assert ours.grad(f)(3.0) == 6 and len(seen) == 1


def test_a_function_that_is_left_to_jax_still_runs_once():
    batches = iter([3.0])
    hessian = ours.hessian(lambda x: (next(batches) * jnp.sort(x)[0] ** 2, x), has_aux=True)
    found, aux = jax.jit(hessian)(jnp.array([2.0, 1.0]))
    assert found.tolist() == [[0, 0], [0, 6]] and aux.tolist() == [2, 1]


def test_a_changed_closure_is_seen_and_not_compiled_again(caplog):
    state = {"penalty": 0.3, "centre": np.zeros(2)}
    gradient = ours.grad(lambda x: state["penalty"] * jnp.sum((x - state["centre"]) ** 2))
    x = jnp.ones(2)
    gradient(x)
    state |= {"penalty": 0.7, "centre": np.array([1.0, 3.0])}
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        found = gradient(x)
    np.testing.assert_allclose(found, [0, -2.8])
    assert "Compiling" not in caplog.text


@pytest.mark.slow
def test_a_long_program_is_left_to_jax():
    def network(W, x):
        for _ in range(140):
            x = x + jnp.tanh(W @ x)
        return x.sum()

    args = draw((2, 2), 2)
    assert "more than 400 operations" in ours.reading(network)(*args).reason
    assert_same(ours.grad(network)(*args), jax.grad(network)(*args))


def test_the_reading_names_what_is_left():
    def f(w, X):
        return jnp.sort(X @ w)[0] + w @ w

    found = ours.reading(f)(*draw(2, (3, 2)))
    assert repr(found).splitlines() == [
        "sort(X*w)(1) + w'*w",
        "Left to JAX: sort.",
        "Because of sort, jacobian and hessian leave all to JAX.",
    ]


@pytest.mark.parametrize(
    ("name", "f", "shapes"),
    [
        ("grad", lambda x, A, B: jnp.sum((A @ B @ x) ** 2), [60, (60, 60), (60, 60)]),
        ("grad", lambda w, A: jnp.sin(A.T @ jnp.diag(w) @ A).sum(), [200, (200, 3)]),
        ("hessian", lambda U, V: jnp.sum((U @ V.T - 1) ** 2), [(30, 3), (40, 3)]),
        (
            "hessian",
            lambda x, A: jnp.sum(x[jnp.arange(99) % 7]) + x @ A @ x / (x @ x),
            [300, (300, 300)],
        ),
    ],
)
def test_the_algebra_saves_work(name, f, shapes):
    args = draw(*shapes)
    assert 5 * flops(getattr(ours, name)(f), *args) < flops(getattr(jax, name)(f), *args)
