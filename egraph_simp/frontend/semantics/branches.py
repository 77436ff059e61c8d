"""`if` statements, and what variables hold after them."""

from __future__ import annotations

from dataclasses import replace

from egraph_simp.frontend.program import Branch, Variable
from egraph_simp.frontend.semantics.keeping import is_unwieldy
from egraph_simp.frontend.semantics.reader import EnclosingReader
from egraph_simp.frontend.semantics.symbols import TypedValue
from egraph_simp.frontend.syntax.tree import Tree, field
from egraph_simp.ir.statements import Opaque, Region, Statement
from egraph_simp.terms import ops
from egraph_simp.terms.c_types import BOOL
from egraph_simp.terms.expr import make


def read_branch(reader: EnclosingReader, tree: Tree) -> bool:
    state, condition = reader.state, field(tree, "condition")
    scanner, node, pieces = reader.condition(reader.file.within(condition)[1:-1])
    facts = [scanner.values.implied(node, o) if node else None for o in (True, False)]
    test = scanner.values.as_type(node, BOOL) if node else None
    state.changing = set()
    then, otherwise = field(tree, "consequence"), tree.child_by_field_name("alternative")
    serial, before = state.serial(), state.values
    regions, ends = [], []
    for arm, fact in zip((then, otherwise), facts, strict=True):
        state.values, jumps = dict(before), False
        with state.nested() as block:
            reader.reread(scanner.written)
            if fact is not None:
                state.learn(fact)
            if arm is then:
                jumps = reader.body(then, condition.end_byte)
            elif arm is not None:
                reader.remark(then.end_byte, arm.start_byte)
                jumps = reader.body(arm.named_children[0], arm.children[0].end_byte)
        regions.append(Region(tuple(block), facts=() if fact is None else (fact,)))
        ends += [] if jumps else [(state.values, fact)]
    keyword = reader.file.text[tree.start_byte : condition.start_byte].split()
    writes = tuple(variable.name for variable in scanner.written)
    origin = Branch(pieces.holes, pieces.mentions, writes, writes, keyword=" ".join(keyword))
    origin = replace(origin, is_braced=then.type == "compound_statement")
    if test is not None:
        origin = replace(origin, only_for=())
    statement: Statement = Opaque((*pieces.parts, *regions), origin=origin)
    state.block.append(statement)
    state.values = before
    if len(ends) == 1 and ends[0][1] is not None:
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
