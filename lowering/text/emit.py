"""Terms to C++ expressions, for a function or for the statements of a kernel."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from egraph_simp.errors import Error
from egraph_simp.lowering.machine import temporaries
from egraph_simp.lowering.machine.widths import (
    I32,
    I64,
    OTHER_TYPES,
    U64,
    CType,
    Facts,
    Range,
    Widths,
    common_type,
)
from egraph_simp.lowering.text import floats, integers
from egraph_simp.lowering.text.code import Code, cast, choice, infix, literal, prefix
from egraph_simp.lowering.text.names import Names
from egraph_simp.lowering.text.preamble import preamble
from egraph_simp.terms import ops
from egraph_simp.terms.custom import UserOp
from egraph_simp.terms.expr import Expr, postorder, substitute
from egraph_simp.terms.floats import KEEPS_BITS
from egraph_simp.terms.types import BOOL, INT

_ONE_CALL = re.compile(r"[\w:]+\([\w{}, ]*\)")
_LOGIC = {ops.AND: "&&", ops.OR: "||", ops.EQ: "==", ops.NE: "!="}


class Emitter:
    """Emits terms over the variables that have been bound."""

    def __init__(self, names: Names | None = None, allow: Collection[str] = ()) -> None:
        self.names = names or Names()
        self.assumed: dict[Expr, Range] = {}  # terms with no bound, and the range that they get
        self._allow = allow
        self._bound: dict[Expr, Code] = {}
        self._bound_ranges: dict[Expr, Range] = {}
        self._emitted: list[str] = []

    def bind(self, term: Expr, text: str, ctype: CType) -> None:
        """From now on `text`, which needs no brackets, is the term's exact value."""
        self._bound[term] = Code(text, I32 if 0 < ctype.bits < 32 else ctype)
        self._emitted.append(ctype.name)
        if ctype.bits:
            self._bound_ranges[term] = ctype.range

    def declare(self, var: Expr, facts: Facts) -> Code:
        """Binds a variable to an identifier, of the type that its bounds ask for."""
        widths = Widths([var], [var], facts, {})
        self.assumed |= widths.assumed
        self.bind(var, self.names.of(var.value), widths.ctype(var))
        self._bound_ranges |= widths.range
        return self._bound[var]

    def ctype(self, term: Expr, facts: Facts) -> CType:
        """The narrowest type that holds the term."""
        (term,) = _unfolded([term])
        return self._widths(postorder([term], self._bound), [term], facts).ctype(term)

    def preamble(self) -> str:
        """The includes and helper functions that all code so far needs."""
        return preamble("\n".join(self._emitted))

    def emit(
        self,
        roots: Sequence[Expr],
        facts: Any,
        share: bool = True,
        into: CType | None = None,
        *,
        implicit: bool = False,
    ) -> tuple[list[str], list[Code]]:
        """Declarations of temporaries, and then code for each root.

        `facts` gives `bounds(term)`, and with `share` also `is_safe(term)`. Without `share` there
        are no temporaries. `into` converts integer roots as C does, modulo its size. With
        `implicit` the last conversion is left to C, as in an assignment or a subscript.
        """
        roots = _unfolded(roots)
        nodes = postorder(roots, self._bound)
        widths = self._widths(nodes, roots, facts, max(into.bits, 32) if into and into.bits else 0)
        self.assumed |= widths.assumed
        named, speculated = temporaries.choose(nodes, roots, facts.is_safe) if share else ((), ())
        observed = () if "ignore_nan_payload" in self._allow else _observed(nodes, roots)
        lines: list[str] = []
        codes: dict[Expr, Code] = {}
        for node in nodes:
            args = [codes.get(a) or self._bound[a] for a in node.args]
            code = self._node(node, args, widths, node in speculated, node in observed)
            if node in named:
                name, ctype = self.names.fresh(), widths.ctype(node)
                lines.append(f"const {ctype.name} {name} = {cast(code, ctype).text};")
                code = Code(name, ctype, exact=node not in widths.wrapped)
            codes[node] = code
        results = [
            _result(r, codes.get(r) or self._bound[r], widths, into, implicit) for r in roots
        ]
        self._emitted += [*lines, *(code.text for code in results)]
        return lines, results

    def _widths(
        self, nodes: Sequence[Expr], roots: Sequence[Expr], facts: Facts, root_bits: int = 0
    ) -> Widths:
        used = (*roots, *(arg for node in nodes for arg in node.args))
        given = {term: self._bound_ranges[term] for term in used if term in self._bound_ranges}
        return Widths(nodes, roots, facts, given, root_bits)

    def _node(
        self, node: Expr, args: list[Code], widths: Widths, speculated: bool, observed: bool
    ) -> Code:
        op, kind = node.op, node.type
        if op is ops.VAR:
            raise Error(f"the variable {node.value} is not declared")
        if op is ops.CONST:
            return _constant(node)
        if isinstance(op, UserOp):
            return _spelt(node, op, args, widths)
        if op is ops.WHERE and kind is not INT:
            return choice(args[0], args[1], args[2], args[1].ctype)
        if op is ops.NOT:
            return prefix("!", args[0])
        if op in _LOGIC and node.args[0].type is BOOL:
            return infix(args[0], _LOGIC[op], args[1], args[0].ctype)
        if kind.is_float or node.args[0].type.is_float:
            if node.args[0].type is INT and node.args[0] not in widths.wrapped:
                args = [cast(args[0], widths.ctype(node.args[0]))]
            return floats.operation(node, args, observed, self._allow)
        return integers.operation(node, args, widths, speculated)


