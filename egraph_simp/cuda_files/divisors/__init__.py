"""Lets the host prepare the divisors of kernels at each launch, so that the device multiplies.

A division `x / w` becomes `x / by.w`, where `by` is one more parameter of the kernel. That has the
same value for every `x` and `w`, so no range is needed, and no other text of the kernel changes.
"""
