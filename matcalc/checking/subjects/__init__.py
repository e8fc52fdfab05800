"""The functions under test. Python, JAX, PyTorch and formulas all appear as a `Subject`."""
