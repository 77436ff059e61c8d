"""Reads one kernel: its parameters, what is known on entry, and its body."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from egraph_simp.errors import Contradiction
from egraph_simp.frontend.effects import is_pure
from egraph_simp.frontend.parsing.layout import Unreadable, laid_out
from egraph_simp.frontend.parsing.project import KernelDefinition
from egraph_simp.frontend.parsing.tokens import directive
from egraph_simp.frontend.parsing.tree import Syntax
from egraph_simp.frontend.program import HARDWARE, Note, Program, Reading, Text, Variable, Verbatim
from egraph_simp.frontend.semantics import declarations
from egraph_simp.frontend.semantics.copying import Opening, is_promise, opening_of
from egraph_simp.frontend.semantics.premises import COPY_COMMENT, constant_checks, kept_functions
from egraph_simp.frontend.semantics.state import Findings, State, TypedValue
from egraph_simp.frontend.semantics.statements import StatementReader
from egraph_simp.frontend.semantics.values import Values
from egraph_simp.ir.statements import Opaque, Statement
from egraph_simp.ir.structure import defines
from egraph_simp.ir.threads import BUILT_IN
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import ops, types
from egraph_simp.terms.c_types import BOOL, UNSIGNED
from egraph_simp.terms.expr import Expr, const, substitute, variables_of

_LIMITS = {axis.value: (axis.low, axis.high) for axis in BUILT_IN}
_MIN_MAX = {"min", "max"}


@dataclass(frozen=True)
class Read:
    program: Program
    notes: tuple[Note, ...]
    facts: tuple[Expr, ...]  # It rests on these, which a run-time test must ensure.
    ranges: Ranges
    has_min_max: bool  # These two names mean CUDA's functions throughout.
    premises: tuple[str, ...]  # These lines say what a rewritten body takes for granted.
    kept_functions: tuple[str, ...]  # A rewritten body must still name these.
    entry: Mapping[Expr, Variable]  # These atoms are the parameters and the built-ins on entry.
    copied_from: int | None  # Under facts, the program is a copy that can stand at this offset.

    def concerns(self, fact: Expr) -> bool:
        names = {variable.name for variable in self.entry.values()}
        return all(own.value in names for own in variables_of([fact]))


def read_kernel(
    kernel: KernelDefinition, facts: Sequence[Expr], source_name: str, in_place: bool = False
) -> Read:
    """`facts` name the kernel's parameters and built-in variables.

    A reading for edits `in_place` follows every quotient, since none of them will be moved.
    """
    _check_readable(kernel)
    try:
        return _read(kernel, facts, source_name, in_place)
    except RecursionError:
        raise Unreadable("its expressions and calls are nested too deeply") from None


def _check_readable(kernel: KernelDefinition) -> None:
    file, body, sources = kernel.file, kernel.body, kernel.configuration.sources
    uses = sources.main_uses
    ends = kernel.entity.position, body.start, body.end - 1
    if body.file != sources.unit.name or any(u.start <= at < u.end for u in uses for at in ends):
        raise Unreadable("a macro defines it")
    if COPY_COMMENT in file.text[body.start : body.end]:
        raise Unreadable("it has a faster copy already")
    tokens = file.within(body)
    words = sources.macros.reached(token.text for token in tokens)
    if "goto" in words:
        raise Unreadable("it has a goto")
    if any(directive(token)[0] in ("include", "include_next", "line") for token in tokens):
        raise Unreadable("it has an #include or a #line")
    if any(token.kind == "directive" for token in file.between(kernel.entity.position, body.start)):
        raise Unreadable("it has a directive among its parameters")
    # New lines would renumber those of this kernel, and of all device code after it.
    if sources.last_numbered >= body.start:
        raise Unreadable("a rewriting could change __LINE__ or __COUNTER__ in device code")
    for entity in (node.entity for node in body.walk() if node.entity):
        if "invalid" in entity.traits:
            raise Unreadable(f"clang cannot follow the declaration of {entity.name}")
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        is_declared = before.kind == token.kind == "name" and after.text in "=;({[,"
        is_declared &= before.text not in ("return", "else", "do", "case")
        if is_declared and kernel.configuration.is_conditional(body.file, token.start):
            _check_hides_nothing(kernel, token.text, token.start)


def _check_hides_nothing(kernel: KernelDefinition, name: str, position: int) -> None:
    """A declaration under `#if` gives a name another meaning in some builds only."""
    depth, end = 0, kernel.body.end
    for token in kernel.file.between(position, end):
        if (depth := depth + (token.text in "({") - (token.text in ")}")) < 0:
            end = token.start
            break
    for node in kernel.body.walk():
        entity = node.entity if node.kind in ("DeclRefExpr", "TypeRef") else None
        if entity is None or entity.name != name or not position < node.start < end:
            continue
        is_outer = entity.extent.file != node.file or entity.position < position
        places = (node.file, node.start), (entity.extent.file, entity.position)
        if is_outer and not any(kernel.configuration.is_conditional(*at) for at in places):
            raise Unreadable(f"code under #if may declare another {name}")


def _read(
    kernel: KernelDefinition, facts: Sequence[Expr], source_name: str, in_place: bool
) -> Read:
    file, findings, body = kernel.file, Findings(), laid_out(kernel)
    opening = opening_of(kernel, body) if facts else None
    while True:
        size, state = findings.size(), State(kernel, findings, in_place)
        parameters = _declare_parameters(state, kernel)
        atoms = _enter(state, kernel, parameters)
        entry = {
            defines(s)[0]: s.origin.variable for s in state.block if isinstance(s.origin, Reading)
        }
        try:
            for fact in facts:
                named = {v: atoms[v.value] for v in variables_of([fact])}
                state.promise(substitute([fact], named)[0])
            _read_body(state, body, atoms, opening)
        except Contradiction:
            place = f"{source_name}:{file.line(max(state.position, body.start))}"
            raise Contradiction(
                f"{place.lstrip(':')}: the assumptions of {kernel.name} contradict each other,"
                " its types or the limits of the hardware"
            ) from None
        if findings.size() == size:
            break
    tokens = file.between(kernel.entity.position, body.end)
    escaped = {token.text: token for token in tokens if token.start in findings.escaped}
    notes = state.notes + [
        Note(file.line(token.start), f"{name} is not followed: a reference to it may be kept")
        for name, token in escaped.items()
        if token.start in state.integers
    ]
    program = Program(
        tuple(state.block),
        state.limits,
        state.signed_bits,
        state.names,
        tuple(parameters),
        state.divisions,
        tuple(state.spots),
    )
    return Read(
        program,
        tuple(dict.fromkeys(notes)),
        tuple(facts),
        state.ranges,
        _has_min_max(kernel),
        tuple(constant_checks(state, kernel)),
        kept_functions(state),
        entry,
        opening.end if opening else None,
    )


def _has_min_max(kernel: KernelDefinition) -> bool:
    sources, tree = kernel.configuration.sources, kernel.entity.tree
    assert tree is not None
    own = [
        node.entity for node in tree.walk() if node.entity and "system" not in node.entity.traits
    ]
    outer = [name for declaration in sources.unit.outline for name in declaration.names]
    return _MIN_MAX.isdisjoint((*sources.macros.changes, *outer, *(entity.name for entity in own)))


def _declare_parameters(state: State, kernel: KernelDefinition) -> list[Variable]:
    assert kernel.entity.tree is not None
    found = []
    for name in HARDWARE:
        axes = {axis: Variable(f"{name}.{axis}", UNSIGNED, is_const=True) for axis in "xyz"}
        state.built_ins[name] = Variable(name, None, is_const=True, fields=axes)
    for node in kernel.entity.tree.parts:
        if node.entity and node.kind in ("ParmDecl", "NonTypeTemplateParameter"):
            is_pack = any(token.text == "..." for token in state.file.within(node))
            is_typed = state.configuration.has_fixed_type(node, node.start)
            is_typed &= bool(node.entity.name) and not is_pack
            found.append(variable := declarations.variable(state, node.entity, is_typed))
            state.variables[node.entity] = state.visible[variable.name] = variable
    return found


def _enter(
    state: State, kernel: KernelDefinition, parameters: Sequence[Variable]
) -> dict[str, Expr]:
    """Gives an atom to everything that has a value on entry, and states the hardware's limits."""
    atoms, names = {}, {parameter.name for parameter in parameters}
    hardware = [variable for name, variable in state.built_ins.items() if name not in names]
    scalars = [parameter for parameter in parameters if parameter.type]
    records = [parameter for parameter in parameters if parameter.fields]
    for variable in (leaf for own in (*hardware, *scalars, *records) for leaf in own.leaves()):
        assert variable.type is not None
        limits = (None, None) if variable.is_parameter else _LIMITS[variable.name]
        bounds = state.findings.ranges.get(variable.name, limits)
        atom = atoms[variable.name] = state.reread(variable, bounds, is_first=True)
        if variable.type is not BOOL and atom.low == atom.high:
            value = const(atom.low or 0)
            state.values[variable] = TypedValue(value, variable.type, variable.is_static)
    if len(hardware) < len(HARDWARE):
        return atoms
    text = "".join(file.text for file in state.configuration.sources.files.values())
    bound = kernel.launch_bound and Values(state).as_type(kernel.launch_bound)
    for axis in "xyz":
        for index, size in (("threadIdx", "blockDim"), ("blockIdx", "gridDim")):
            if re.search(rf"{index}\s*\.\s*{axis}", text):
                state.assume(atoms[f"{index}.{axis}"] < atoms[f"{size}.{axis}"])
        if bound and bound.term.op is ops.CONST and bound.term.value > 0:
            state.assume(atoms[f"blockDim.{axis}"] <= bound.term.value)
    return atoms


