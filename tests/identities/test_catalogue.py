"""Every identity holds, and the catalogue shows and finds them."""

import inspect
import pickle
import runpy
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import jax
import numpy as np
import pytest

import matcalc as mc
from matcalc import identities as ids
from matcalc.checking.points.drawing import drawn_points
from matcalc.errors import InputError
from matcalc.identities.catalogue import TOPICS
from matcalc.identities.identity import gradient
from matcalc.identities.rules import Rule

ALL = list(ids.catalog())
DERIVATIVES = [i for i in ALL if i.kind != "equation" and not isinstance(i, Rule)]
RNG = np.random.default_rng(0)
A, x, y = RNG.normal(size=(3, 3)), RNG.normal(size=3), RNG.normal(size=3)


def name_of(identity):
    return identity.name


QUICK = [pytest.param(i, marks=[pytest.mark.slow] * bool(k % 8)) for k, i in enumerate(ALL)]


@pytest.mark.parametrize("identity", QUICK, ids=name_of)
def test_verify(identity):
    report = identity.verify()
    assert report
    assert identity.kind == "equation" or "jacfwd and jacrev" in report.reference


@pytest.mark.parametrize("identity", DERIVATIVES, ids=name_of)
@pytest.mark.slow
def test_the_engine_rederives(identity):
    derive = mc.hessian if identity.kind == "hessian" else mc.jacobian
    derived, symbols = derive(identity.formula, identity.wrt), identity.formula.symbols
    assert derived.shape == identity.result.shape
    sizes = dict(zip("nmpqk", (3, 5, 2, 4, 2), strict=True))
    is_positive = any(condition.endswith("positive") for condition in identity.conditions)

    def usable(point):
        return not is_positive or all((value > 0).all() for value in point)

    point = next(drawn_points(list(symbols.values()), sizes, usable, np.random.default_rng(0)))
    values = dict(zip(symbols, point, strict=True))
    with jax.enable_x64(True):
        stated = jax.jit(identity.result.literal)(**values)
    assert np.isfinite(stated).all()
    np.testing.assert_allclose(derived(**values), stated, rtol=1e-7, atol=1e-10)


def test_no_identity_hides_another_of_the_same_name():
    stated = (value for topic in TOPICS for value in vars(getattr(ids, topic)).values())
    assert {value for value in stated if isinstance(value, ids.Identity)} == set(ALL)


@pytest.mark.parametrize(
    ("planted", "mistake"),
    [
        (lambda A, x, y: (y.T @ A @ x, A @ y), "symmetry"),
        (lambda A, x, y: (x.T @ A @ x, 2 * A @ x), "symmetry"),
        (lambda A, x, y: (x.T @ x, x), "factor"),
    ],
)
def test_verify_rejects_a_planted_error(planted, mistake):
    symbols = mc.matrix("A", "n", "n"), mc.vector("x"), mc.vector("y")
    identity = gradient(*symbols, wrt=symbols[1])(lambda: planted(*symbols))
    assert identity.verify().mistake == mistake


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("d_linear_form", {"w": y, "x": x}, y),
        ("d_linear_map", {"A": A[:2], "x": x}, A[:2]),
        ("d_bilinear_form", {"y": y, "A": A, "x": x}, A.T @ y),
        ("d_quadratic_form", {"A": A, "x": x}, (A + A.T) @ x),
        ("d_symmetric_quadratic_form", {"A": A + A.T, "x": x}, 2 * (A + A.T) @ x),
        ("d_mse", {"X": A, "y": y, "beta": x}, 2 * A.T @ (A @ x - y) / 3),
    ],
)
def test_signatures_and_values(name, values, expected):
    identity = getattr(ids, name)
    assert list(inspect.signature(identity).parameters) == list(values)
    result = identity(*values.values())
    assert (type(result), result.dtype) == (np.ndarray, np.float64)
    np.testing.assert_allclose(result, expected, rtol=1e-13)
    np.testing.assert_allclose(jax.jit(identity)(**values), expected, rtol=1e-4)


def test_bad_calls():
    with pytest.raises(InputError, match="not symmetric"):
        ids.d_symmetric_quadratic_form(A, x)
    with pytest.raises(InputError, match=r"takes \(A, x\)"):
        ids.d_quadratic_form(A)
    with pytest.raises(AttributeError, match="Did you mean d_logdet"):
        _ = ids.d_log_det
    with pytest.raises(KeyError, match="Did you mean woodbury"):
        ids.catalog()["woodbery"]


def test_search():
    assert "d_quadratic_form" in ids.catalog("xᵀAx")
    found = ids.catalog("Trace").search("inverse")
    assert ids.d_trace_inverse in found
    assert "d_trace" not in found
    assert ids.catalog("woodbury")[0] is ids.catalog()["woodbury"] is ids.woodbury
    assert not ids.catalog("eigenfrog")


def test_display():
    assert ids.d_quadratic_form._repr_latex_().startswith(r"$\displaystyle \nabla_{x}")
    assert "(A + A')*x" in ids.d_quadratic_form.__doc__
    assert "d_softmax" in dir(ids)
    table = ElementTree.fromstring(ids.catalog()._repr_html_())
    assert [code.text for code in table.iter("code")] == [identity.call for identity in ALL]


def test_an_identity_pickles_by_name():
    assert pickle.loads(pickle.dumps(ids.d_logdet)) is ids.d_logdet


@pytest.mark.slow
def test_importing_states_nothing():
    code = "import sys, matcalc.identities; sys.exit('matcalc.identities.forms' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_page_is_current():
    docs = Path(__file__).parents[2] / "docs"
    page = runpy.run_path(str(docs / "generate_catalogue.py"))["page"]()
    current = (docs / "catalogue.md").read_text(encoding="utf-8")
    assert page == current, "Run python docs/generate_catalogue.py"
