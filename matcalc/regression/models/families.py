"""The named families of `glm`. To add one, state its loss in `identities/losses.py` and list it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from matcalc.arrays import Array, namespace
from matcalc.errors import FormulaError, InputError
from matcalc.identities import losses
from matcalc.regression.numerics.losses import RowLoss
from matcalc.symbolic.reading import parse

# The parameters of `glm`, whose keywords cannot also pass a constant.
RESERVED = ("X", "family", "alpha", "weights", "offset", "intercept", "max_iter")


@dataclass(frozen=True)
class Family:
    """A likelihood. A typed loss has only the first two members."""

    title: str
    loss: RowLoss
    mean: Callable[[Array], Array] | None = None  # Of y, at a score eta.
    saturated_loss: Callable[[Array], Array] | None = None  # The minimum over eta, given y.
    allows: Callable[[Array], Array] | None = None
    domain: str = ""
    dispersed: bool = False  # Whether the variance has a factor to estimate.
    frequencies: bool = False  # Whether the sandwich counts a row of weight n as n equal rows.


def _exp(eta: Array) -> Array:
    return namespace(eta).exp(eta)


def _x_log_x(x: Array) -> Array:
    xp = namespace(x)
    return x * xp.log(xp.where(x > 0, x, 1))


FAMILIES = {
    "poisson": Family(
        "Poisson regression",
        RowLoss(losses.poisson_loss),
        mean=_exp,
        saturated_loss=lambda y: y - _x_log_x(y),
        allows=lambda y: y >= 0,
        domain="not be negative",
        frequencies=True,
    ),
    "gamma": Family(
        "Gamma regression",
        RowLoss(losses.gamma_loss),
        mean=_exp,
        saturated_loss=lambda y: 1 + namespace(y).log(y),
        allows=lambda y: y > 0,
        domain="be positive, not zero or negative",
        dispersed=True,
        frequencies=True,
    ),
    # A weight is the number of trials behind one proportion, so it is not a frequency.
    "binomial": Family(
        "Binomial regression",
        RowLoss(losses.binomial_loss),
        mean=lambda eta: _exp(-namespace(eta).logaddexp(0, -eta)),
        saturated_loss=lambda y: -_x_log_x(y) - _x_log_x(1 - y),
        allows=lambda y: (y >= 0) & (y <= 1),
        domain="be a proportion from 0 to 1",
    ),
}


@lru_cache(maxsize=128)
def family_of(text: str, constants: tuple[str, ...]) -> Family:
    """The family of this name, or that of a loss typed with these constants."""
    if text in FAMILIES and not constants:
        return FAMILIES[text]
    if text in FAMILIES:
        raise InputError(f"The family {text!r} has no constants, but {constants[0]}= was passed.")
    if text.isalpha() and text != "eta":
        raise InputError(
            f"There is no family {text!r}. Name one of {', '.join(FAMILIES)}, or type the loss of "
            'one row, such as "exp(eta) - y*eta".'
        )
    if "eta" in constants:
        raise InputError("eta is the linear score that glm fits, so it cannot be given a value.")
    names = ("eta", "y", *constants)
    try:
        formula = parse(text, **dict.fromkeys(names, "scalar"))
    except FormulaError as error:
        error.add_note("In a loss, eta, y and each constant passed by keyword are scalars.")
        raise
    for name in sorted(formula.symbols.keys() - names):
        if name in RESERVED:
            raise InputError(
                f"{name} cannot name a constant of the loss, since glm's own parameters are "
                f"reserved: {', '.join(RESERVED)}. Rename it, say to c, and pass c=."
            )
        raise InputError(f"The loss needs a value for {name}. Pass it as {name}=, a number.")
    used = {name for name, p in formula.__signature__.parameters.items() if p.default is p.empty}
    if unused := [name for name in ("eta", *constants) if name not in used]:
        raise InputError(f"The loss {text!r} has no {unused[0]}. It has {', '.join(sorted(used))}.")
    return Family(f"Loss {text}", RowLoss(formula))
