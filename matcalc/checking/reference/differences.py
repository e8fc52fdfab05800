"""Finite differences along a line, with error bars, an adaptive step and measured noise.

The steps form a geometric ladder. Rung 0 is the usual step, and each further rung is shorter by
`_RATIO`. The roughness at a rung is its estimated truncation error plus any sign of a kink. It
falls quickly with the step for a smooth curve, stays level at a kink, and grows for noise.
"""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from matcalc.checking.kinds import Slope
from matcalc.checking.libraries import EPS

Curve: TypeAlias = Callable[[float], np.ndarray]
"""The outputs along a line. A step of 1 moves the variable by about its own size."""

_RATIO = 3.9173  # Between neighbouring steps. With a whole number, a ripple could alias on all.
_FIRST_STEP = {1: 1.1e-3, 2: 1.3e-2}  # By the order of the derivative.
_SHORTEST_STEP = {1: 2e-13, 2: 1e-9}
_GOOD_ENOUGH = 1e-9  # A relative error that ends the search for a better step.
_USEFUL = 1e-3  # A relative error at which noise may end that search.
_GROWTH = 4.0  # Of the roughness over two steps. Noise makes it grow by _RATIO², and a kink by 1.
_NOISE_SPACINGS = 1e-12 * 30.0 ** np.arange(8)
# Where noise is sampled, in spacings. A cubic through seven points leaves three degrees of freedom.
_NOISE_OFFSETS = np.array([-3.41, -2.37, -1.13, 0.0, 1.39, 2.53, 3.67])

# Margins that tell noise from structure. They are empirical, and tests/checking's cases cover them.
# The scatter is the root mean square residual of the cubic fit at one spacing.
_CHANGING = 0.4  # The share of neighbours that must differ for a spacing to show any rounding.
_ERRATIC = 1 / 3  # Of the scatter. Noise moves most neighbours by more, and a jump moves one pair.
_RIPPLE = 0.1  # The share of the scatter that known curvature must explain to mark a ripple.
_LEVEL = 6  # Growth of the scatter from one spacing to the next. For a kink it is 30.
_SLIGHT = 0.05  # Of the whole variation: scatter that is too small to be a jump.
_CURVED = 30  # The ratio of a quadratic term to the scatter at which it is real curvature.
_NOISE_ROOM = 4  # A safety factor for a noise level that is estimated from only three rungs.
_OVERRULING = 4  # Error bars by which a finer estimate must differ to replace a tighter one.
_AGREEING = 2  # Error bars within which a wider estimate must lie.
_STAYING = 0.5  # The share of its roughness that a kink keeps over three steps. In theory it is 1.
_UNRESOLVED = 0.1  # The share of that roughness that remains in a kink's error bar.
_ABOVE_NOISE = 10  # The ratio of roughness to noise from which a kink can be judged.


class StepSearch(NamedTuple):
    """A slope, and what the search for a step found out about the curve.

    `noise` is the level that was used. A curve is `rough` if shorter steps made an estimate worse,
    and the slope is `settled` if it needs no better knowledge of the noise. `rung` is that of the
    longest step that converged.
    """

    slope: Slope
    noise: np.ndarray
    rough: bool
    settled: bool
    rung: int


