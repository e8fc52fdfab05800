"""Compile an expression to array code. A kernel is the JAX code, for known sizes, jitted.

| Modules | Their job |
|---|---|
| `planning/`, `steps`, `work` | Turn an expression into the cheapest graph of array steps: a plan |
| `xla/`, `promotion` | Rewrite a plan for XLA, and for complex operands |
| `source`, `libraries` | Print a plan as Python for NumPy, JAX or PyTorch |
| `kernel`, `binding` | Check a call's values, and run the jitted code on them |
| `export` | Make a stand-alone module of the code |
"""
