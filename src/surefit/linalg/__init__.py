"""The predictors as a standardized matrix, dense or sparse, and factorizations."""
