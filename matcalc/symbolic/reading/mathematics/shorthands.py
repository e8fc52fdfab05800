"""Write out notations such as the density N(x | μ, Σ), the indicator 1[x > 0], [x]_+ and y!."""

import re

from matcalc.symbolic.reading.markers import BREAK, CLOSE_NORM, ONES, OPEN_NORM
from matcalc.symbolic.reading.mathematics.prefix_operators import RELATION
from matcalc.symbolic.reading.source import Pieces, Source, nested

_BRACES, _PARENTHESES = nested("{}"), nested("()")
_WEIGHTED_NORM = (
    rf"[‖{OPEN_NORM}]([^‖{OPEN_NORM}{CLOSE_NORM}]+)[‖{CLOSE_NORM}]"
    rf"_({_BRACES}|\w)\s*\^(?:2|\{{2\}})"
)


def without_shorthands(source: Source) -> Source:
    operand = rf"(?:[^()|;,]|{_PARENTHESES})++"
    density = rf"(?<![A-Za-z])N\s*\(({operand})[|;](?={operand},)"
    group = f"(?:{_PARENTHESES}|{nested('[]')})"
    indicator = rf"(?:{ONES}|(?<![A-Za-z])I)\s*_?\s*(?P<condition>\{{?{group}\}}?|{_BRACES})"

    def condition(source: Source, match: re.Match[str]) -> Pieces:
        if not re.search(RELATION, match["condition"]):
            return [0]
        text = match["condition"]
        return [re.sub(RELATION, lambda sign: " == " if sign[0] == "=" else f" {sign[0]} ", text)]

    bracket = rf"(?<![\w)\]}}])({group})"
    letter = rf"(?<![A-Za-z])([^\W\d_](?:_(?:{_BRACES}|\w))?)"
    return (
        source.rewrite(density, [BREAK + "normal_density(", 1, ","])
        .rewrite(indicator, condition)
        .rewrite(rf"{bracket}_(?:\+|\{{\+\}})", [BREAK + "relu", 1])
        .rewrite(rf"(?:{bracket}|{letter})!(?!=)", [BREAK + "factorial(", 1, 2, ")"])
        .rewrite(_WEIGHTED_NORM, _quadratic_form)
        # matcalc typesets sum(X, axis=0) as sum_{axis 0}(X), and exp.(A) as exp_⊙(A).
        .rewrite(r"_\{axis\s+(\d+)\}\s*\(", ["(axis=", 1, ","])
        .rewrite(r"(?<=[a-z])\s*_⊙\s*\(", [".("])
    )


def _quadratic_form(source: Source, match: re.Match[str]) -> Pieces:
    """‖x‖_Q^2 is x'*Q*x."""
    if not re.search("[A-EG-KM-ZΑ-Ω]", match[2]):  # F and L name other norms.
        return [0]
    return ["((", 1, ")' * ", 2, " * (", 1, "))"]
