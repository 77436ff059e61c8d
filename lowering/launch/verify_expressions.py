"""Launches two forms of some expressions, and compares both with the exact evaluator."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from egraph_simp.errors import Error
from egraph_simp.lowering.launch import nvrtc, pointwise
from egraph_simp.lowering.launch.check import Check, Counterexample
from egraph_simp.lowering.launch.launcher import choose_backend
from egraph_simp.terms import floats
from egraph_simp.terms.inputs import Reader, Sources, Variables


@dataclass(frozen=True)
class Verification:
    """The verdict on two forms of some expressions. It is true if they agreed."""

    backend: str  # The kernel ran on "cuda" or on "host".
    points: int  # It ran at this many points.
    exhaustive: bool  # The whole domain was compared.
    nvrtc: bool  # NVRTC compiled the source.
    counterexample: Counterexample | None
    source: str = field(repr=False)
    proved: bool = False  # The forms are shown to agree at the other points too.

    @property
    def ok(self) -> bool:
        return self.counterexample is None

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        place = "the GPU" if self.backend == "cuda" else "the host"
        if self.counterexample:
            return f"mismatch (backend {self.backend}) {self.counterexample}"
        extent = ", the whole domain" * self.exhaustive
        compiled = "; NVRTC compiles it" * (self.nvrtc and self.backend == "host")
        points = f"{self.points:,} point{'s' * (self.points != 1)}"
        proof = "; the forms are proved equal" * self.proved
        return f"verified on {place} at {points}{extent}{compiled}{proof}"


def verify(
    before: Sources,
    after: Sources,
    variables: Variables | None = None,
    assume: Sources = (),
    *,
    allow: Iterable[str] = (),
    backend: str | None = None,
    seed: int = 0,
) -> Verification:
    """Checks, by running both as CUDA source, that `after` equals `before` where that is defined.

    `backend` is "cuda" or "host"; by default it is the GPU if there is one. Terms of more than a
    few hundred operations get fewer points. A point at which an expression is undefined, or an
    unbounded value exceeds 64 bits, is compared by the evaluator and not launched. Points at which
    `before` breaks `no_nans` or `no_infs` are skipped.

    >>> print(verify("x // 4", "tdiv(x, 4)", variables={"x": (-3, 3)}, backend="host"))
    mismatch (backend host) at x = -3: expression 1 is -1, but the other form is 0
    """
    if not isinstance(seed, int):
        raise Error(f"seed must be an integer, not {seed!r}")
    backend = choose_backend(backend)
    facts, originals, results = Reader(variables).read(assume, before, after)
    return run_checks([Check(originals, results, facts, floats.permissions(allow), seed)], backend)[
        0
    ]


def run_checks(checks: Sequence[Check], backend: str) -> list[Verification]:
    """Compiles the checks together, which is much faster. They need distinct names."""
    outcomes = pointwise.run([check.job for check in checks], backend)
    return [
        Verification(
            backend,
            check.job.count,
            check.exhaustive,
            nvrtc.available(),
            check.disagreement or check.judge(outcome),
            pointwise.source([check.job]),
            check.proved,
        )
        for check, outcome in zip(checks, outcomes, strict=True)
    ]
