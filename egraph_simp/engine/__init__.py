"""Spends fuel on the draft and on rounds in the e-graph, and keeps the cheapest safe result."""
