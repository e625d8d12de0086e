"""Families: what a response is, and the loss that fits it."""
