"""A call's values must fit the declarations of their symbols."""

import numpy as np
import pytest

import matcalc as mc
from matcalc.errors import InputError


@pytest.mark.parametrize(
    ("declaration", "value", "cause"),
    [
        ("symmetric(n)", [[1.0, 2.0], [3.0, 4.0]], "S is declared symmetric but is not symmetric"),
        ("symmetric(n)", [[1e-20, 2e-20], [3e-20, 0]], "not symmetric"),
        ("spd(n)", [[1.0, 2.0], [2.0, 1.0]], "S is declared spd but is not positive definite"),
        ("spd(n)", np.eye(3), "Sizes disagree"),
    ],
)
def test_a_value_that_breaks_its_declaration_is_refused(declaration, value, cause):
    with pytest.raises(InputError, match=cause):
        mc.grad("x'*S*x", "x", S=declaration)(S=value, x=np.ones(2))
