"""Finds cheap programs that compute a set of normal-form values together."""
