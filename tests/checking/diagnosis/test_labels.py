"""The words of a diagnosis."""

import math

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import matcalc as mc
from tests.checking.examples import PARAMS, A, x


def backward(params, x):
    h = np.tanh(params["W"] @ x + params["b"])
    delta = params["out"][0] * (1 - h**2)
    return {"W": np.outer(delta, x), "b": delta, "out": [h]}


@pytest.mark.parametrize("xp", [np, jnp])
def test_a_pytree_report_names_the_leaf(xp):
    def network(params, x):
        return params["out"][0] @ xp.tanh(params["W"] @ x + params["b"])

    def broken(**change):
        return lambda p, x: {k: change.get(k, lambda g: g)(g) for k, g in backward(p, x).items()}

    assert mc.check(network, backward, PARAMS, x)
    report = mc.check(network, broken(b=lambda g: 2 * g), PARAMS, x)
    assert (report.leaf, report.mask.tolist()) == ("params['b']", [True] * 3)
    assert "2 times" in report.message
    report = mc.check(network, broken(W=np.transpose), PARAMS, x)
    assert (report.mistake, report.leaf) == ("shape", "params['W']")
    assert "missing" in mc.check(network, broken(b=lambda g: None), PARAMS, x).message


def test_each_faulty_leaf_gets_its_own_diagnosis():
    def claim(p):
        return {"W": 2 * p["W"] * (np.arange(10) > 0)[:, None], "b": 2 * p["b"] / 10}

    params = {"W": np.ones((10, 3)), "b": np.ones(3)}
    message = mc.check(lambda p: np.sum(p["W"] ** 2) + p["b"] @ p["b"], claim, params).message
    assert "for p['W'] are wrong: row 0. The claim is zero there." in message
    assert "Every entry for p['b'] is wrong. The claim is 1/n = 0.1 times" in message


@pytest.mark.parametrize(
    ("scale", "words"), [(7, "A 1/n is missing"), (7 / 6, "n/(n - 1)"), (0.5, "factor of 2")]
)
def test_a_factor_comes_with_its_origin(scale, words):
    report = mc.check(lambda x: np.mean(np.sin(x)), lambda x: scale * np.cos(x) / 7, np.arange(7))
    assert report.factor == pytest.approx(scale)
    assert words in report.message


def test_a_missing_term_is_named_where_the_terms_cannot_be_read():
    def f(w, lam):
        return math.fsum(np.sin(w)) + lam * math.fsum(w**2)

    report = mc.check(f, lambda w, lam: np.cos(w), x, 0.3)
    assert report.mistake == "missing-term"
    assert "the term in lam, whose gradient is 0.6*w" in report.message


@pytest.mark.parametrize(
    ("term", "words"),
    [
        (lambda M: np.sum(np.abs(M)), "0.25*sign(M)"),
        (lambda M: np.sum(special.erf(M)), "exp("),
        (lambda M: np.linalg.slogdet(M)[1], "0.25*inv(M)'"),
    ],
)
def test_any_function_of_the_engine_is_known_as_a_term(term, words):
    report = mc.check(lambda M: np.sum(M**5) + term(M) / 4, lambda M: 5 * M**4, A)
    assert report.mistake == "missing-term"
    assert words in report.message


def test_a_factor_near_one_shows_its_digits():
    assert "1.0000002 times" in mc.check(np.sum, lambda x: 0 * x + 1.0000002, x).message


def test_every_wrong_entry_of_a_middling_variable_is_found():
    start, wrong = np.random.default_rng(0).normal(size=(20, 15)), np.zeros((20, 15), bool)
    wrong[7] = True
    report = mc.check(lambda M: np.sum(np.sin(M)), lambda M: np.cos(M) * ~wrong, start)
    np.testing.assert_array_equal(report.mask, wrong)
    assert "row 7" in report.message