def _constant(node: Expr) -> Code:
    if node.type is INT:
        return literal(node.value)
    if node.type is BOOL:
        return Code("true" if node.value else "false", OTHER_TYPES[BOOL])
    return floats.constant(node.type, node.value)


def _result(root: Expr, code: Code, widths: Widths, into: CType | None, implicit: bool) -> Code:
    if root.type is not INT:
        return code
    if not (into and into.bits and code.ctype.bits >= into.bits):
        code = integers.exactly(code, root, widths)
    return code if implicit else cast(code, into or widths.ctype(root))


def _unfolded(roots: Sequence[Expr]) -> list[Expr]:
    """With definitions in place of the users' operators that have no CUDA spelling."""
    while calls := {
        node: node.op.instantiate(node.args)
        for node in postorder(roots)
        if isinstance(node.op, UserOp) and not node.op.cuda
    }:
        roots = substitute(roots, calls)
    return list(roots)


def _spelt(node: Expr, op: UserOp, args: Iterable[Code], widths: Widths) -> Code:
    """Integer operands come in one type that holds all values of the definition, signed if it can.

    A spelling that is only a call, such as `__umul64hi({a}, {b})`, is not given 128 bits for them.
    """
    ranges = [widths.range[term] for term in (node, *node.args) if term.type is INT]
    inner = widths.inner[node]
    if not _ONE_CALL.fullmatch(op.cuda or "") or any(t.holds(*inner) for t in (I64, U64)):
        ranges += inner
    ctype = next((t for t in (I32, I64) if t.holds(*ranges)), None) or common_type(node, *ranges)
    texts = [
        (cast(integers.exactly(code, term, widths), ctype) if term.type is INT else code).text
        for code, term in zip(args, node.args, strict=True)
    ]
    return cast(Code(op.spell(texts), CType("auto")), widths.ctype(node))


def _observed(nodes: Sequence[Expr], roots: Sequence[Expr]) -> set[Expr]:
    """The terms whose bits reach a result or an integer unchanged."""
    observed = set(roots)
    for node in reversed(nodes):
        passes_on = node.op.family in KEEPS_BITS and node in observed
        if passes_on or node.op.family == "bits" or isinstance(node.op, UserOp):
            observed.update(node.args)
    return observed
