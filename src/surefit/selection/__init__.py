"""Choosing a model: degrees of freedom, noise, criteria and the search."""
