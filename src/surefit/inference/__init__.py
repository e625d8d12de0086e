"""Which predictors can be believed: intervals, tests and false discovery rates."""
