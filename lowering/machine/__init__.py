"""Chooses the machine instructions and the integer types that compute a term."""
