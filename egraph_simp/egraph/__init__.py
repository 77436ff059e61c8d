"""Equality saturation in egglog, and extraction from the e-graph."""
