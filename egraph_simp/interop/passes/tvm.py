"""A TVM pass that simplifies all the indices and conditions of a lowered `PrimFunc` together."""

from __future__ import annotations

import itertools
import logging
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import tvm
from tvm import ir, tirx
from tvm_ffi import structural_equal, structural_map, structural_mutate

from egraph_simp.errors import Error
from egraph_simp.fuel import DEFAULT_FUEL
from egraph_simp.interop.objects import tvm_vectors
from egraph_simp.interop.objects.tvm import arithmetic_operands, from_tvm, handle, to_tvm
from egraph_simp.interop.passes.joint import PeerKernel, cheaper_nodes
from egraph_simp.ir.statements import USUAL_TRIPS
from egraph_simp.rules.sets import RuleSet
from egraph_simp.simplifier import Simplifier

__all__ = ["SimplifyIndices", "pipeline"]

_log = logging.getLogger("egraph_simp.tvm")
_NUMBERS = itertools.count()
_REWRITTEN = (tirx.BufferStore, tirx.Bind, tirx.IfThenElse, tirx.Evaluate)
_MAX_DEPTH = 6  # A deeper loop is weighted as this one is.


def SimplifyIndices(*, fuel: float = DEFAULT_FUEL, rules: RuleSet | None = None) -> Any:
    """Returns a `PrimFuncPass`. A later pass of TVM's own simplifier may undo what it gains."""
    Simplifier(fuel=fuel, rules=rules)

    def transform(function: Any, module: Any, context: Any) -> Any:
        try:
            return function.with_body(_simplified(function.body, fuel, rules), function.span)
        except Error as error:
            _log.info("A function stays as it is: %s", error)
            return function

    return tirx.transform.prim_func_pass(transform, opt_level=0, name="egraph_simp.SimplifyIndices")


def pipeline(
    base: str = "default", *, fuel: float = DEFAULT_FUEL, rules: RuleSet | None = None
) -> str:
    """Registers TVM's pipeline `base` with the pass at its end, and returns a name for `build`."""
    last, name = SimplifyIndices(fuel=fuel, rules=rules), f"egraph_simp_{next(_NUMBERS)}"

    def passes() -> tuple[Any, ...]:
        lowering, *finishing = tirx.get_tir_pipeline(base)
        return tvm.transform.Sequential([lowering, last]), *finishing

    passes()  # An unknown base fails now.
    tirx.compilation_pipeline.PIPELINE_MAP[name] = passes
    return name


class _TirIndex(NamedTuple):
    """One place where integer arithmetic is used."""

    value: Any  # The variables of `Bind` statements are written out in it.
    loops: tuple[int, ...]  # These are the loops around it whose ends are not constants.
    bound_to: int | None  # It may be the whole value of this variable.


def _simplified(body: Any, fuel: float, rules: RuleSet | None) -> Any:
    survey = _Survey()
    survey.walk(body)
    # What holds in a loop that may never run holds nowhere else, so its indices go together.
    groups = defaultdict(list)
    for place, index in enumerate(survey.indices):
        if index.bound_to is None or index.bound_to in survey.used:
            groups[index.loops].append(place)
    kernel = PeerKernel(lambda nodes: from_tvm(nodes, survey.ranges()), to_tvm, survey.runs)
    results: dict[int, Any] = {}
    for places in groups.values():
        nodes = cheaper_nodes([survey.indices[n].value for n in places], kernel, fuel, rules)
        results.update(zip(places, nodes, strict=True) if nodes else ())
    if not results:
        return body
    numbers = itertools.count()
    body = _Survey(lambda node: results.get(next(numbers), node)).walk(body)
    return _without_unused(body)


def _without_unused(body: Any) -> Any:
    """Removes the `Bind` statements of integers that nothing reads any more."""
    while True:
        survey = _Survey(reads_through=False)
        survey.walk(body)
        unused = survey.values.keys() - survey.used

        def kept(sequence: Any, unused: set[int] = unused) -> Any:
            rest = [
                s for s in sequence.seq if not (type(s) is tirx.Bind and handle(s.var) in unused)
            ]
            return sequence if len(rest) == len(sequence.seq) else tirx.stmt_seq(*rest or [0])

        before, body = body, structural_map(body, (tirx.SeqStmt, kept))
        if body.same_as(before):
            return body


