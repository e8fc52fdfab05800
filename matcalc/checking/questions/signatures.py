"""Match the arguments of one call of `check` to the parameters of f and of the claim."""

import functools
import numbers
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import jax
import numpy as np

from matcalc.checking.arguments import Selection, holds_floats
from matcalc.checking.libraries import library_of
from matcalc.checking.questions.options import Options
from matcalc.checking.questions.readings import is_operator
from matcalc.checking.subjects.inspection import Reach, parameters, reach_of
from matcalc.checking.trees import with_records
from matcalc.errors import InputError

Claimed: TypeAlias = Callable | Literal[True] | None


class Signature:
    """Which of the `keywords` a function accepts, and the positional parameters that remain."""

    def __init__(self, function: Callable, keywords: Sequence[str]) -> None:
        self.parameters = found = parameters(function)
        takes_any = any(p.kind is p.VAR_KEYWORD for p in found)
        named = {p.name for p in found if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
        self.keywords = [name for name in keywords if takes_any or name in named]
        positional = [p for p in found if p.kind < p.VAR_POSITIONAL and p.name not in keywords]
        self.names = [p.name for p in positional]
        self.required = sum(p.default is p.empty for p in positional)
        self._takes_any_number = any(p.kind is p.VAR_POSITIONAL for p in found)

    def accepts(self, count: int) -> bool:
        """Whether it takes this many arguments by position."""
        return self.required <= count and (self._takes_any_number or count <= len(self.names))


@dataclass(frozen=True)
class Call:
    """The two functions, and the example as one list of `values` with `names`.

    The first `count` values go by position, and the rest by keyword. The claim of a product takes
    its vector at `place`; `vector` holds the caller's own, if there is one. `claimed` is the claim
    as the caller gave it.
    """

    f: Callable
    claim: Callable | None
    claimed: Claimed
    reach: Reach
    signatures: tuple[Signature, Signature]
    values: tuple
    names: tuple[str, ...]
    count: int
    place: int | None
    vector: tuple
    vector_name: str
    default_wrt: Selection

    @cached_property
    def claim_reach(self) -> Reach:
        return reach_of(self.claimed)

    @property
    def claim_has_state(self) -> bool:
        """Whether the claim is code of its own, which may store what it is called with."""
        return callable(self.claimed)

    @property
    def claim_is_fixed(self) -> bool:
        """Whether the claim is the derivative at the example alone."""
        return is_operator(self.claimed)

    @property
    def held_defaults(self) -> list[str]:
        """The numeric parameters of f that keep their defaults, which the checker cannot move."""
        return [
            p.name
            for p in self.signatures[0].parameters[self.count :]
            if p.name not in self.names and not isinstance(p.default, bool)
            if isinstance(p.default, numbers.Number | np.ndarray)
            or library_of(p.default) != "numpy"
        ]

    def _keywords(self, signature: Signature, values: Sequence[Any]) -> dict[str, Any]:
        return {name: values[self.names.index(name, self.count)] for name in signature.keywords}

    def run_f(self, *values: Any) -> Any:
        signature = self.signatures[0]
        extra = () if signature.accepts(self.count) else self.vector  # f may take that too.
        return self.f(*values[: self.count], *extra, **self._keywords(signature, values))

    def run_claim(self, *values: Any) -> Any:
        assert self.claim is not None
        fields = self.presented(values)
        return self.claim(*fields["point"], **fields["keywords"])

    def presented(self, values: Sequence[Any]) -> dict[str, Any]:
        """The claim's arguments, from `values` and any vector that follows them."""
        signature, positional = self.signatures[1], list(values[: self.count])
        if self.place is not None:
            vector = (values[len(self.values)],)
            if not signature.accepts(self.count + 1):
                if isinstance(vector[0], tuple) and signature.accepts(self.count + len(vector[0])):
                    vector = vector[0]
                elif signature.accepts(1):
                    positional = []  # As in layer.backward(cotangent).
            positional[self.place : self.place] = vector
        return {"point": tuple(positional), "keywords": self._keywords(signature, values)}


def read_call(
    f: Callable,
    claimed: Claimed,
    args: Sequence[Any],
    keywords: Mapping[str, Any],
    options: Options,
) -> Call:
    """Name the arguments. For a product, find its vector among them or the place for one."""
    reach = reach_of(f)
    if claimed is None and options.wrt in (None, "parameters") and "torch" in sys.modules:
        from matcalc.checking.subjects.torch_code import with_parameters

        f, keywords = with_parameters(f, keywords)
    f, claim = _as_functions(f, claimed)
    of_f, of_claim = (Signature(function, list(keywords)) for function in (f, claim or f))
    for name in (name for name in keywords if name not in of_f.keywords):
        raise InputError(
            f"check has no option {name!r}, and f has no such parameter. There is no tolerance "
            "to set, since errors are measured."
        )
    kind = options.kind
    is_product = bool(kind and kind.takes_vector)
    fits_claim = of_claim.accepts(len(args)) and not of_claim.accepts(len(args) + 1)
    has_vector = is_product and len(args) > 1 and (fits_claim or not of_f.accepts(len(args)))
    count = len(args) - (has_vector and claim is not None)
    f_names = of_f.names[:count]
    claim_names = of_claim.names[: count + is_product]
    # SciPy's hessp(x, p, *args) takes the vector second, which the parameters' names reveal.
    places = (k for k in range(count) if claim_names[:k] + claim_names[k + 1 :] == f_names)
    place = count if claim_names == f_names else next(places, count)
    passed = list(args)
    vector = (passed.pop(place),) if count < len(args) else ()
    vector_name = claim_names.pop(place) if len(claim_names) > count else "v"
    known = max(f_names, claim_names, key=len)
    names = (*(known[k] if k < len(known) else f"args[{k}]" for k in range(count)), *keywords)
    # A forward rule may take a tangent for each argument.
    takes_all = kind and kind.vector == "inputs" and of_claim.required == 2 * count > 2
    values = (*passed, *keywords.values())
    default_wrt: Selection = tuple(range(count)) if takes_all else 0
    if claim is None and not takes_all:  # The first argument may hold indices.
        default_wrt = next((k for k, value in enumerate(values) if _has_floats(value)), 0)
    return Call(
        f,
        claim,
        claimed,
        reach,
        (of_f, of_claim),
        values,
        names,
        count,
        place if is_product else None,
        vector,
        vector_name,
        default_wrt,
    )


def _has_floats(value: Any) -> bool:
    return any(map(holds_floats, jax.tree.leaves(with_records(value))))


def _as_functions(f: Callable, claimed: Claimed) -> tuple[Callable, Callable | None]:
    """f for its value alone, and the claim as a function of the same arguments."""
    if is_operator(claimed):
        return f, lambda *args: claimed
    if claimed is not True:
        return f, claimed
    latest: list[Any] = []

    @functools.wraps(f, updated=())
    def value(*args: Any, **keywords: Any) -> Any:
        result = f(*args, **keywords)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise InputError(
                "With True as the claim, f must return a pair, its value and its derivative, and "
                f"not a value of type {type(result).__name__}."
            )
        latest[:] = result
        return result[0]

    return value, lambda *args, **keywords: latest[1]  # A claim is always called straight after f.
