"""Differentiate expression graphs."""
