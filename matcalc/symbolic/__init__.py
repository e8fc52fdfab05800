"""Formulas: build, parse, differentiate, simplify, print and compile."""
