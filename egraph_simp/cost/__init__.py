"""Cost models: what an operation weighs, and what a set of terms costs together."""
