"""The options of `check`, once they are validated."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from matcalc.checking.arguments import Selection
from matcalc.checking.drafts import Written
from matcalc.checking.kinds import Kind
from matcalc.symbolic.formula import Formula


@dataclass(frozen=True)
class Options:
    """`wrt` and `kind` are None where the caller left them open.

    `modes` names the modes of autodiff, where one will not do. `written` is the formula that a
    claim was made from. `formula` is whichever side is one, with the symbol of each argument.
    """

    wrt: Any = None
    kind: Kind | None = None
    pin: Any = ()
    symmetric: Selection = ()
    seed: int = 0
    budget: float = math.inf
    progress: bool | None = False
    written: Written | None = None
    modes: tuple[str, ...] | None = None
    formula: tuple[Formula, Sequence[str]] | None = None
