import inspect
import subprocess
import sys

import pytest

import matcalc as mc


def test_every_public_name_completes_and_has_help():
    assert {"grad", "check", "least_squares", "identities", "linalg"} <= set(dir(mc))
    assert [name for name in dir(mc) if not inspect.getdoc(getattr(mc, name))] == []


@pytest.mark.slow
def test_nothing_changes_jax_or_needs_an_extra():
    program = """
import sys
import jax
sys.modules.update(matplotlib=None, sklearn=None, pandas=None, polars=None)
before = dict(jax.config.values)
from matcalc import *
least_squares([[0.0], [1.0], [3.0]], [1.0, 2.0, 2.0]).summary()
assert check("x'x", grad("x'x", "x"))
assert {name: jax.config.values[name] for name in before} == before
"""
    subprocess.run([sys.executable, "-c", program], check=True)
