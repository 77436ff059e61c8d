"""Reads one kernel: its parameters, what is known on entry, and its body."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from egraph_simp.errors import Contradiction
from egraph_simp.frontend.program import Note, Program, Variable
from egraph_simp.frontend.semantics import declarations
from egraph_simp.frontend.semantics.arithmetic import Unknown
from egraph_simp.frontend.semantics.helpers import ASSUME
from egraph_simp.frontend.semantics.loops import unwrapped
from egraph_simp.frontend.semantics.premises import constant_checks, fact_comment
from egraph_simp.frontend.semantics.state import Findings, State
from egraph_simp.frontend.semantics.statements import StatementReader, Unreadable
from egraph_simp.frontend.semantics.symbols import (
    HARDWARE,
    FunctionSymbol,
    Other,
    SymbolTable,
    TypedValue,
    TypeName,
)
from egraph_simp.frontend.semantics.values import Values
from egraph_simp.frontend.syntax import expressions as c
from egraph_simp.frontend.syntax.tokens import Token, closer
from egraph_simp.frontend.syntax.tree import File, Tree, declarators, field, signature
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import ops, types
from egraph_simp.terms.c_types import BOOL, Range
from egraph_simp.terms.expr import Expr, const, substitute, variables_of


@dataclass(frozen=True)
class KernelDefinition:
    """A `__global__` function with a body."""

    name: str
    definition: Tree
    template: Tree | None
    scope: SymbolTable

    @property
    def namespace(self) -> str:
        """What stands in front of its name at file scope, such as `outer::inner::`."""
        return "".join(f"{scope.name}::" for scope in list(self.scope.chain())[::-1] if scope.name)

    @property
    def body(self) -> Tree:
        return field(self.definition, "body")

    @property
    def parameters(self) -> Tree:
        found = signature(self.definition)
        assert found is not None
        return field(found, "parameters")


@dataclass(frozen=True)
class Read:
    program: Program
    notes: tuple[Note, ...]
    facts: tuple[Expr, ...]  # those of the user's that are about this kernel
    ranges: Ranges
    has_min_max: bool  # these two names mean CUDA's functions throughout
    premises: tuple[str, ...]  # lines that say what a rewritten body takes for granted


def read_kernel(file: File, kernel: KernelDefinition, facts: Sequence[Expr] = ()) -> Read:
    """`facts` name parameters and built-in variables; those that name anything else are ignored."""
    if any(token.text == "goto" for token in file.within(kernel.body)):
        raise Unreadable("it has a goto")
    if file.has_binding_operator:
        raise Unreadable("the file overloads an operator on a reference to an integer")
    findings = Findings()
    while True:
        size, state = findings.size(), State(file, SymbolTable(kernel.scope), findings)
        parameters = _declare_parameters(state, kernel)
        atoms = _enter(state, kernel, parameters)
        own = tuple(f for f in facts if all(v.value in atoms for v in variables_of([f])))
        try:
            for fact in own:
                named = {v: atoms[v.value] for v in variables_of([fact])}
                state.promise(substitute([fact], named)[0])
            _read_body(state, kernel, atoms)
        except Contradiction:
            place = f"{file.name}:{file.line(max(state.position, kernel.body.start_byte))}"
            raise Contradiction(
                f"{place.lstrip(':')}: the assumptions of {kernel.name} contradict each other,"
                " its types or the limits of the hardware"
            ) from None
        if findings.size() == size:
            break
    escaped = {t.text: t for t in file.within(kernel.definition) if t.start in findings.escaped}
    notes = state.notes + [
        Note(file.line(token.start), f"{name} is not followed: a reference to it may be kept")
        for name, token in escaped.items()
        if token.start in state.integers
    ]
    program = Program(
        tuple(state.block), state.limits, state.is_int_arithmetic, state.names, tuple(parameters)
    )
    tokens = [*_launch_bounds(file, kernel), *file.within(kernel.body)]
    checks = constant_checks(State(file, kernel.scope), tokens, (p.name for p in parameters))
    return Read(
        program,
        tuple(dict.fromkeys(notes)),
        own,
        state.ranges,
        _has_min_max(file, kernel),
        (*fact_comment(own), *checks),
    )


def _has_min_max(file: File, kernel: KernelDefinition) -> bool:
    names, tokens = {"min", "max"}, file.within(kernel.definition)
    if names & file.macros or any(map(kernel.scope.lookup, names)):
        return False
    # Any other use than a call in an expression may declare the name.
    return all(
        after.text == "(" and (before.kind == "sign" or before.text in ("return", "else"))
        for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False)
        if token.text in names
    )


def _declare_parameters(state: State, kernel: KernelDefinition) -> list[Variable]:
    file, symbols, found = state.file, state.scope.symbols, []
    static = field(kernel.template, "parameters").named_children if kernel.template else []
    for parameter in (*static, *kernel.parameters.named_children):
        if "type_parameter" in parameter.type or "template_template" in parameter.type:
            for name in parameter.named_children[:1]:
                symbols[file.spelling(name)] = TypeName(is_scalar=True)
            continue
        specifiers = file.specifiers(parameter)
        kind = state.scope.type_of([word for word in specifiers if word != "__grid_constant__"])
        for declarator in declarators(parameter):
            if declarator.name is None:
                continue
            variable = declarations.variable(
                state, specifiers, declarator, kind, True, parameter in static
            )
            symbols[variable.name] = Other() if parameter.has_error else variable
            found.append(variable)
    return found


def _enter(
    state: State, kernel: KernelDefinition, parameters: Sequence[Variable]
) -> dict[str, Expr]:
    """Gives an atom to everything that has a value on entry, and states the hardware's limits."""
    atoms = {}
    hardware: dict[Variable, Range] = {}
    for name, limits in HARDWARE.items():
        record = kernel.scope.lookup(name)
        if isinstance(record, Variable):
            hardware |= dict(zip(record.fields.values(), limits, strict=True))
    members = [member for parameter in parameters for member in parameter.fields.values()]
    for variable in (*hardware, *parameters, *members):
        if variable.type is not None:
            bounds = state.findings.ranges.get(variable.name, hardware.get(variable, (None, None)))
            atom = atoms[variable.name] = state.reread(variable, bounds, is_first=True)
            if variable.type is not BOOL and atom.low == atom.high:
                state.values[variable] = TypedValue(
                    const(atom.low or 0), variable.type, variable.is_static
                )
    text, threads = state.file.text, _launch_bound(state, kernel)
    for axis in "xyz":
        for index, size in (("threadIdx", "blockDim"), ("blockIdx", "gridDim")):
            is_named = re.search(rf"{index}\s*\.\s*{axis}", text)
            if is_named and f"{index}.x" in atoms and f"{size}.x" in atoms:
                state.assume(atoms[f"{index}.{axis}"] < atoms[f"{size}.{axis}"])
        if threads is not None:
            state.assume(atoms[f"blockDim.{axis}"] <= threads)
    return atoms


