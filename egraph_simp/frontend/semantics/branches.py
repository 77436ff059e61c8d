"""Reads `if` statements, and works out what variables hold after them."""

from __future__ import annotations

from dataclasses import replace

from egraph_simp.frontend.parsing.layout import head_end
from egraph_simp.frontend.parsing.tree import Syntax
from egraph_simp.frontend.program import Branch, Variable
from egraph_simp.frontend.semantics.keeping import is_unwieldy
from egraph_simp.frontend.semantics.reader import EnclosingReader
from egraph_simp.frontend.semantics.state import TypedValue
from egraph_simp.ir.statements import Opaque, Region, Statement
from egraph_simp.terms import ops
from egraph_simp.terms.c_types import BOOL
from egraph_simp.terms.expr import make


def read_branch(reader: EnclosingReader, node: Syntax) -> bool:
    state, file = reader.state, reader.file
    condition, then, otherwise = (*node.parts, None)[:3]
    assert condition and then
    scanner, pieces = reader.condition(condition)
    facts = [scanner.values.implied(condition, outcome) for outcome in (True, False)]
    test = scanner.values.as_type(condition, BOOL)
    state.changing = set()
    serial, before = state.serial(), state.values
    regions, ends = [], []
    for arm, fact in zip((then, otherwise), facts, strict=True):
        state.values, jumps = dict(before), False
        with state.nested() as block:
            reader.reread(scanner.written)
            state.learn(fact)
            if arm is then:
                jumps = reader.body(then, head_end(file, node))
            elif arm is not None:
                keyword = file.after(then.end)
                while keyword.text not in ("else", ""):
                    keyword = file.after(keyword.end)
                reader.remark(then.end, keyword.start)
                jumps = reader.body(arm, keyword.end)
        regions.append(Region(tuple(block), facts=(fact,)))
        ends += [] if jumps else [(state.values, fact)]
    words = [token.text for token in file.between(node.start, condition.start)[:-1]]
    writes = tuple(variable.name for variable in scanner.written)
    origin = Branch(pieces.holes, pieces.mentions, writes, writes, keyword=" ".join(words))
    origin = replace(origin, is_braced=then.kind == "CompoundStmt")
    if test is not None:
        origin = replace(origin, only_for=())
    statement: Statement = Opaque((*pieces.parts, *regions), origin=origin)
    state.block.append(statement)
    state.values = before
    if len(ends) == 1:
        state.assume(ends[0][1])
    for variable, old in list(before.items()):
        _join(reader, variable, old, [values[variable] for values, _ in ends], test, serial)
    return not ends


def _join(
    reader: EnclosingReader,
    variable: Variable,
    old: TypedValue | None,
    ends: list[TypedValue | None],
    test: TypedValue | None,
    serial: int,
) -> None:
    state = reader.state
    if all(value is old for value in ends):
        return
    terms = [v.term for v in ends if v and state.is_older(v.term, serial)]
    if len(terms) == 2 and test is not None:
        terms = [terms[0] if terms[0] is terms[1] else make(ops.WHERE, test.term, *terms)]
    elif len(ends) == 2:
        terms = []
    if terms and variable.type and not is_unwieldy(terms[0]):
        state.values[variable] = TypedValue(terms[0], variable.type)
    else:
        state.reread(variable)
