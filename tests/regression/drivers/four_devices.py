"""Checks on four simulated devices. `test_sharding` runs this, since JAX fixes the count once."""

import math
import re
import sys

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose

import matcalc as mc
from tests.regression.exact import labelled

jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_enable_x64", True)

MODELS = [
    lambda X, y, weights: mc.ridge(X, y, 30.0, weights=weights),
    lambda X, y, weights: mc.lasso(X, y, 0.02, weights=weights),
    lambda X, y, weights: mc.lda(X, y, weights=weights, classes=(0, 1)),
    lambda X, y, weights: mc.logistic(X, y, weights=weights, classes=(0, 1)),
]
COLLECTIVE = r"= (.*?) (?:all-gather|all-reduce|all-to-all|collective-permute)[\w-]*\("
ROWS = 4003


def largest_message(program):
    shapes = re.findall(r"\[([\d,]*)\]", " ".join(re.findall(COLLECTIVE, program.as_text())))
    return max(math.prod(map(int, filter(None, shape.split(",")))) for shape in shapes)


def summaries():
    X, y = labelled(ROWS, 3)
    explicit = jax.make_mesh((2, 2), ("hosts", "devices"), (AxisType.Explicit,) * 2)
    automatic = jax.make_mesh((4,), ("rows",), (AxisType.Auto,))
    for index, model in enumerate(MODELS):
        expected = model(X, y, weights=None)
        rows = mc.shard_rows(X, y, mesh=(explicit, automatic)[index % 2])
        program = jax.jit(model).lower(rows.X, rows.y, weights=rows.weights).compile()
        assert largest_message(program) < ROWS / 16
        assert_allclose(
            program(rows.X, rows.y, weights=rows.weights).coef, expected.coef, rtol=1e-9
        )

    for mesh, model in ((automatic, mc.least_squares), (explicit, mc.lda)):
        rows = mc.shard_rows(X, y, mesh=mesh)
        predicted = model(rows.X, rows.y, weights=rows.weights).predict(rows.X)
        assert not predicted.is_fully_replicated
        assert_allclose(np.asarray(predicted)[:ROWS], model(X, y).predict(X), atol=1e-12)

    with jax.set_mesh(explicit):
        design = jax.device_put(X[:4000], NamedSharding(explicit, PartitionSpec("hosts")))
        slope = jax.grad(lambda alpha: mc.ridge(design, y[:4000], alpha).coef.sum())(30.0)
    ahead, behind = (mc.ridge(X[:4000], y[:4000], 30 + step).coef.sum() for step in (0.01, -0.01))
    assert_allclose(slope, (ahead - behind) / 0.02, rtol=1e-6)


def placement():
    device = jax.devices()[2]
    X, y = jax.device_put(labelled(30, 2), device)
    fit = mc.RunningLeastSquares().update(X, y).fit()
    found = mc.minimize("norm(x - b)^2", "x", method="newton", x=np.zeros(2), b=X[0])
    for result in (fit.coef, fit.predict(np.ones(2)), *fit.confidence_interval(), *found[:3]):
        assert result.devices() == {device}


def inside_shard_map():
    X, y = labelled(400, 3)
    mesh = jax.make_mesh((4,), ("rows",), (AxisType.Auto,))
    specs = {"mesh": mesh, "in_specs": PartitionSpec("rows"), "out_specs": PartitionSpec("rows")}

    def coefs(X, y):
        found = mc.minimize("norm(y - X*b)^2", "b", b=np.zeros(3), X=X, y=y)
        fits = [model(X, y, weights=None) for model in MODELS] + [mc.ridge_path(X, y)]
        return [found.x, *(fit.coef for fit in fits)]

    found = jax.jit(jax.shard_map(coefs, **specs))(X, y)
    assert_allclose(np.array(found)[:, -3:], coefs(X[300:], y[300:]), rtol=1e-7)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
