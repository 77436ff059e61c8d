"""Finds the divisors of a kernel that the host could compute from the arguments of a launch."""
