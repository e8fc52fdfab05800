"""The true derivative at a point, with error bars: by autodiff, or by finite differences."""
