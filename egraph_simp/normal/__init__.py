"""The normal form: sums over atoms, and what the facts prove about them."""
