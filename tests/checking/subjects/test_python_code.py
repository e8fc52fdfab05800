"""Plain Python functions, and that a check leaves their caller as it was."""

import math
import sys
import threading
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import linalg

import matcalc as mc
from tests.checking.examples import A, S, v, x


def test_plain_python_and_in_place_code():
    def in_place(x):
        x -= 1
        x **= 2
        return x.sum()

    mine = x.copy()
    assert mc.check(in_place, lambda x: 2 * (x - 1), mine)
    np.testing.assert_array_equal(mine, x)
    assert mc.check(lambda x: sum(map(math.sin, x)), np.cos, [1, 2, 3])
    assert mc.check(math.log, lambda t: 1 / t, 2)


def test_a_backward_pass_may_read_what_the_forward_pass_stored():
    cache = {}

    def forward(w, X):
        cache["h"] = np.tanh(X @ w)
        return cache["h"].sum()

    assert mc.check(forward, lambda w, X: X.T @ (1 - cache["h"] ** 2), x, A)
    assert mc.check(forward, lambda w, X: X.T @ (cache["h"] ** 2 - 1), x, A).mistake == "sign"


def test_a_data_frame_keeps_its_type_and_its_values():
    frame = pd.DataFrame({"a": x, "b": v})

    def f(w, data):
        data["b"] *= 2
        return np.sum(data["b"].to_numpy() * w**2)

    report = mc.check(f, lambda w, data: 4 * data["b"] * w, x, frame)
    assert (report.verdict, report.pinned) == ("right", ("data",))
    np.testing.assert_array_equal(frame["b"], v)


class Model:
    """Its arithmetic would run on tracers too."""

    def __init__(self):
        self.seen = []

    def loss(self, w):
        self.w = w
        self.seen.append(type(w))
        return (w**2).sum() + (w**3).sum()

    def gradient(self, w):
        self.g = 2 * w + 3 * w**2
        return self.g


@pytest.mark.parametrize("claim", [Model.gradient, lambda model, w: Model.gradient(model, w) - w])
def test_a_model_gets_only_numpy_and_is_left_at_the_example(claim):
    model, start = Model(), x.astype(np.float32)
    mc.check(model.loss, lambda w: claim(model, w), start)
    assert set(model.seen) == {np.ndarray}
    np.testing.assert_array_equal(model.w, start, strict=True)
    np.testing.assert_allclose(model.g, 2 * x + 3 * x**2, rtol=1e-5)


def test_a_model_is_left_at_the_example_after_an_interrupt():
    model = Model()

    def gradient(w):
        if len(model.seen) == 12:
            raise KeyboardInterrupt
        return model.gradient(w)

    with pytest.raises(KeyboardInterrupt):
        mc.check(model.loss, gradient, x)
    np.testing.assert_array_equal(model.w, x)


def test_no_global_state_changes_even_during_the_check():
    def state():
        hooks = sys.gettrace(), sys.getprofile()
        return hooks, id(warnings.filters), tuple(warnings.filters), threading.active_count()

    before, seen = state(), set()

    def f(x, S):
        seen.add(state())
        return x @ linalg.cho_solve(linalg.cho_factor(S), x)

    assert mc.check(f, lambda x, S: 2 * np.linalg.solve(S, x), x, S)
    assert seen == {before} == {state()}
