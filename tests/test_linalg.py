import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from matcalc import linalg
from matcalc.errors import InputError
from tests.regression.compiling import quick_jit

RNG = np.random.default_rng(0)
TALL, TARGET = RNG.normal(size=(7, 3)), RNG.normal(size=7)
ROTATION = np.linalg.qr(RNG.normal(size=(3, 3)))[0]
SHEARED = np.array([[1.0, 4.0], [0.0, 1.0]])


def test_norms_of_minus_one_and_two():
    norms = [linalg.norm([-1, 2], p) for p in (1, 2, 3, 4, np.inf)]
    assert_allclose(norms, [3, 5**0.5, 9 ** (1 / 3), 17**0.25, 2], rtol=1e-15)


def test_norms_neither_overflow_nor_underflow():
    assert_allclose(linalg.norm([3e200, 4e200]), 5e200)
    assert_allclose(linalg.norm([3e-200, 4e-200], 1000), 4e-200)
    assert linalg.norm([0, 0]) == 0


@pytest.mark.parametrize("scale", [1e-150, 1.0, 1e150])
def test_predicates_follow_the_scale(scale):
    S = scale * ROTATION @ np.diag([1.0, 2, 3]) @ ROTATION.T
    assert linalg.is_symmetric(S) and not linalg.is_symmetric(scale * SHEARED)
    assert linalg.is_diagonal(ROTATION.T @ S @ ROTATION) and not linalg.is_diagonal(S)
    assert linalg.is_positive_definite(S) and not linalg.is_positive_definite(-S)
    assert linalg.are_orthogonal(scale * ROTATION[0], ROTATION[1])
    assert not linalg.are_orthogonal(scale * np.array([1, 1e-6]), [0, scale])


def test_an_orthogonal_matrix_is_square_with_unit_columns():
    assert linalg.is_orthogonal(ROTATION) and linalg.is_orthogonal(np.float32(ROTATION))
    assert not linalg.is_orthogonal(2 * ROTATION) and not linalg.is_orthogonal(ROTATION[:, :2])
    typed = [[0.7071, -0.7071], [0.7071, 0.7071]]
    assert linalg.is_orthogonal(typed, tolerance=1e-4) and not linalg.is_orthogonal(typed)


def test_definiteness_is_that_of_the_symmetric_part_in_any_units():
    assert not linalg.is_positive_definite(SHEARED)
    assert linalg.is_positive_definite([[1, 1], [-1, 1]])
    assert linalg.is_positive_definite(np.diag([1e-20, 1e20]))
    assert not linalg.is_positive_definite(TALL @ TALL.T)


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x: TALL @ x, True),
        (lambda x: jnp.cumsum(x), True),
        (lambda x: x - x.mean(), True),
        (lambda x: 0 * x, True),
        (lambda x: TALL @ x + 1e-30, False),
        (lambda x: np.maximum(x, 0), False),
        (lambda x: np.clip(x, -1000, 1000), False),
        (np.median, False),
        (np.sqrt, False),
    ],
)
def test_is_linear(f, expected):
    assert linalg.is_linear(f, np.ones(3)) is expected


def test_the_projection_does_not_depend_on_the_spanning_set():
    fitted, residual = linalg.project(np.column_stack([TALL, TALL.sum(1)]), TARGET)
    assert_allclose(fitted, TALL @ np.linalg.pinv(TALL) @ TARGET)
    assert all(linalg.are_orthogonal(residual, column) for column in TALL.T)
    assert_allclose(linalg.project([1, 1], [1, 3]).fitted, [2, 2])


def test_left_inverse():
    assert_allclose(linalg.left_inverse(TALL), np.linalg.pinv(TALL))


def test_design_matrix():
    assert_allclose(linalg.design_matrix([2, 3], degree=2), [[1, 2, 4], [1, 3, 9]])
    assert_allclose(linalg.design_matrix(TALL, intercept=False), TALL)


def test_the_completed_square_has_the_same_values():
    b, x = np.array([1.0, -2.0]), np.array([0.3, 0.7])
    S, centre, value = linalg.complete_square(SHEARED, b, 5)
    assert_allclose((x - centre) @ S @ (x - centre) + value, x @ SHEARED @ x + b @ x + 5)


def test_the_ends_of_an_ellipses_axes_lie_on_it():
    M = np.array([[2.0, 2.0], [0.0, 2.0]])
    ellipse = linalg.level_set(M, 3)
    assert ellipse.kind == "ellipse"
    assert_allclose(ellipse.semi_axes, [3**0.5, 1])
    assert_allclose([end @ M @ end for end in (ellipse.axes * ellipse.semi_axes).T], 3)


@pytest.mark.parametrize(
    ("M", "level", "kind"),
    [
        (SHEARED, 1, "hyperbola"),
        (SHEARED, 0, "crossing lines"),
        ([[1, 2], [0, 1]], 1, "parallel lines"),
        ([[1, 2], [0, 1]], 0, "line"),
        (np.eye(2), -1, "empty"),
        (-np.eye(2), -1, "ellipse"),
        (np.eye(2), 0, "point"),
        (np.eye(3), 1, "ellipsoid"),
        (np.diag([1, 1, 0]), 1, "elliptic cylinder"),
        (np.diag([1, 1, -1]), 1, "hyperboloid"),
        ([[0, 1], [-1, 0]], 0, "whole space"),
    ],
)
def test_level_sets_say_what_they_are(M, level, kind):
    assert linalg.level_set(M, level).kind == kind


def test_jax_arrays_work_under_jit_and_grad():
    assert_allclose(jax.grad(linalg.norm)(jnp.array([3.0, 4.0])), [0.6, 0.8], rtol=1e-6)
    assert_allclose(quick_jit(linalg.left_inverse)(TALL), np.linalg.pinv(TALL), atol=1e-6)
    assert jax.jit(linalg.is_positive_definite)(TALL.T @ TALL)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: linalg.norm([1, 2], 0.5), "not a norm"),
        (lambda: linalg.norm(TALL), "x must be a vector"),
        (lambda: linalg.is_symmetric([[1, np.nan], [0, 1]]), "row 0, column 1"),
        (lambda: linalg.are_orthogonal([1], [1, 2]), "must agree"),
        (lambda: linalg.left_inverse(TALL.T), "7 columns have rank 3"),
        (lambda: linalg.complete_square([[1, 2], [0, 1]], [1, 1]), "singular"),
        (lambda: linalg.level_set(TALL), "square"),
        (lambda: linalg.design_matrix([1, 2], 0), "degree"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_pandas_labels_and_categories_are_honoured():
    frame = pd.DataFrame(TALL)
    with pytest.raises(InputError, match="different orders"):
        linalg.project(frame, frame[0][::-1])
    with pytest.raises(InputError, match="categorical"):
        linalg.design_matrix(frame.astype({0: "category"}))
    assert_allclose(linalg.project(frame, frame[0]).fitted, frame[0], atol=1e-12)
