"""Windows, pruning, factors and calibration, on arrays of numbers."""
