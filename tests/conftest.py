import jax
import pytest

# The solvers' accuracy depends on what the compiler does to their arithmetic.
FULLY_COMPILED = {"regression", "optimize"}


@pytest.fixture(autouse=True, scope="module")
def compile_quickly(request):
    """Most of the suite's time is compilation, and tiny arrays gain nothing from optimising."""
    quickly = FULLY_COMPILED.isdisjoint(request.path.relative_to(request.config.rootpath).parts)
    jax.config.update("jax_disable_most_optimizations", quickly)