def _read_body(state: State, body: Syntax, atoms: dict[str, Expr], opening: Opening | None) -> None:
    """What the first assumptions say of the parameters holds throughout, so it is kept."""
    reader, first = (
        StatementReader(state),
        list(itertools.takewhile(lambda part: _is_preamble(state, part), body.parts)),
    )
    shared = len(opening.statements) if opening else 0

    def read(start: int, stop: int, is_last: bool) -> None:
        for node in body.parts[start : min(stop, shared)]:
            size = len(state.block)
            reader.statements([node], node.start, node.end)
            if opening and node in opening.single:
                state.block[size:] = map(_without_text, state.block[size:])
        start, stop = max(start, shared), max(stop, shared)
        ends = [body.start + 1, *(part.end for part in body.parts)]
        end = body.end - 1 if is_last else ends[stop]
        reader.statements(body.parts[start:stop], ends[start], end)

    read(0, len(first), is_last=False)
    state.is_on_entry = False
    for name, atom in atoms.items():
        if atom.type is not types.BOOL:
            state.findings.ranges.setdefault(name, state.bounds(atom))
    read(len(first), len(body.parts), is_last=True)


def _without_text(statement: Statement) -> Statement:
    """The statement stands in front of the copy, where its names are declared too."""
    if isinstance(origin := statement.origin, Text) and isinstance(statement, Opaque):
        return replace(statement, parts=(), origin=Verbatim(writes=origin.writes))
    return statement


def _is_preamble(state: State, statement: Syntax) -> bool:
    """Whether every run gets past the statement, and it changes nothing."""
    check = is_pure if statement.kind == "DeclStmt" else is_promise
    return check(statement, state.configuration)
