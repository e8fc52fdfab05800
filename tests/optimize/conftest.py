import jax
import pytest


@pytest.fixture(autouse=True, scope="module")
def compile_quickly():
    """Each formula is compiled anew, and `minimize` does not depend on how that rounds."""
    jax.config.update("jax_disable_most_optimizations", True)
