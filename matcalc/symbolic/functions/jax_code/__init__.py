"""What JAX code has and mathematical notation lacks: stopped gradients, and calls left to JAX."""
