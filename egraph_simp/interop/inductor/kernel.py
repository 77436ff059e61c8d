"""What the rewriting of a Triton kernel needs to know of it. Nothing here comes from torch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from egraph_simp.terms.c_types import INT, Integer
from egraph_simp.terms.expr import Expr

Shape = tuple[str, ...]
"""The shape of a block, such as `("XBLOCK", "1")`. A scalar has the empty shape."""


class BlockAxis(NamedTuple):
    name: str  # This is a name such as `xindex`.
    mask: str | None  # It is None if no lane lies beyond the end.
    length: Expr | None  # It is None if it is more than integer arithmetic on sizes.
    shape: Shape
    is_reduction: bool = False
    is_loop: bool = False


class SizeArgument(NamedTuple):
    name: str
    value: Expr
    type: Integer
    is_aligned: bool = False  # Triton is told that it is a multiple of 16.


@dataclass(frozen=True)
class TritonSource:
    """All terms are over the graph's symbols, whose names the wrapper knows."""

    body: str
    axes: tuple[BlockAxis, ...]
    pointers: frozenset[str]
    index_type: Integer = INT
    arguments: tuple[SizeArgument, ...] = ()
    positive: tuple[Expr, ...] = ()  # These are at least 1 whenever the kernel runs.
    limited: tuple[Expr, ...] = ()  # These fit the index type.
    has_small_buffers: bool = False  # The offset of each element that is accessed fits an `int`.
    has_wrapper: bool = True  # Python code before the launch can compute further arguments.
    taken_names: frozenset[str] = frozenset()  # Not every scalar argument is an integer size.