def noise_level(curve: Curve, centre: np.ndarray, elsewhere: np.ndarray | float) -> np.ndarray:
    """The size of the rounding noise in each output.

    Noise is what a polynomial fails to fit, at a level that stays the same as the spacing grows
    (Moré and Wild, "Estimating computational noise", 2011). A ladder of spacings is needed, since
    a term computed in single precision is flat on the finest. A fast ripple levels off too, but
    it shows as curvature on finer spacings first.
    """
    powers = np.vander(_NOISE_OFFSETS, 4, increasing=True)
    fit = np.linalg.pinv(powers)
    rounding = EPS * np.nan_to_num(np.abs(centre))
    values = np.zeros((len(_NOISE_SPACINGS), len(_NOISE_OFFSETS), len(centre)))
    for k, spacing in reversed(list(enumerate(_NOISE_SPACINGS))):
        values[k] = [curve(t) - centre if t else 0 * centre for t in spacing * _NOISE_OFFSETS]
        if not values[k].any():  # What is flat on this spacing is flat on the finer ones.
            break
    coefficients = fit @ values
    scatter = np.sqrt(((values - powers @ coefficients) ** 2).sum(axis=1) / 3)
    bend = np.abs(coefficients[:, 2])
    changing = (np.diff(values, axis=1) != 0).mean(axis=1) >= _CHANGING
    # Rounding shows on both sides. A curve that is flat on one has a kink, as relu has.
    for side in (_NOISE_OFFSETS < 0, _NOISE_OFFSETS > 0):
        changing &= values[:, side].any(axis=1)
    first_changing = np.take_along_axis(scatter, changing.argmax(axis=0)[None], 0)[0]
    spread = np.fmax.reduce(np.ptp(values, axis=1))
    # An output that never moves may have lost a small part in a sum such as log(1 + x²), or be one
    # step of a staircase, such as a bisection's, which showed as noise `elsewhere`.
    level = np.fmax(np.fmax(rounding, first_changing), np.fmax(EPS, elsewhere) * (spread == 0))
    # A misfit as large as the whole variation is a jump, unless most neighbours differ by as much.
    erratic = (np.abs(np.diff(values, axis=1)) > _ERRATIC * scatter[:, None]).mean(axis=1) > 0.5
    curvature = np.zeros_like(level)
    for k, (below, above) in enumerate(pairwise(scatter)):
        ripple = curvature * (_NOISE_OFFSETS[-1] * _NOISE_SPACINGS[k]) ** 2 > _RIPPLE * below
        level_off = (above < _LEVEL * below) & ((below < _SLIGHT * spread) | erratic[k]) & ~ripple
        level = np.where(level_off, np.fmax(level, np.fmax(below, above)), level)
        smooth = bend[k] > _CURVED * np.fmax(below, level)
        curvature = np.where(smooth, bend[k] / _NOISE_SPACINGS[k] ** 2, curvature)
    return level


@cache
def _weights(*powers: int) -> np.ndarray:
    """Weights on three neighbouring steps that give each coefficient of a sum of these powers."""
    steps = _RATIO ** -np.arange(3.0)[3 - len(powers) :]
    inverse = np.linalg.inv(steps[:, None] ** np.array(powers))
    return np.pad(inverse, ((0, 0), (3 - len(powers), 0)))


class _Estimate(NamedTuple):
    value: np.ndarray
    roughness: np.ndarray
    noise: np.ndarray  # The most roughness that noise explains. A third of it counts as error.
    bend: np.ndarray  # The size of the curve's other parity, as a scale where the value is zero.

    @property
    def error(self) -> np.ndarray:
        return np.nan_to_num(self.roughness + self.noise / 3, nan=np.inf, posinf=np.inf)

    @property
    def converged(self) -> np.ndarray:
        return self.roughness <= np.maximum(self.noise, _GOOD_ENOUGH * self.size)

    @property
    def size(self) -> np.ndarray:
        return np.fmax(np.abs(self.value), self.bend)


class _Ladder:
    """Richardson extrapolation over any three neighbouring steps. Samples are reused."""

    def __init__(self, curve: Curve, centre: np.ndarray, noise: np.ndarray, order: int) -> None:
        self._curve, self._centre, self._order = curve, centre, order
        self.noise = noise
        self._samples: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._best = order * _weights(order, order + 2, order + 4)[0]
        self._truncation = self._best - order * _weights(order, order + 2)[0]
        self._two_steps = order * np.roll(_weights(order, order + 2)[0], -1) / _RATIO**order
        self._lowest = self._two_steps - order * np.array([0, _RATIO**order, 0])
        # A kink adds |t| to the even part. One in the first derivative adds t|t| to the odd part.
        self._kink = order * (_weights(1, 2, 4)[0] if order == 1 else _weights(1, 2, 3)[1])
        self._gain = 2 * (np.abs(self._best).sum() + np.abs(self._kink).sum())

    def step(self, rung: int) -> float:
        return _FIRST_STEP[self._order] * _RATIO**-rung

    def _parts(self, rung: int) -> tuple[np.ndarray, np.ndarray]:
        """The curve's odd and even parts at three steps, with the derivative's parity first."""
        for k in range(rung, rung + 3):
            if k not in self._samples:
                ahead, behind = self._curve(self.step(k)), self._curve(-self.step(k))
                self._samples[k] = (ahead - behind) / 2, (ahead + behind) / 2 - self._centre
        parts = np.array([self._samples[k] for k in range(rung, rung + 3)])
        return parts[:, self._order - 1], parts[:, 2 - self._order]

    def estimate(self, rung: int) -> _Estimate:
        own, other = self._parts(rung)
        scale = self.step(rung) ** -self._order
        roughness = np.abs(self._truncation @ own) + np.abs(self._kink @ other)
        noise = self._gain * (self.noise + EPS * (np.abs(own[2]) + np.abs(other[2])))
        return _Estimate(*(scale * x for x in (self._best @ own, roughness, noise, abs(other[2]))))

    def noise_in(self, estimates: list[_Estimate], first: int) -> np.ndarray:
        """A noise level that would explain the roughness of the last three estimates."""
        rungs = list(enumerate(estimates, first))[-3:]
        misfits = [found.roughness * self.step(k) ** self._order for k, found in rungs]
        return np.fmax(self.noise, _NOISE_ROOM * np.max(misfits, axis=0) / self._gain)

    def coarse(self, rung: int) -> tuple[np.ndarray, np.ndarray]:
        """A value and its error from the two longer steps, which amplify noise less."""
        own, other = self._parts(rung)
        noise = np.abs(self._two_steps).sum() * self._order * self.noise
        bias = np.abs(self._lowest @ own) + np.abs(self._kink @ other) / 4
        scale = self.step(rung) ** -self._order
        return scale * (self._two_steps @ own), scale * (bias + noise)


