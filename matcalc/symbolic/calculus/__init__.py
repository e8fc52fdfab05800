"""Differentiate expression graphs.

`differential` applies the textbook rules. For people, the simplifier reads the derivative off
its result. For machines, `autodiff` runs that result forwards or backwards as it stands.
"""
