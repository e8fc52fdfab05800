import pytest

from matcalc.optimize import descent, minimization
from tests.regression.compiling import compile_quickly


@pytest.fixture(autouse=True, scope="module")
def quick_solvers():
    """Each formula is compiled anew, and `minimize` does not depend on how that rounds."""
    with pytest.MonkeyPatch.context() as patch:
        compile_quickly(patch, descent, "_advance")
        compile_quickly(patch, minimization, "begin", static_argnums=0)
        for name in ("_evaluate", "_values_at", "_bent", "_conjugate_step"):
            compile_quickly(patch, minimization, name)
        yield
