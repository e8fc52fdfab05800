"""Named families and typed losses, against statsmodels, SciPy and their optimality conditions."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import matcalc as mc
from matcalc.errors import ConvergenceWarning, InputError, NoMinimumError, RankWarning
from matcalc.regression.models.families import FAMILIES, RESERVED
from matcalc.regression.models.logistic import LOG_LOSS
from tests.regression.compiling import quick_jit
from tests.regression.exact import correlated, parameters, with_ones

RNG = np.random.default_rng(5)
X = correlated(250, 3)[0]
DESIGN, ETA = with_ones(X), 0.2 + X @ [0.3, -0.4, 0.2]
COUNTS, WEIGHTS, OFFSET = RNG.poisson(np.exp(ETA)), np.arange(250) % 4, RNG.normal(size=250) / 3
LOG = sm.families.links.Log()
HUBER = "where(abs(y - eta) < c, (y - eta)^2/2, c*abs(y - eta) - c^2/2)"
PEERS = {
    "poisson": (COUNTS, sm.families.Poisson()),
    "gamma": (RNG.gamma(2, np.exp(ETA)), sm.families.Gamma(LOG)),
    "binomial": (RNG.binomial(8, 1 / (1 + np.exp(-ETA))) / 8, sm.families.Binomial()),
}


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("intercept", [True, False])
def test_families_agree_with_statsmodels(name, intercept):
    (y, family), rows = PEERS[name], np.arange(250).repeat(WEIGHTS)
    fit = mc.glm(X, y, name, weights=WEIGHTS, offset=OFFSET, intercept=intercept)
    model = sm.GLM(y[rows], (DESIGN if intercept else X)[rows], family, offset=OFFSET[rows])
    peer = model.fit(method="newton", tol=1e-13, start_params=parameters(fit).round(1))
    assert_allclose(parameters(fit), peer.params, rtol=1e-6)
    observed = np.linalg.inv(-model.hessian(peer.params, scale=peer.scale, observed=True))
    assert_allclose(fit.covariance, observed, rtol=1e-5)
    assert_allclose([fit.deviance, fit.dispersion], [peer.deviance, peer.scale], rtol=1e-6)
    assert_allclose(fit.predict(X, OFFSET)[rows], peer.predict(), rtol=1e-6)
    assert_allclose(fit.residuals(X, y, OFFSET)[rows], peer.resid_response, atol=1e-5)
    scores = model.score_obs(peer.params, scale=peer.scale)
    if name == "binomial":  # A row's trials are one observation.
        scores = (rows == np.arange(250)[:, None]) @ scores
    robust = fit.robust_stderr(X, y, weights=WEIGHTS, offset=OFFSET)[0]
    assert_allclose(robust, np.linalg.norm(scores @ observed, axis=0)[-3:], rtol=1e-5)


@pytest.mark.parametrize("loss", [*(family.loss for family in FAMILIES.values()), LOG_LOSS])
def test_the_checker_verifies_the_kernels(loss):
    value, slope, curvature = (kernel.formula for kernel in loss.kernels.values())
    assert mc.check(value, slope, wrt="eta")
    assert mc.check(value, curvature, wrt="eta", kind="hessian")


def test_a_typed_loss_has_sandwich_errors_and_predicts_eta():
    frame = pd.DataFrame(X, columns=list("abc"))
    fit = mc.glm(frame, COUNTS, "(y + k)*log(k + exp(eta)) - y*eta", k=3)
    model = sm.GLM(COUNTS, DESIGN, sm.families.NegativeBinomial(alpha=1 / 3))
    peer = model.fit(method="newton", tol=1e-13, cov_type="HC0")
    assert_allclose(fit.covariance, peer.cov_params(), rtol=1e-6)
    assert_allclose(fit.predict(frame.iloc[7][::-1]), DESIGN[7] @ peer.params)
    assert_allclose(fit.summary().tables[0].columns["p"], peer.pvalues, rtol=1e-5)


def test_probit_far_in_its_tail():
    y = ETA + RNG.normal(size=250) > 0
    fit = mc.glm(X, y, "-log(normcdf((2*y - 1)*eta))", offset=np.full(250, 60.0))
    assert_allclose(parameters(fit) + np.r_[60, 0, 0, 0], sm.Probit(y, DESIGN).fit(disp=0).params)


@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e12])
def test_ridge_is_an_instance_in_any_units(unit):
    for y in (unit * COUNTS, unit * ETA):
        typed = mc.glm(X, y, (mc.scalar("y") - mc.scalar("eta")) ** 2 / 2, 2.0, WEIGHTS)
        assert_allclose(parameters(typed), parameters(mc.ridge(X, y, 2.0, weights=WEIGHTS)), 1e-10)
    assert_allclose(mc.glm(X, unit * ETA, "(y - eta)^2").coef / unit, [0.3, -0.4, 0.2])


@pytest.mark.parametrize("c", [1e-3, 0.05, 1.0])
@pytest.mark.parametrize("shift", [0, 1e7])
@pytest.mark.parametrize("intercept", [True, False])
def test_huber_from_a_start_without_curvature(c, shift, intercept):
    y = shift + 100 * ETA + np.random.default_rng(1).standard_cauchy(250)
    fit = mc.glm(X if intercept else DESIGN, y, HUBER, c=c, intercept=intercept)
    slopes = np.clip(y - DESIGN @ parameters(fit), -c, c)
    assert fit.converged
    assert_allclose(slopes @ DESIGN, 0, atol=1e-10 + 1e-13 * shift)


def test_a_loss_that_is_not_convex_ends_at_a_minimum():
    y = 30 * ETA + np.random.default_rng(2).standard_cauchy(250)
    r = y - DESIGN @ parameters(mc.glm(X, y, "log(1 + (y - eta)^2)"))
    assert_allclose(r / (1 + r**2) @ DESIGN, 0, atol=1e-10)
    assert np.linalg.eigvalsh(DESIGN.T * ((1 - r**2) / (1 + r**2) ** 2) @ DESIGN).min() > 0


@pytest.mark.parametrize("intercept", [True, False])
def test_a_loss_that_is_not_finite_at_zero(intercept):
    y = 1 + RNG.poisson(20 + 3 * ETA)
    fit = mc.glm(X if intercept else DESIGN, y, "eta - y*log(eta)", intercept=intercept)
    assert_allclose((y / (DESIGN @ parameters(fit)) - 1) @ DESIGN, 0, atol=1e-10)


@pytest.mark.parametrize("name", ["poisson", "gamma"])
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_units_of_y_move_only_the_intercept(name, unit):
    y = PEERS[name][0]
    moved, plain = mc.glm(X + 1e7, y * unit, name), mc.glm(X, y, name)
    assert_allclose(moved.coef, plain.coef, rtol=1e-7)


@pytest.mark.parametrize("loss", ["poisson", "exp(eta) - y*eta"])
def test_no_minimum_is_found_exactly_when_a_linear_program_finds_it(loss):
    verdicts = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        design = with_ones(np.c_[rng.normal(size=(14, 2)), rng.permutation(14) < 3])
        y = rng.poisson(0.5, 14)
        zeros, rest = design[y == 0], design[y > 0]
        found = linprog(zeros.sum(0), zeros, 0 * zeros[:, 0], rest, 0 * rest[:, 0], (-1, 1))
        verdicts.append(found.fun < -1e-6)
        if verdicts[-1]:
            with pytest.raises(NoMinimumError):
                mc.glm(design[:, 1:], y, loss)
        else:
            eta = design @ parameters(mc.glm(design[:, 1:], y, loss))
            assert_allclose((y - np.exp(eta)) @ design, 0, atol=1e-10)
    assert 10 < sum(verdicts) < 50


@pytest.mark.parametrize(
    ("y", "loss", "alpha", "message"),
    [
        (0 * COUNTS, "poisson", 1.0, "the intercept"),
        (X[:, 1] > 0, "softplus(eta) - y*eta", 0.0, "column"),
        (1 + COUNTS, "y*eta", 0.0, "no minimum"),
    ],
)
def test_other_losses_without_a_minimum(y, loss, alpha, message):
    with pytest.raises(NoMinimumError, match=message):
        mc.glm(X, y, loss, alpha)


def test_a_kink_at_the_minimum_is_reported():
    with pytest.warns(ConvergenceWarning):
        assert not mc.glm(X, ETA + OFFSET, "abs(y - eta)", max_iter=20).converged


def test_dependent_columns_share_their_coefficient():
    with pytest.warns(RankWarning, match="columns 0 and 3"):
        fit = mc.glm(X[:, [0, 1, 2, 0]], COUNTS, "poisson")
    assert_allclose(fit.coef[[0, 3]], mc.glm(X, COUNTS, "poisson").coef[0] / 2)


def test_tall_data_in_blocks():
    design = correlated(90_000, 4)[0]
    offset = np.sin(np.arange(90_000))
    y = RNG.poisson(np.exp(design @ [0.2, 0, -0.3, 0.1] + offset))
    fit = mc.glm(design, y, "exp(eta) - y*eta", offset=offset)
    peer = sm.GLM(y, with_ones(design), sm.families.Poisson(), offset=offset).fit(cov_type="HC0")
    assert_allclose([fit.coef, fit.stderr], [peer.params[1:], peer.bse[1:]], rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mc.glm(X, np.r_[1, -1, COUNTS[2:]], "poisson"), "-1.0 at row 1.*negative"),
        (lambda: mc.glm(X, COUNTS, "gamma"), "must be positive"),
        (lambda: mc.glm(X, COUNTS, "binomial"), "proportion"),
        (lambda: mc.glm(X, np.r_[1, 0, 1 + COUNTS[2:]], "(log(y) - eta)^2"), "0.0 at row 1"),
        (lambda: mc.glm(X, COUNTS, "Poisson"), "no family 'Poisson'"),
        (lambda: mc.glm(X, COUNTS, "poisson", weight=1), "weight="),
        (lambda: mc.glm(X, COUNTS, "exp(c*eta) - y*eta"), "c="),
        (lambda: mc.glm(X, COUNTS, "(y - eta)^2", c=1), "has no c"),
        (lambda: mc.glm(X, COUNTS, "y^2"), "has no eta"),
        (lambda: mc.glm(X, COUNTS, "(y - c*eta)^2", c=WEIGHTS), "one number"),
        (lambda: mc.glm(X, X, "poisson"), "3 columns"),
        (lambda: mc.glm(X, COUNTS, "poisson", offset=OFFSET).predict(X), "offset="),
        (lambda: mc.logistic(X, PEERS["binomial"][0]), "binomial"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    "loss", ["norm(y - eta)^2", "sum((y - eta)^2)", "max(y - eta, 0)^2 + min(y - eta, 0)^2"]
)
def test_a_reduction_in_a_loss_acts_on_one_row(loss):
    assert_allclose(mc.glm(X, COUNTS, loss).coef, mc.least_squares(X, COUNTS).coef)


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC3", "cluster"])
def test_a_proportion_is_one_observation_in_the_sandwich(kind):
    trials, groups = 30 + np.arange(250) % 40, np.arange(250) % 17 if kind == "cluster" else None
    successes = np.random.default_rng(1).binomial(trials, 1 / (1 + np.exp(-ETA)))
    model = sm.GLM(np.c_[successes, trials - successes], DESIGN, sm.families.Binomial())
    peer = model.fit(tol=1e-13, cov_type="HC0")
    expected = peer.bse * (250 / 246 if kind == "HC1" else 1) ** 0.5
    if kind == "HC3":
        changes = model.score_obs(peer.params) @ np.linalg.inv(model.hessian(peer.params))
        expected = np.linalg.norm(changes.T / (1 - peer.get_hat_matrix_diag()), axis=1)
    if kind == "cluster":
        kind, expected = "HC1", model.fit(cov_type="cluster", cov_kwds={"groups": groups}).bse
    fit = mc.glm(X, successes / trials, "binomial", weights=trials)
    slopes, level = fit.robust_stderr(X, successes / trials, kind, weights=trials, groups=groups)
    assert_allclose(np.r_[level, slopes], expected, rtol=1e-6)


def test_the_parameters_of_glm_cannot_name_constants():
    assert set(inspect.signature(mc.glm).parameters) == {*RESERVED, "y", "constants"}
    with pytest.raises(InputError, match=r"alpha cannot name a constant.*Rename"):
        mc.glm(X, COUNTS, "(y + alpha)*log(alpha + exp(eta)) - y*eta", alpha=3)


def test_what_float32_would_flatten_is_refused():
    times, single = 1.7e9 + ETA + OFFSET, jnp.asarray(X, "float32")
    expected = np.linalg.lstsq(DESIGN, times - 1.7e9)[0][1:]
    with jax.enable_x64(False):
        with pytest.raises(InputError, match="variation in y"):
            mc.glm(single, times, "(y - eta)^2")
        with pytest.raises(InputError, match="variation in y"):
            quick_jit(lambda c: mc.glm(X, times, "c*(y - eta)^2", c=c).coef)(1.0)
        with pytest.raises(InputError, match="variation in offset"):
            mc.glm(single, ETA, "(y - eta)^2", offset=times)
        fit = quick_jit(lambda X: mc.glm(X, times - 1.7e9, "(y - eta)^2"))(single)
        assert_allclose(fit.coef, expected, rtol=1e-4)


def test_a_loss_that_overflows_at_the_start():
    y = 2000 * X[:, 0] + OFFSET
    with pytest.warns(ConvergenceWarning, match="not finite at the start.*logaddexp"):
        assert not mc.glm(X, y, "log(cosh(y - eta))").converged
    fit = mc.glm(X, y, "logaddexp(y - eta, eta - y)")
    assert_allclose(DESIGN.T @ np.tanh(y - fit.predict(X)), 0, atol=1e-8)


def test_a_penalised_dispersion_counts_the_trace_of_the_hat_matrix():
    rng = np.random.default_rng(0)
    wide, y = rng.normal(size=(10, 20)), rng.gamma(2, size=10)
    fit, design = mc.glm(wide, y, "gamma", 3.0), np.c_[np.ones(10), wide]
    ratios = y / fit.predict(wide)
    hessian = design.T * ratios @ design
    trace = np.linalg.solve(hessian + np.diag([0] + [3.0] * 20), hessian).trace()
    assert_allclose(fit.dispersion, ((ratios - 1) ** 2).sum() / (10 - trace), rtol=1e-6)


def test_eta_takes_no_value():
    with pytest.raises(InputError, match="linear score"):
        mc.glm(X, ETA, "(y - eta)^2", eta=1.0)


def test_a_loss_that_is_flat_at_the_start():
    with pytest.warns(ConvergenceWarning, match="flat"):
        assert not mc.glm(X, 1e6 * ETA, "1 - exp(-(y - eta)^2)").converged
