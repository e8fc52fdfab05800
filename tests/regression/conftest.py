import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def one_blas_thread():
    """Test workers already fill the cores, and BLAS's threads spin while they wait for one."""
    with threadpool_limits(1, "blas"):
        yield
