"""Reads statements into the IR, following each integer variable's value as a term."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from egraph_simp.frontend.parsing.layout import LOOPS
from egraph_simp.frontend.parsing.tokens import Token, directive, tokenize
from egraph_simp.frontend.parsing.tree import Syntax
from egraph_simp.frontend.program import (
    Hole,
    Reading,
    Remark,
    Text,
    Variable,
    Verbatim,
    assignment,
    braces,
)
from egraph_simp.frontend.semantics import arithmetic
from egraph_simp.frontend.semantics.arithmetic import Unknown
from egraph_simp.frontend.semantics.branches import read_branch
from egraph_simp.frontend.semantics.helpers import Execution, is_assumption, step_of
from egraph_simp.frontend.semantics.keeping import is_unwieldy, stays_in_variable
from egraph_simp.frontend.semantics.local_variables import read_declaration
from egraph_simp.frontend.semantics.loops import read_loop, unwrapped
from egraph_simp.frontend.semantics.mentions import named
from egraph_simp.frontend.semantics.state import State, TypedValue, Write
from egraph_simp.frontend.semantics.text import Pieces, Scanner
from egraph_simp.frontend.semantics.values import Values
from egraph_simp.ir.statements import Opaque
from egraph_simp.terms.expr import Expr, variables_of

MAX_NESTING = 40
_SUBSCRIPTS = ("ArraySubscriptExpr", "CallExpr")
_JUMPS = {"BreakStmt": "break", "ContinueStmt": "continue"}
_CALLED = {
    "SwitchStmt": "a switch",
    "CXXForRangeStmt": "a range-based for",
    "GCCAsmStmt": "inline PTX",
}


class StatementReader:
    def __init__(self, state: State) -> None:
        self.state, self.file = state, state.file
        self.pragmas: tuple[str, ...] = ()  # These stand before the loop that is being entered.
        self._shares_line = False

    def statements(self, nodes: Sequence[Syntax], start: int, end: int) -> bool:
        """Reads the statements and what lies between them. True if they always jump away."""
        jumps = False
        for node in nodes:
            gap, cut = self.file.between(start, node.start), node.start
            is_loop = node.kind in LOOPS or node.kind in ("CXXForRangeStmt", "Sealed")
            while is_loop and gap and directive(gap[-1])[0] == "pragma":
                self.pragmas, cut = (gap[-1].text.strip(), *self.pragmas), gap.pop().start
            self.remark(start, cut)
            self._shares_line = "\n" not in self.file.text[start : node.start]
            self._shares_line &= node is not nodes[0]
            jumps |= self.statement(node)
            start = node.end
        self.remark(start, end)
        return jumps

    def body(self, node: Syntax, start: int) -> bool:
        """Reads the statement that a condition or loop governs, whose head ends at `start`."""
        if node.kind != "CompoundStmt":
            return self.statements([node], start, node.end)
        self.remark(start, node.start)
        return self.statements(node.parts, node.start + 1, node.end - 1)

    def statement(self, node: Syntax) -> bool:
        state, kind = self.state, node.kind
        state.position = node.start
        if state.nesting > MAX_NESTING:
            self.verbatim(node, f"code nested more than {MAX_NESTING} deep")
        elif kind in ("ExprStmt", "NullStmt"):
            for inner in node.parts:
                self.expression(inner)
        elif kind == "DeclStmt":
            read_declaration(self, node)
        elif kind == "ReturnStmt" or kind in _JUMPS:
            self.verbatim(node, is_simple=True)
            return True
        elif kind == "CompoundStmt":
            serial = state.serial()
            with state.nested() as block:
                jumps = self.body(node, node.start)
            state.block.append(braces(tuple(block)))
            self.forget_since(serial)
            return jumps
        elif kind == "IfStmt":
            return read_branch(self, node)
        elif kind == "ForStmt" and (outputs := self._unrolled(node)):
            self.pragmas = ()
            self._set_all(outputs, node)
        elif once := unwrapped(node):
            self.pragmas = ()
            self.body(once, once.start)
        elif kind in LOOPS:
            read_loop(self, node)
        else:
            what = node.sign or _CALLED.get(kind, "a statement of this kind")
            self.verbatim(node, None if what == "assert" else what)
        return False

    def _unrolled(self, loop: Syntax) -> Mapping[Variable, TypedValue]:
        """Returns what a short `for` over an array leaves in variables, if it does nothing else."""
        values = Values(self.state)
        arrays = (n.operands[0] for n in loop.walk() if n.kind in _SUBSCRIPTS and n.operands)
        if any((array := values.variable(node)) and array.fields for node in arrays):
            with suppress(Unknown):
                return Execution(values).loop(loop)
        return {}

    def forget_since(self, serial: int) -> None:
        """At the end of a block, rereads each variable whose term needs what the block defined."""
        for variable, value in list(self.state.values.items()):
            if value and not self.state.is_older(value.term, serial):
                self.state.reread(variable)

    def changes_within(self, *nodes: Syntax) -> None:
        """The variables that an expression changes on the way have no value while it is read."""
        inner = (inner for node in nodes for inner in node.walk())
        targets = [own.bare for n in inner if n.is_assignment for own in n.operands[:1]]
        found = (self.state.variables.get(target.entity) for target in targets if target.entity)
        self.state.changing = {variable for variable in found if variable}

    def condition(self, node: Syntax) -> tuple[Scanner, Pieces]:
        scanner = Scanner(Values(self.state))
        self.changes_within(node)
        scanner.condition(node)
        pieces = scanner.pieces(node.start, node.end)
        self._note_jumps(pieces)
        return scanner, pieces

    def expression(self, root: Syntax) -> None:
        nodes = [root.written] if root.is_expression else []
        while nodes and nodes[0].kind == "BinaryOperator" and nodes[0].sign == ",":
            nodes[:1] = [operand.written for operand in nodes[0].operands]
        for node in nodes:
            self.state.position = node.start
            self.changes_within(*node.operands, *node.parts)
            self._effect(node)

    def emit(self, scanner: Scanner, pieces: Pieces, origin: Text | None = None) -> None:
        origin = origin or Text()
        origin = replace(
            origin,
            holes=pieces.holes,
            mentions=pieces.mentions,
            writes=(*origin.writes, *(variable.name for variable in scanner.written)),
            hides=(*origin.writes, *(variable.name for variable in self.state.changing)),
            shares_line=self._shares_line,
        )
        self._shares_line = False
        self._note_jumps(pieces)
        self.state.block.append(Opaque(pieces.parts, origin=origin))
        self.reread(scanner.written)

    def reread(self, variables: Iterable[Variable]) -> None:
        self.state.changing = set()
        for variable in variables:
            if variable in self.state.values:
                self.state.reread(variable)

    def remark(self, start: int, end: int) -> None:
        text = self.file.text[start:end]
        if text.strip() or text.count("\n") > 1:
            block, about = self.state.block, None
            last = next(
                (s.origin for s in reversed(block) if not isinstance(s.origin, Reading)), None
            )
            first, newline, _ = text.partition("\n")
            if isinstance(last, Text) and last.only_for and newline and "\\" not in first:
                about = last.only_for[0] if first.lstrip().startswith("//") else None
            block.append(Opaque((), jumps=False, origin=Remark(text, about)))

    def _note_jumps(self, pieces: Pieces) -> None:
        """Any `break` or `continue` in kept text is taken to belong to the loop around it."""
        state = self.state
        if state.loops:
            text = " ".join(part for part in pieces.parts if isinstance(part, str))
            words = state.configuration.sources.macros.reached(t.text for t in tokenize(text))
            state.findings.jumps |= {
                (state.loops[-1].position, w) for w in _JUMPS.values() if w in words
            }

    def _effect(self, node: Syntax) -> None:
        state, inner = self.state, node.bare
        scanner = Scanner(values := Values(state))
        with suppress(Unknown):
            if inner.is_assignment:
                self._assign(values, inner)
                return
            if is_assumption(inner):
                self._promise(scanner, node, [values.implied(inner.operands[0], True)])
                return
            call = Execution(values)
            if changed := call.call(inner).changed:
                self._set_all(changed, node)
                return
            if call.promises:
                self._promise(scanner, node, call.promises)
                return
        scanner.read(node)
        self.emit(scanner, scanner.pieces(node.start, node.end))

    def _promise(self, scanner: Scanner, node: Syntax, facts: Sequence[Expr]) -> None:
        # Once it has been used, a promise about a local variable is not worth keeping it.
        pieces = scanner.pieces(node.start, node.end)
        if all(v.is_parameter or v.position < 0 for v in pieces.mentions):
            self.emit(scanner, pieces)
        for fact in facts:
            self.state.promise(fact)

    def _assign(self, values: Values, node: Syntax) -> None:
        state, target, (sign, step) = self.state, node.operands[0], step_of(node)
        variable = values.variable(target)
        if variable not in state.values or variable.is_const or variable in state.changing:
            raise Unknown
        value, total, source = values.required(step), step.bare, node if sign else step
        if sign:
            value = arithmetic.binary(state, sign, values.required(target), value)
        elif total.kind == "BinaryOperator" and values.variable(total.operands[0]) is variable:
            sign, step = total.sign, total.operands[1]
        self.store(variable, value, source)
        write = Write()
        if state.loops and sign in ("+", "-"):
            loop = state.loops[-1]
            is_certain = state.nesting == loop.nesting
            write = Write(step.written, sign == "-", is_certain, loop.is_in_update)
        state.record_write(variable, write)

    def store(
        self, variable: Variable, value: TypedValue, source: Syntax, specifiers: str | None = None
    ) -> None:
        """The `source` is the right side of a plain `=`, or else all the code that sets it."""
        state, kind = self.state, variable.type
        assert kind is not None
        term = arithmetic.exact(state, arithmetic.convert(state, value, kind)).term
        is_right_side = self.file.before(source.start).text == "=" and source.is_expression
        is_right_side &= source.written.kind != "InitListExpr" and source.end > source.start
        hole = Hole(term, kind, state.line, "auto" in (specifiers or "").split(), precedence=1)
        state.spot(source, hole, is_right_side)
        if variable in state.cells:
            state.values[variable] = TypedValue(term, kind)
            if state.nesting != state.cells[variable] or is_unwieldy(term):
                state.escape(variable)
            return
        state.block.append(assignment(variable, term, specifiers, state.line))
        state.values[variable] = TypedValue(term, kind)
        self._shares_line = False
        if is_unwieldy(term) or (state.loops and state.loops[-1].is_in_update):
            state.reread(variable, state.bounds(term))
        elif not (state.loops or state.in_place) and stays_in_variable(state, term):
            atom = state.reread(variable, state.bounds(term), definition=term)
            if state.uniform.issuperset(variables_of([term])):
                state.uniform.add(atom)
        elif variable.position not in state.findings.reassigned or (
            term.args and all(own != variable.position for _, own in state.findings.writes)
        ):
            state.names.setdefault(term, variable.name)

    def _set_all(self, outputs: Mapping[Variable, TypedValue], source: Syntax) -> None:
        """The assignments happen in turn, and only the old values of the others are meant."""
        for target, value in outputs.items():
            self.store(target, value, source)
            self.state.record_write(target)

    def verbatim(self, node: Syntax, what: str | None = None, is_simple: bool = False) -> None:
        """Keeps a statement as it is. A simple one is printed with a new semicolon."""
        state, scanner = self.state, Scanner(Values(self.state))
        if what:
            state.note(f"kept as written: {what}")
        scanner.keep(node)
        pragmas, self.pragmas = "".join(f"{line}\n" for line in self.pragmas), ()
        pieces = scanner.pieces(
            node.start, self.file.before(node.end).start if is_simple else node.end
        )
        mentions = (*pieces.mentions, *named(state, [Token("directive", pragmas, 0, 0)]))
        declared = tuple(self._declared(node))
        origin = Text() if is_simple else Verbatim(writes=declared)
        self.emit(scanner, Pieces((pragmas, *pieces.parts), (), mentions), origin)
        for name in declared:
            if node.kind == "Sealed" and (outer := state.visible.get(name)):
                state.escape(outer)  # In another build the name may go on meaning this one.
            state.visible.maps[0].setdefault(name, None)

    def _declared(self, node: Syntax) -> Iterator[str]:
        """Yields the names that a kept statement brings into its block."""
        statements = node.parts if node.kind == "Sealed" else (node,)
        for inner in (n for s in statements if s.kind == "DeclStmt" for n in s.walk()):
            if inner.kind.endswith(("Decl", "Declaration")) and inner.entity:
                yield inner.entity.name
