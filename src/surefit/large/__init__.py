"""Data that is read once, in chunks, and fitted from its moments."""
