"""Launches two kernels on the same arrays, and compares what they leave there."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from egraph_simp.errors import Error
from egraph_simp.lowering.launch.faults import Fault
from egraph_simp.lowering.launch.interface import Array, Launch
from egraph_simp.lowering.launch.launcher import choose_backend, compiled
from egraph_simp.lowering.launch.signature import label


@dataclass(frozen=True)
class Comparison:
    """The verdict on two kernels. It is true if nothing differed."""

    backend: str  # It is "cuda" or "host".
    launches: int  # This many launches were run.
    mismatch: str | None = None

    @property
    def ok(self) -> bool:
        return self.mismatch is None

    def __bool__(self) -> bool:
        return self.ok


def compare(
    before: str,
    after: str,
    name: str,
    launches: Iterable[Launch],
    backend: str | None = None,
    *,
    tolerance: float = 0,
    labels: Sequence[str] = (),
    bfloat16: Iterable[int] = (),
    after_name: str | None = None,
) -> Comparison:
    """Runs both sources on each launch.

    A fault of `after` is a mismatch. A fault of `before` proves nothing, so it is an `Error`.
    `labels` names the arguments, and `bfloat16` gives the positions of those that hold such bits.
    """
    backend, halves = choose_backend(backend), set(bfloat16)
    count = elements = 0
    with (
        compiled(before, name, backend, labels) as old,
        compiled(after, after_name or name, backend, labels) as new,
    ):
        for count, launch in enumerate(launches, 1):
            try:
                expected = old(launch)
            except Fault as fault:
                raise Error(f"the original kernel fails in launch {count}: {fault}") from None
            except Error as error:
                raise Error(f"{name}, launch {count}: {error}") from None
            try:
                found = new(launch)
            except Fault as fault:
                return Comparison(backend, count, f"launch {count}: {fault}")
            arrays = [n for n, arg in enumerate(launch.args) if isinstance(arg, np.ndarray)]
            elements += sum(array.size for array in expected)
            for n, *pair in zip(arrays, expected, found, strict=True):
                a, b = map(_widened, pair) if n in halves else pair
                if place := difference(a, b, tolerance):
                    return Comparison(backend, count, f"launch {count}: {label(labels, n)}{place}")
    if not count:
        raise Error("no launch is given, so nothing can be compared")
    if not elements:
        raise Error(f"no launch gives {name} a buffer with an element, so nothing can be compared")
    return Comparison(backend, count)


def difference(expected: Array, found: Array, tolerance: float = 0) -> str | None:
    """Describes the first element whose bits differ.

    Any two NaNs agree, as arithmetic fixes no payload.

    With a `tolerance`, floats may differ by that fraction of the largest finite one expected.
    """
    expected, found = expected.reshape(-1), found.reshape(-1)
    is_float = expected.dtype.kind == "f"
    bits = f"{'u' if expected.itemsize in (1, 2, 4, 8) else 'V'}{expected.itemsize}"
    wrong = np.flatnonzero(expected.view(bits) != found.view(bits))
    if is_float and len(wrong):
        with np.errstate(all="ignore"):
            a, b = expected[wrong].astype(float), found[wrong].astype(float)
            agree = np.isnan(a) & np.isnan(b)
            if tolerance:
                scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
                agree |= np.abs(a - b) <= tolerance * scale
        wrong = wrong[~agree]
    if not len(wrong):
        return None
    at = wrong[0]
    return f"[{at}] is {found[at]!s}, not {expected[at]!s}; {len(wrong)} of {len(found)} differ"


def _widened(bfloat16: Array) -> Array:
    return (bfloat16.reshape(-1).view(np.uint16).astype(np.uint32) << 16).view(np.float32)
