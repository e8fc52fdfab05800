"""A file for each model: its public function, and the fit that it returns."""
