"""Gradient descent and Newton's method, for any kernel."""
