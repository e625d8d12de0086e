"""How well a model will predict new rows, from rows that it did not see."""
