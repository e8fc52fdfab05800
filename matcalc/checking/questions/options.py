"""The options of `check`, once they are validated."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from matcalc.checking.arguments import Selection
from matcalc.checking.drafts import Written, draft_of
from matcalc.checking.kinds import Kind
from matcalc.symbolic.formula import Formula


class FormulaSide(NamedTuple):
    """A formula, the symbol that each argument stands for, and whether it is the claim."""

    formula: Formula
    names: tuple[str, ...]
    is_claim: bool

    @property
    def written(self) -> Written | None:
        """The claim in the form in which a slip is looked for."""
        drafts = (draft_of(self.formula.node),)
        return Written(drafts, self.formula.declared, self.names) if self.is_claim else None


@dataclass(frozen=True)
class Options:
    """The options of one check. `wrt` and `kind` are None where the caller left them open.

    `formula` is set when a formula is compared with a Python function at an example.
    """

    wrt: Any = None
    kind: Kind | None = None
    pin: Any = ()
    symmetric: Selection = ()
    seed: int = 0
    budget: float = math.inf
    progress: bool | None = False
    formula: FormulaSide | None = None