class _Survey:
    """Walks statements in order. It notes each index, and puts in its place what `new` returns."""

    def __init__(
        self, new: Callable[[Any], Any] = lambda node: node, reads_through: bool = True
    ) -> None:
        self.indices: list[_TirIndex] = []
        self.values: dict[int, Any] = {}  # Each `Bind` of plain arithmetic has its value here.
        self.used: set[int] = set()  # Something other than an index reads these variables.
        self._new, self._reads_through = new, reads_through
        self._spans: dict[int, tuple[Any, Any]] = {}
        self._depths: dict[int, int] = {}
        self._plain: dict[int, tuple[Any, bool]] = {}  # The node is kept, or its handle may recur.
        self._loops: tuple[int, ...] = ()
        self._depth, self._is_rewriting = 0, False

    def walk(self, body: Any) -> Any:
        return structural_mutate(body, [(tirx.Stmt, self._statement), (ir.Expr, self._expression)])

    def ranges(self) -> dict[Any, Any]:
        return {var: span for var, span in self._spans.values() if span is not None}

    def runs(self, var: Any) -> float:
        if isinstance(var, tirx.Var):
            return float(USUAL_TRIPS ** min(self._depths.get(handle(var), 0), _MAX_DEPTH))
        deepest = min(max(self._depths.values(), default=0), _MAX_DEPTH)
        return float(USUAL_TRIPS**deepest * tvm_vectors.lanes_of(var))

    def _statement(self, statement: Any, mutator: Any) -> Any:
        outer = self._loops, self._depth, self._is_rewriting
        self._is_rewriting = isinstance(statement, _REWRITTEN)
        try:
            if isinstance(statement, tirx.Bind):
                return self._bind(statement, mutator)
            if isinstance(statement, tirx.For):
                self._depth += statement.kind != tirx.ForKind.THREAD_BINDING
                self._enter(statement.loop_var, statement.min, statement.extent)
            elif isinstance(statement, tirx.AttrStmt) and statement.attr_key == "thread_extent":
                self._enter(statement.node.var, tirx.const(0, statement.value.ty), statement.value)
            return mutator.default_mutate(statement)
        finally:
            self._loops, self._depth, self._is_rewriting = outer

    def _enter(self, var: Any, first: Any, count: Any) -> None:
        key, span = handle(var), None
        if self._is_plain(first) and self._is_plain(count):
            span = ir.Range.from_min_extent(self._written_out(first), self._written_out(count))
        if key in self._spans and not structural_equal(self._spans[key][1], span):
            span = None  # The variable serves several loops.
        self._spans[key], self._depths[key] = (var, span), self._depth
        if not (isinstance(first, tirx.IntImm) and isinstance(count, tirx.IntImm)):
            self._loops += (key,)

    def _bind(self, statement: Any, mutator: Any) -> Any:
        key, value = handle(statement.var), statement.value
        if key in self._depths:
            raise Error(f"{statement.var} is bound twice")
        self._depths[key] = self._depth
        if self._is_plain(value):
            self.values[key] = self._written_out(value)
            new = self._index(value, key)
        else:
            new = mutator.mutate(value)
        return statement if new.same_as(value) else tirx.Bind(statement.var, new, statement.span)

    def _expression(self, node: Any, mutator: Any) -> Any:
        if isinstance(node, tirx.Var):
            self.used.add(handle(node))
            # A buffer is a variable too, and another shape would make it another buffer.
            outer, self._is_rewriting = self._is_rewriting, False
            node = mutator.default_mutate(node)
            self._is_rewriting = outer
            return node
        # A ramp stays a ramp, which TVM loads at once.
        is_vector = isinstance(node, tirx.Ramp | tirx.Broadcast)
        if (
            self._is_rewriting
            and not is_vector
            and self._is_plain(node)
            and arithmetic_operands(node)
        ):
            return self._index(node, None)
        return mutator.default_mutate(node)

    def _index(self, node: Any, bound_to: int | None) -> Any:
        if not self._reads_through:
            structural_map(node, (tirx.Var, self._note))
        self.indices.append(_TirIndex(self._written_out(node), self._loops, bound_to))
        return self._new(node)

    def _note(self, var: Any) -> Any:
        self.used.add(handle(var))
        return var

    def _written_out(self, node: Any) -> Any:
        return structural_map(node, (tirx.Var, lambda var: self.values.get(handle(var), var)))

    def _is_plain(self, node: Any) -> bool:
        """Whether it is integer arithmetic on variables and constants alone."""
        if handle(node) not in self._plain:
            operands = arithmetic_operands(node)
            self._plain[handle(node)] = (
                node,
                operands is not None and all(map(self._is_plain, operands)),
            )
        return self._plain[handle(node)][1]