def slope(
    curve: Curve,
    centre: np.ndarray,
    noise: np.ndarray,
    order: int,
    longest: float,
    is_guess: bool,
    first: int,
) -> StepSearch:
    """The first or second derivative at 0, from the rung `first` and with steps up to `longest`.

    The step shrinks until the curve looks smooth, so a nearby kink or a fast oscillation is
    resolved. Where noise is then the limit, it grows for as long as the estimates agree. If
    `noise` is a guess, roughness that grows as the step shrinks gives a better one at no cost.
    A smooth curve takes six calls, and each change of step two more.
    """
    ladder = _Ladder(curve, centre, noise, order)
    rough = False
    while first < 0 and ladder.step(first) >= longest:
        first += 1
    estimates = [ladder.estimate(first)]
    while not estimates[-1].converged.all():
        if ladder.step(first + len(estimates)) <= _SHORTEST_STEP[order]:
            break
        estimates.append(ladder.estimate(first + len(estimates)))
        unsure = ~estimates[-1].converged
        worst = [found.roughness[unsure].max(initial=0.0) for found in estimates[-3:]]
        if len(estimates) > 2 and worst[-1] > _GROWTH * worst[0]:
            rough = True
            if is_guess and worst[0] <= _USEFUL * estimates[-3].size.max():
                ladder.noise, is_guess = ladder.noise_in(estimates, first), False
                estimates = [ladder.estimate(first)]
    # For each output, take the estimate with the least error.
    value, error = estimates[0].value, estimates[0].error
    for finer in estimates[1:]:
        overrules = np.abs(finer.value - value) > _OVERRULING * (finer.error + error)
        better = (finer.error < error) | overrules
        value, error = np.where(better, finer.value, value), np.where(better, finer.error, error)
    best_rung = first + len(estimates) - 1
    # Where noise is the limit, try longer steps.
    rung = first - 1
    growing = estimates[0].converged & (error > _GOOD_ENOUGH * np.abs(value).max())
    while growing.any() and ladder.step(rung) < longest:
        wider = ladder.estimate(rung)
        growing &= (wider.error < error) & (np.abs(wider.value - value) <= _AGREEING * error)
        value, error = np.where(growing, wider.value, value), np.where(growing, wider.error, error)
        best_rung = rung if (growing & wider.converged).any() else best_rung
        growing &= wider.converged & (error > _GOOD_ENOUGH * np.abs(value).max())
        rung -= 1
    quiet, bound = ladder.coarse(rung + 1)
    better = growing & (bound < error)
    value, error = np.where(better, quiet, value), np.where(better, bound, error)
    found = Slope(np.where(np.isfinite(error), value, np.nan), error, _kinked(estimates, error))
    # Steps that are too short for a float32 function to notice show no roughness, and no slope.
    useful = error.max() < _USEFUL * estimates[-1].size.max()
    settled = first + len(estimates) <= 1 or (useful and not found.kinked.any())
    return StepSearch(found, ladder.noise, rough, bool(settled), best_rung)


def _kinked(estimates: list[_Estimate], error: np.ndarray) -> np.ndarray:
    """Whether roughness stayed as the step shrank, until noise or the shortest step hid it."""
    kinked = np.zeros(error.shape, bool)
    for coarse, fine in zip(estimates, estimates[3:], strict=False):
        stays = fine.roughness > _STAYING * coarse.roughness
        unresolved = (error > _UNRESOLVED * coarse.roughness) & ~fine.converged
        above_noise = fine.roughness > _ABOVE_NOISE * fine.noise
        kinked = np.where(above_noise, stays & unresolved, kinked)
    return kinked
