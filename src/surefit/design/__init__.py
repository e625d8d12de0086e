"""From the columns of a table to the terms of a model."""
