"""Differentiate expression graphs.

`differential` applies the textbook rules. To print a derivative, the simplifier reads it off the
differential. To compute one, `autodiff` runs the unsimplified differential in forward or reverse
mode.
"""
