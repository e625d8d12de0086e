"""Penalties, each a table of quadratic pieces and a share of ridge."""
