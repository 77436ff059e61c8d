"""A rewrite over the graph of a tinygrad kernel, which simplifies all its indices together."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import Iterator
from typing import Any

from tinygrad import codegen
from tinygrad.dtype import dtypes
from tinygrad.helpers import Context
from tinygrad.uop.ops import Ops, PatternMatcher, UPat

from egraph_simp.errors import Error
from egraph_simp.fuel import DEFAULT_FUEL
from egraph_simp.interop.objects.origins import Origin
from egraph_simp.interop.objects.tinygrad import from_tinygrad, is_operation, to_tinygrad
from egraph_simp.interop.passes.joint import PeerKernel, cheaper_nodes
from egraph_simp.ir.statements import USUAL_TRIPS
from egraph_simp.rules.sets import RuleSet
from egraph_simp.simplifier import Simplifier
from egraph_simp.terms.expr import Expr

__all__ = ["enabled", "index_matcher", "simplify_indices"]

_log = logging.getLogger("egraph_simp.tinygrad")
_LOOPS = (Ops.RANGE, Ops.SPECIAL)


def simplify_indices(sink: Any, *, fuel: float = DEFAULT_FUEL, rules: RuleSet | None = None) -> Any:
    """Returns the graph with cheaper indices and gates, or the same graph if there are none."""
    Simplifier(fuel=fuel, rules=rules)
    nodes, indices = list(sink.toposort()), set()
    for node in nodes:
        if _is_arithmetic(node) and all(source in indices for source in node.src[: _arity(node)]):
            indices.add(node)
    users = [node for node in nodes if node not in indices]
    roots = dict.fromkeys(s for node in users for s in node.src if s in indices and is_operation(s))
    loops = sorted((n for n in indices if n.op is Ops.RANGE), key=lambda loop: loop.arg[:-1])
    runs = {loop: float(USUAL_TRIPS ** min(depth, 6)) for depth, loop in enumerate(loops, 1)}
    kernel = PeerKernel(from_tinygrad, to_tinygrad, lambda node: runs.get(node, 1), _is_entered)
    try:
        results = cheaper_nodes(list(roots), kernel, fuel, rules) if roots else None
    except Error as error:
        _log.info("A kernel stays as it is: %s", error)
        return sink
    if results is None:
        return sink
    image = dict(zip(roots, results, strict=True))
    for node in users:
        image[node] = node.replace(src=tuple(image.get(source, source) for source in node.src))
    return image[sink]


def index_matcher(*, fuel: float = DEFAULT_FUEL, rules: RuleSet | None = None) -> Any:
    """Returns `simplify_indices` as a `PatternMatcher`, for `graph_rewrite`."""
    Simplifier(fuel=fuel, rules=rules)
    rewrite = functools.partial(simplify_indices, fuel=fuel, rules=rules)
    return PatternMatcher([(UPat(Ops.SINK, name="sink"), _without_closure(rewrite))])


def _without_closure(rewrite: Any) -> Any:
    """tinygrad refuses a function with a closure, but not one with a default."""
    return lambda sink, rewrite=rewrite: rewrite(sink)


@contextlib.contextmanager
def enabled(*, fuel: float = DEFAULT_FUEL, rules: RuleSet | None = None) -> Iterator[None]:
    """Adds the rewrite to each kernel that is compiled in the block.

    It runs after tinygrad's last symbolic step, which would undo it, and after loads have become
    vectors. tinygrad's cache of programs does not know of it, so the block has a cache of its own.
    """
    step, programs = codegen.pm_cast_float_alu, dict(codegen.to_program_cache)
    codegen.pm_cast_float_alu = step + index_matcher(fuel=fuel, rules=rules)
    codegen.to_program_cache.clear()
    try:
        with Context(PARALLEL=0):  # A worker process would compile without the rewrite.
            yield
    finally:
        codegen.pm_cast_float_alu = step
        codegen.to_program_cache.clear()
        codegen.to_program_cache.update(programs)


def _is_arithmetic(node: Any) -> bool:
    if not (dtypes.is_int(node.dtype) or node.dtype in (dtypes.bool, dtypes.weakint)):
        return False
    is_leaf = node.op in (Ops.CONST, *_LOOPS) or node.is_variable
    return (is_leaf or is_operation(node)) and not node.is_invalid and not node._shape


def _arity(node: Any) -> int:
    """A variable's source is its shape, which is no integer."""
    return 0 if node.is_variable else len(node.src)


def _is_entered(fact: Expr) -> bool:
    """`i < n` says that `n` is positive, which is false outside a loop that may not run."""
    origin = fact.args[0].origin if not fact.args[0].args else None
    return not isinstance(origin, Origin) or bool(origin.node.src[0].vmin >= 1)
