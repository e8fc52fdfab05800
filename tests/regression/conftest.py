import pytest
from threadpoolctl import threadpool_limits

from matcalc.regression.data import gate
from tests.regression.compiling import compile_quickly


@pytest.fixture(autouse=True, scope="module")
def one_blas_thread():
    """Test workers already fill the cores, and BLAS's threads spin while they wait for one."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(autouse=True, scope="module")
def quick_device_fits():
    """A test of how the optimising compiler rounds calls its fit under `jax.jit`."""
    with pytest.MonkeyPatch.context() as patch:
        compile_quickly(patch, gate, "run_on_device", static_argnums=range(5))
        yield
