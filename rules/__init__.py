"""The rule language, its prover, and the built-in rule sets."""
