"""Proofs and counterexamples by Z3. Importing `check` does not import the solver."""
