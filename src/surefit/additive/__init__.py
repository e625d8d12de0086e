"""Curves and pairs: a linear predictor that is a sum of functions of one or two columns."""
