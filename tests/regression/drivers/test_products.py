"""Products in pieces, against NumPy's own on whole numbers, which nothing rounds."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from matcalc.regression.drivers.products import product


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("length", [3, 10_001, 20_000, 33_331])
@pytest.mark.parametrize(("rows", "columns"), [((), ()), ((), (1,)), ((30,), ()), ((7,), (9,))])
def test_it_is_the_matrix_product(rows, columns, length, order):
    rng = np.random.default_rng(0)
    left, right = (rng.integers(-9, 9, shape) for shape in ((*rows, length), (length, *columns)))
    found = product(np.asarray(left, float, order), np.asarray(right, float, order)[::-1])
    assert_array_equal(found, (left @ right[::-1]) * 1.0, strict=True)


def test_a_table_with_no_columns():
    assert product(np.ones(20_000), np.ones((20_000, 0))).shape == (0,)