def _launch_bounds(file: File, kernel: KernelDefinition) -> Sequence[Token]:
    """The attribute, unless #if can take it away."""
    # It is hidden from tree-sitter, so it may stand before the definition's own start.
    tokens = file.between(max(0, kernel.definition.start_byte - 200), kernel.parameters.start_byte)
    texts = [token.text for token in tokens]
    first = max((i for i, text in enumerate(texts) if text in (";", "}", "{")), default=0)
    if "__launch_bounds__" not in texts[first:-1]:
        return []
    index = texts.index("__launch_bounds__", first)
    if any(token.kind == "directive" for token in tokens[index:]):
        return []
    return tokens[index : (closer(tokens, index + 1) or index) + 1]


def _launch_bound(state: State, kernel: KernelDefinition) -> int | None:
    tokens, values = _launch_bounds(state.file, kernel), Values(state)
    with suppress(Unknown):
        call = values.parse(tokens) if tokens else None
        if isinstance(call, c.FunctionCall) and call.arguments:
            term = values.required(call.arguments[0]).term
            return int(term.value) if term.op is ops.CONST and term.value > 0 else None
    return None


def _read_body(state: State, kernel: KernelDefinition, atoms: dict[str, Expr]) -> None:
    """What the opening assumptions say of the parameters holds throughout, so it is kept."""
    file, reader, body = state.file, StatementReader(state), kernel.body
    trees = body.named_children
    count = next(
        (i for i, tree in enumerate(trees) if not _is_preamble(file, kernel.scope, tree)),
        len(trees),
    )
    middle = trees[count - 1].end_byte if count else body.start_byte + 1
    reader.statements(trees[:count], body.start_byte + 1, middle)
    state.is_on_entry = False
    for name, atom in atoms.items():
        if atom.type is not types.BOOL:
            state.findings.ranges.setdefault(name, state.bounds(atom))
    reader.statements(trees[count:], middle, body.end_byte - 1)


def _is_preamble(file: File, scope: SymbolTable, tree: Tree) -> bool:
    """Whether every run gets past the statement, which neither reads memory nor writes it."""
    tokens = file.within(tree)
    if (inner := unwrapped(file, tree)) is not None:
        return all(_is_preamble(file, scope, statement) for statement in inner.named_children)
    if tree.type != "expression_statement":
        is_declaration = tree.type in ("declaration", "type_definition", "alias_declaration")
        return is_declaration and _is_inert(tokens)
    function = scope.lookup(tokens[0].text)
    if isinstance(function, FunctionSymbol) and function.definition and _is_inert(tokens[1:]):
        body = field(function.definition, "body").named_children
        return all(file.within(statement)[0].text in ASSUME for statement in body)
    return tokens[0].text in ASSUME


def _is_inert(tokens: Sequence[Token]) -> bool:
    return all(
        after.text not in ("(", "[") or before.kind == "sign" or before.text in c.TYPE_WORDS
        for before, after in itertools.pairwise(tokens)
    )
