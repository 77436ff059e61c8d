"""Reads statements into the IR, following each integer variable's value as a term."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from egraph_simp.errors import ParseError
from egraph_simp.frontend.program import (
    Reading,
    Remark,
    Text,
    Variable,
    Verbatim,
    assignment,
    braces,
)
from egraph_simp.frontend.semantics import arithmetic, declarations
from egraph_simp.frontend.semantics.arithmetic import Unknown
from egraph_simp.frontend.semantics.branches import read_branch
from egraph_simp.frontend.semantics.helpers import ASSUME, inline, promised
from egraph_simp.frontend.semantics.keeping import is_unwieldy, stays_in_variable
from egraph_simp.frontend.semantics.local_variables import read_declaration
from egraph_simp.frontend.semantics.loops import read_loop, unwrapped
from egraph_simp.frontend.semantics.state import State, Write
from egraph_simp.frontend.semantics.symbols import (
    FunctionSymbol,
    Other,
    SymbolTable,
    TypedValue,
    TypeName,
)
from egraph_simp.frontend.semantics.tables import unrolled
from egraph_simp.frontend.semantics.text import Pieces, Scanner, named, unknown_macro
from egraph_simp.frontend.semantics.values import Values
from egraph_simp.frontend.syntax import expressions as c
from egraph_simp.frontend.syntax.tokens import Token
from egraph_simp.frontend.syntax.tree import Tree, field
from egraph_simp.ir.statements import Opaque
from egraph_simp.terms.expr import Expr, variables_of

MAX_NESTING = 40
_LOOPS = ("for_statement", "while_statement", "do_statement")
_BEFORE_A_NAME = ("*", "&", ">", ",", "[", "{")  # in a declaration
_CALLED = {"switch_statement": "a switch", "for_range_loop": "a range-based for"}


class Unreadable(Exception):
    """The kernel must be left as it is. The argument says why."""


class StatementReader:
    def __init__(self, state: State) -> None:
        self.state, self.file = state, state.file
        self.pragmas: tuple[str, ...] = ()  # just before the loop that is being entered
        self._shares_line = False

    def statements(self, trees: Sequence[Tree], start: int, end: int) -> bool:
        """Reads the statements and what lies between them. True if they always jump away."""
        jumps = False
        for tree in trees:
            gap, cut = self.file.between(start, tree.start_byte), tree.start_byte
            while tree.type in _LOOPS and gap and gap[-1].text.replace(" ", "").count("#pragma"):
                self.pragmas, cut = (gap[-1].text.strip(), *self.pragmas), gap.pop().start
            self.remark(start, cut)
            self._shares_line = "\n" not in self.file.text[start : tree.start_byte]
            self._shares_line &= tree is not trees[0]
            jumps |= self.statement(tree)
            start = tree.end_byte
        self.remark(start, end)
        return jumps

    def body(self, tree: Tree, start: int) -> bool:
        """The statement that a condition or loop governs, whose head ends at `start`."""
        if tree.type != "compound_statement":
            if macro := unknown_macro(self.state, self.file.within(tree)[:1]):
                raise Unreadable(f"the macro {macro.text} may stand for several statements")
            return self.statements([tree], start, tree.end_byte)
        self.remark(start, tree.start_byte)
        return self.statements(tree.named_children, tree.start_byte + 1, tree.end_byte - 1)

    def statement(self, tree: Tree) -> bool:
        state, kind, tokens = self.state, tree.type, self.file.within(tree)
        state.position = tree.start_byte
        if state.nesting > MAX_NESTING:
            self.verbatim(tree, f"code nested more than {MAX_NESTING} deep")
        elif kind == "expression_statement":
            self.expression(tokens[:-1])
        elif kind == "declaration":
            read_declaration(self, tree)
        elif kind in ("return_statement", "break_statement", "continue_statement"):
            self.verbatim(tree, is_simple=True)
            return True
        elif kind == "compound_statement":
            serial = state.serial()
            with state.nested() as block:
                jumps = self.body(tree, tree.start_byte)
            state.block.append(braces(tuple(block)))
            self.forget_since(serial)
            return jumps
        elif kind == "if_statement" and self.is_expression(field(tree, "condition")):
            return read_branch(self, tree)
        elif kind == "for_statement" and (outputs := unrolled(state, tree)):
            self.pragmas = ()
            self._set_all(outputs)
        elif (inner := unwrapped(self.file, tree)) and not unknown_macro(state, tokens):
            self.pragmas = ()
            self.body(inner, inner.start_byte)
        elif kind in _LOOPS and self.is_expression(tree.child_by_field_name("condition")):
            read_loop(self, tree)
        elif kind in declarations.TYPE_DECLARATIONS:
            self.verbatim(tree)
            state.scope.symbols |= declarations.declare_types(state, tree)
        else:
            what = "code under #if" if kind.startswith("preproc") else "a statement of this kind"
            self.verbatim(tree, None if "assert" in kind else _CALLED.get(kind, what))
        return False

    @staticmethod
    def is_expression(condition: Tree | None) -> bool:
        declaring = ("init_statement", "declaration")
        return not condition or all(part.type not in declaring for part in condition.named_children)

    def forget_since(self, serial: int) -> None:
        """At the end of a block, rereads each variable whose term needs what the block defined."""
        for variable, value in list(self.state.values.items()):
            if value and not self.state.is_older(value.term, serial):
                self.state.reread(variable)

    def parse(self, tokens: Sequence[Token]) -> c.Node | None:
        """The tree of an expression. The variables that it changes on the way lose their values."""
        self.state.changing = set()
        if macro := unknown_macro(self.state, tokens):
            self.state.note(f"{macro.text} may be any macro, so no variable is known after it")
            return None
        try:
            root = c.parse_expression(self.file.text, self.state.scope.role, tokens)
        except ParseError as error:
            is_ptx = tokens[0].text.strip("_") == "asm"
            self.state.note(f"kept as written: {'inline PTX' if is_ptx else error.cause}")
            return None
        return root

    def changes_within(self, root: c.Node) -> None:
        values = Values(self.state)
        self.state.changing = {
            variable
            for node, depth in c.descendants(root)
            if isinstance(node, c.Assign) and depth and (variable := values.variable(node.target))
        }

    def condition(self, tokens: Sequence[Token]) -> tuple[Scanner, c.Node | None, Pieces]:
        node, scanner = self.parse(tokens), Scanner(Values(self.state))
        if node is None:
            self.unparsed(scanner, tokens)
        else:
            self.changes_within(c.Group(node.start, node.end, node))
            scanner.condition(node)
        return scanner, node, scanner.pieces(tokens[0].start, tokens[-1].end)

    def expression(self, tokens: Sequence[Token]) -> None:
        if not tokens:
            return
        root = self.parse(tokens)
        if root is None:
            scanner = Scanner(Values(self.state))
            self.unparsed(scanner, tokens)
            self.emit(scanner, scanner.pieces(tokens[0].start, tokens[-1].end))
            self._shadow(tokens, if_macro=True)
            return
        nodes = [root]
        while isinstance(nodes[0], c.Binary) and nodes[0].sign == ",":
            nodes[:1] = nodes[0].left, nodes[0].right
        for node in nodes:
            self.state.position = node.start
            if not self._call_with_outputs(node):
                self.changes_within(node)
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

    def _effect(self, node: c.Node) -> None:
        state = self.state
        scanner = Scanner(values := Values(state))
        match node:
            case c.Assign(target=target) if (variable := values.variable(target)) in state.values:
                assert variable is not None
                with suppress(Unknown):
                    self._assign(values, node, variable)
                    return
            case c.FunctionCall(callee=c.Name(text=name), arguments=[fact]) if name in ASSUME:
                self._promise(scanner, node, [values.implied(fact, True)])
                return
            case c.FunctionCall(callee=c.Name(text=name), arguments=arguments):
                if facts := promised(values, name, arguments):
                    self._promise(scanner, node, facts)
                    return
        scanner.scan(node)
        self.emit(scanner, scanner.pieces(node.start, node.end))

    def _promise(self, scanner: Scanner, node: c.Node, facts: Sequence[Expr]) -> None:
        # Once it has been used, a promise about a local variable is not worth keeping it.
        pieces = scanner.pieces(node.start, node.end)
        if all(v.is_parameter or v.position < 0 for v in pieces.mentions):
            self.emit(scanner, pieces)
        for fact in facts:
            self.state.promise(fact)

    def _assign(self, values: Values, node: c.Assign, variable: Variable) -> None:
        state, value = self.state, values.required(node.value)
        if variable.is_const or variable in state.changing:
            raise Unknown
        sign, step = node.sign[:-1], node.value
        if sign:
            value = arithmetic.binary(state, sign, values.required(node.target), value)
        elif (
            isinstance(sum_ := c.ungrouped(step), c.Binary)
            and values.variable(sum_.left) is variable
        ):
            sign, step = sum_.sign, sum_.right
        self.store(variable, value)
        write = Write()
        if state.loops and sign in ("+", "-"):
            loop = state.loops[-1]
            # The step is evaluated before the loop, where its names must mean the same.
            words = [token.text for token in self.file.between(step.start, step.end)]
            if all(state.scope.lookup(word) is loop.scope.lookup(word) for word in words):
                write = Write(step, sign == "-", state.nesting == loop.nesting, loop.is_in_update)
        state.record_write(variable, write)

    def store(self, variable: Variable, value: TypedValue, specifiers: str | None = None) -> None:
        state, kind = self.state, variable.type
        assert kind is not None
        term = arithmetic.exact(state, arithmetic.convert(state, value, kind)).term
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
        elif not state.loops and stays_in_variable(state, term):
            atom = state.reread(variable, state.bounds(term), definition=term)
            if state.uniform.issuperset(variables_of([term])):
                state.uniform.add(atom)
        elif variable.position not in state.findings.reassigned or (
            term.args and all(own != variable.position for _, own in state.findings.writes)
        ):
            state.names.setdefault(term, variable.name)

    def _call_with_outputs(self, node: c.Node) -> bool:
        """Follows a statement such as `divmod(i, n, q, r)` or `divmod(i, n, &q, &r)`."""
        state, values = self.state, Values(self.state)
        if not isinstance(node, c.FunctionCall) or not isinstance(node.callee, c.Name):
            return False
        function = state.scope.lookup(node.callee.text)
        arguments = [
            a.operand if isinstance(a, c.Unary) and a.sign == "&" else a for a in node.arguments
        ]
        addresses = [n for n, given in enumerate(node.arguments) if given is not arguments[n]]
        if not isinstance(function, FunctionSymbol) or (
            function.copies_arguments and not addresses
        ):
            return False
        operands, targets = [*map(values.of, arguments)], [*map(values.variable, arguments)]
        if any(v is None and t not in state.values for v, t in zip(operands, targets, strict=True)):
            return False
        try:
            outputs = inline(values, node.callee.text, function, operands, (), addresses)[1]
        except Unknown:
            return False
        changed = [targets[index] for index in outputs]
        if any(t is None or t.is_const or targets.count(t) > 1 for t in changed):
            return False
        self._set_all({t: v for t, v in zip(changed, outputs.values(), strict=True) if t})
        return True

    def _set_all(self, outputs: Mapping[Variable, TypedValue]) -> None:
        """The assignments happen in turn, and only the old values of the others are meant."""
        for target, value in outputs.items():
            self.store(target, value)
            self.state.record_write(target)

    def unparsed(self, scanner: Scanner, tokens: Sequence[Token]) -> None:
        scanner.tokens(tokens)
        words = {token.text for token in tokens} & {"break", "continue"}
        if unknown_macro(self.state, tokens):
            scanner.reach_everything()
            words = {"break", "continue"}
        if self.state.loops:
            self.state.findings.jumps |= {(self.state.loops[-1].position, word) for word in words}

    def verbatim(self, tree: Tree, what: str | None = None, is_simple: bool = False) -> None:
        tokens, scanner = self.file.within(tree), Scanner(Values(self.state))
        if what:
            self.state.note(f"kept as written: {what}")
        self.unparsed(scanner, tokens)
        pragmas, self.pragmas = "".join(f"{line}\n" for line in self.pragmas), ()
        pieces = scanner.pieces(tokens[0].start, tokens[-2 if is_simple else -1].end)
        mentions = (*pieces.mentions, *named(self.state, [Token("directive", pragmas, 0, 0)]))
        pieces = Pieces((pragmas, *pieces.parts), (), mentions)
        self.emit(scanner, pieces, Text() if is_simple else Verbatim())
        if not tree.type.endswith(("_statement", "_loop")):
            self._shadow(tokens)

    def _shadow(self, tokens: Sequence[Token], if_macro: bool = False) -> None:
        """Gives up on the outer names that unread code may have declared anew."""
        state, words = self.state, {token.text for token in tokens}
        if if_macro and not unknown_macro(state, tokens):
            return
        names = [
            token.text
            for before, token in itertools.pairwise(tokens)
            if if_macro
            or "using" in words
            or before.kind == "name"
            or before.text in _BEFORE_A_NAME
        ]
        for name in list(names) if "using" in words else ():
            if isinstance(namespace := state.scope.lookup(name), SymbolTable):
                names += namespace.symbols
        is_broad = not words.isdisjoint(("using", "typedef", "struct", "auto"))
        for name in names:
            symbol = None if name in state.scope.symbols else state.scope.lookup(name)
            if isinstance(symbol, Variable) and not symbol.is_const:
                state.escape(symbol)
            elif isinstance(symbol, Variable):
                state.scope.symbols |= {name: Other()} if symbol.position >= 0 else {}
            elif isinstance(symbol, TypedValue) or (
                is_broad and isinstance(symbol, TypeName | FunctionSymbol)
            ):
                state.scope.symbols[name] = Other()
