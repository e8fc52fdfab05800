"""Open the pickles of release 0.1.0, which name that release's private modules and classes.

Importing this registers stand-ins under those names. Each turns itself into today's class.
"""

import sys
from collections.abc import Callable
from functools import reduce
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from matcalc.arrays import is_jax
from matcalc.optimize.dense import norms
from matcalc.regression.data.gate import Schema
from matcalc.regression.models.lasso import LassoFit, LassoPath
from matcalc.regression.models.lda import DiscriminantFit
from matcalc.regression.models.least_squares import LinearFit
from matcalc.regression.models.logistic import LogisticFit
from matcalc.regression.models.ridge_path import RidgePath
from matcalc.regression.models.running import RunningLeastSquares, Seen
from matcalc.regression.numerics.moments import Moments, merge_moments
from matcalc.regression.numerics.scaling import Scaling
from matcalc.regression.numerics.triangles import Triangle
from matcalc.regression.results.inference import Geometry
from matcalc.regression.results.storage import FORMAT, plain, restore

State = dict[str, Any]


def _linear_fit(old: State) -> State:
    scaling, inverse, curvature = old.pop("_geometry")
    # The fit kept the residuals' deviation in the data's units, and NaN if it interpolates.
    batch = np.shape(old["converged"])
    unit = scaling.unit[..., scaling.features :] * np.asarray(scaling.weight_unit)[..., None] ** 0.5
    deviation = np.reshape(old["residual_std"], (*batch, -1)) / unit
    loss = np.nan_to_num(deviation**2 * np.asarray(old["dof"])[..., None] / 2)
    geometry = Geometry(
        scaling, old.pop("_theta"), inverse, curvature, deviation, scaling.weight, loss
    )
    del old["stderr"], old["intercept_stderr"]
    return old | {"geometry": geometry, "centred": np.full(batch, old["has_intercept"])}


def _logistic_fit(old: State) -> State:
    errors = old.pop("stderr"), old.pop("intercept_stderr")
    return old | {"geometry": None, "errors": errors}


def _discriminant_fit(old: State) -> State:
    centre = np.einsum("...k,...kp->...p", old["priors"], old["means"])
    return old | {"centre": centre, "projected": np.zeros_like(old["explained_variance_ratio"])}


def _moments(triangle: Triangle) -> Moments:
    """The moments of a triangle's rows. Without an intercept they are taken about zero."""
    scaling, targets = triangle.scaling, triangle.factor[:, triangle.scaling.parameters :]
    deviation = norms(targets[scaling.leading :]) / scaling.mass**0.5 * scaling.y_unit
    x_mean = np.zeros(0 if scaling.leading else scaling.features)
    mean = targets[0] / triangle.factor[0, 0] * scaling.y_unit if scaling.leading else 0
    return Moments(scaling.weight, x_mean, mean + scaling.centre[scaling.features :], deviation)


def _running(old: State) -> State:
    seen, triangles = old["_seen"], list(old["_triangles"])
    if seen is not None:
        zeros = np.zeros(seen.targets)
        nothing = Moments(
            np.zeros(()), np.zeros(0 if old["intercept"] else seen.features), zeros, zeros
        )
        seen = Seen(
            Schema(seen.features, seen.targets, seen.names),
            seen.dtype.name,
            seen.on_host,
            seen.resolution,
            reduce(merge_moments, map(_moments, triangles), nothing),
            triangles,
            [],
        )
    return {"intercept": old["intercept"], "seen": seen}


_MIGRATIONS: dict[str, Callable[[State], State]] = {
    "LinearFit": _linear_fit,
    "LogisticFit": _logistic_fit,
    "DiscriminantFit": _discriminant_fit,
}


def _migrate(stored: object, old: State) -> None:
    name = type(stored).__name__
    if isinstance(stored, RunningLeastSquares):
        state = _running(old)
    else:
        members = _MIGRATIONS.get(name, dict)(dict(old))
        members = {key.lstrip("_"): value for key, value in members.items()}
        state = {"members": members, "on_device": is_jax(old["coef"])}
    new = restore(FORMAT, name, plain(state))
    vars(stored).update(vars(new))
    object.__setattr__(stored, "__class__", type(new))


def _register(module: str, *stored: type, **others: type) -> None:
    stand_in = ModuleType(f"matcalc.regression.{module}", __doc__)
    classes = {
        cls.__name__: type(cls.__name__, (cls,), {"__setstate__": _migrate}) for cls in stored
    }
    vars(stand_in).update(classes | others)
    sys.modules[stand_in.__name__] = stand_in


_register("linear_fit", LinearFit)
_register("logistic_fit", LogisticFit)
_register("discriminant", DiscriminantFit)
_register("lasso_fit", LassoFit, LassoPath)
_register("spectrum", RidgePath)
_register("streaming", RunningLeastSquares, _Seen=SimpleNamespace)
_register("reduction", Triangle=Triangle)
_register("frame", Frame=Scaling)
