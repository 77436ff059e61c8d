"""Prints maps in the spelling that they came in, with one layout for each spelling."""

from __future__ import annotations

from collections.abc import Sequence

from egraph_simp.interop.maps.dialect import MapDialect
from egraph_simp.interop.maps.layout import ATOM, Fragment, called, laid_out, text
from egraph_simp.interop.maps.parts import MapParts
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr

_SUM, _PRODUCT, _PREFIX = range(3)


def map_text(parts: MapParts) -> str:
    dialect = parts.dialect
    alias = f"{dialect.alias} = " if dialect.alias else ""
    return f"{alias}{dialect.opening}{parts.state or _body(parts)}{dialect.closing}"


def _body(parts: MapParts) -> str:
    dialect = parts.dialect

    def listed(terms: Sequence[Expr], brackets: str) -> str:
        inside = ", ".join(term_text(term, dialect) for term in terms)
        return f"{brackets[0]}{inside}{brackets[1]}" if terms or brackets == "()" else ""

    variables = listed(parts.dims, "()") + listed(parts.symbols, "[]") + listed(parts.runtime, "{}")
    head = f"{variables} -> {listed(parts.results, '()')}"
    if dialect.mlir or not (parts.variables or parts.constraints):
        return head
    entries = []
    for expr, low, high in [*((v, v.low, v.high) for v in parts.variables), *parts.constraints]:
        assert high is not None
        end = f"{high + 1})" if dialect.half_open else f"{high}]"
        entries.append(f"{term_text(expr, dialect)} in [{low}, {end}")
    if dialect.is_simplified is not None:
        entries.append(f"is_simplified: {str(dialect.is_simplified).lower()}")
    blank = " " if dialect.opening else "\n"
    separator = "," * dialect.commas + blank
    return f"{head}{separator}domain:{blank}{separator.join(entries)}"


def term_text(term: Expr, dialect: MapDialect) -> str:
    signs = {ops.MUL: "*", ops.DIV: dialect.division, ops.MOD: "mod", ops.CEILDIV: "ceildiv"}

    def spell(node: Expr, *operands: Fragment) -> Fragment:
        op = node.op
        if not operands:
            return text(_PREFIX if op is ops.CONST and node.value < 0 else ATOM, str(node.value))
        if op is ops.ABS:  # It occurs only as a modulus, whose sign `mod` ignores.
            return operands[0]
        if op is ops.NEG:
            return text(_PREFIX, "-", operands[0].at(ATOM))
        a, b = operands
        if op in signs:
            return text(_PRODUCT, a.at(_PREFIX), f" {signs[op]} ", b.at(_PREFIX))
        if op in (ops.ADD, ops.SUB):
            return text(_SUM, a, f" {op.symbol} ", b.at(_PRODUCT))
        return called(op.symbol, a, b)

    return laid_out(term, spell)
