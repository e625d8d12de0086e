"""Data that is read in chunks: once for its moments, and a few times more for a likelihood."""
