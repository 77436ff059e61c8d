"""A simplifier for GPU index and loop arithmetic."""
