"""Immutable terms: their operators, text and exact values."""
