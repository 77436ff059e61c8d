"""Spends fuel on the stages in turn, and keeps the cheapest safe result."""
