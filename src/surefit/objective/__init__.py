"""The standardized loss that solvers minimize."""
