"""Decides which values get a line of their own, and what they are called."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from egraph_simp.cuda_files.rewriting.glossary import Glossary
from egraph_simp.frontend.program import Assignment, Reading, Remark, Repeat, Text
from egraph_simp.ir.statements import Block, Let, Opaque, Statement
from egraph_simp.ir.structure import regions, statements, uses, values, with_bodies, with_values
from egraph_simp.ir.variables import Substitution, definitions
from egraph_simp.lowering.machine.instructions import Instruction, may_trap
from egraph_simp.terms import types
from egraph_simp.terms.c_types import INT
from egraph_simp.terms.expr import Expr, make, postorder, substitute, variables_of
from egraph_simp.terms.laziness import always_evaluated

_LONG_INDEX = 5  # An index with this many operations gets a line of its own.
_LONG_NAME = 16
_CHEAP = ("+", "-", "*", "<<", ">>", "&", "cast", "<", "<=", ">", ">=", "==", "!=")
_VERBS = {"/": "div", "%": "mod"}


def for_readers(body: Block, glossary: Glossary, fresh: Callable[[Expr], Expr]) -> Block:
    """Brings the author's names back, and notes a label for each of the other lets."""
    lines = _Lines(glossary, fresh, definitions(body))
    body = lines.block(body)
    start = next((n for n, statement in enumerate(body) if not _is_opening(statement)), len(body))
    while start and isinstance(body[start - 1].origin, Remark):
        start -= 1
    conversions = [lines.conversions[t] for t in glossary.narrow.values() if t in lines.conversions]
    body = (*body[:start], *conversions, *body[start:])
    _label(body, glossary)
    return body


def _is_opening(statement: Statement) -> bool:
    origin = statement.origin
    if isinstance(origin, Text) and isinstance(statement, Opaque) and statement.parts:
        return isinstance(first := statement.parts[0], str) and first.startswith("__builtin_assume")
    return isinstance(origin, Remark) or (isinstance(origin, Reading) and origin.is_first)


def _label(body: Block, glossary: Glossary) -> None:
    """Labels a let by what it is for, where that says more than how it is made."""
    expand, every, labels = definitions(body), list(statements(body)), glossary.labels
    own = set(glossary.names.values())
    direct = {var: role for s in every for var, role in _roles(s, glossary).items()}
    for let in (statement for statement in every if isinstance(statement, Let)):
        is_for_loop = direct.get(let.var, "").endswith(("_step", "_end"))
        if name := direct[let.var] if is_for_loop else _by_shape(expand(let.value), glossary):
            labels.setdefault(expand(let.value), name)
    roles: dict[Expr, str] = {}
    for statement in reversed(every):
        if isinstance(statement, Let):
            role = roles.get(statement.var, "t")
            if statement.var.type is types.BOOL:
                signs = {node.op.symbol for node in postorder([statement.value])}
                role = "condition" if signs & {"==", "!="} else "in_range"
            name = labels.setdefault(expand(statement.value), role)
            is_sum = statement.value.op.symbol in ("+", "-", "cast") and name != "t"
            is_sum &= name == role or name in own
            part = name.replace("_index", "_offset") if name == role else f"{name}_base"
            roles |= dict.fromkeys(variables_of([statement.value]), part if is_sum else "t")
        else:
            roles |= _roles(statement, glossary)


def better_signed(body: Block) -> set[Expr]:
    """Returns the variables that are mostly used as an `int`. That type saves them casts."""
    votes: Counter[Expr] = Counter()
    for node in postorder([value for statement in statements(body) for value in values(statement)]):
        if isinstance(node.op, Instruction) and node.op.symbol not in ("+", "-", "*"):
            votes.update(dict.fromkeys(node.args, 1 if node.op.type is INT else -1))
    return {term for term, count in votes.items() if count > 0}


def _size(term: Expr) -> int:
    return sum(bool(node.args) and node.op.symbol != "cast" for node in postorder([term]))


def _by_shape(meaning: Expr, glossary: Glossary) -> str | None:
    while meaning.op.symbol == "cast" and not glossary.quotient(meaning):
        meaning = meaning.args[0]
        if meaning in glossary.labels:
            return glossary.labels[meaning]
    operands = glossary.quotient(meaning) or (meaning.args if meaning.op.symbol in _VERBS else ())
    if operands:
        x, d = (glossary.stem(operand, "") for operand in operands)
        verb = _VERBS.get(meaning.op.symbol, "div")
        if x and d and x.isidentifier() and "_div_" not in x and len(x + d) < _LONG_NAME:
            return f"{x}_{verb}_{d}"
        return "quotient" if verb == "div" else "remainder"
    name = glossary.stem(meaning, "")
    is_short = name.count("_") < 3 and not name[-1:].isdigit() and "_div_" not in name
    return name if meaning.op.symbol == "*" and name.isidentifier() and is_short else None


def _roles(statement: Statement, glossary: Glossary) -> dict[Expr, str]:
    """Returns a name for each let that the statement uses, from what it is used for."""
    origin = statement.origin
    roles: dict[Expr, str] = {}
    holes = origin.holes if isinstance(origin, Text) else ()
    for hole, value in zip(holes, values(statement), strict=False):
        leaves = variables_of([value])
        read = [glossary.readings[leaf].variable for leaf in leaves if leaf in glossary.readings]
        if isinstance(origin, Assignment) and origin.target in read:
            role = f"{origin.target.name}_step" if len(leaves) == 2 and _size(value) == 1 else "t"
        elif isinstance(origin, Assignment):
            role = "t" if value.args else f"{origin.target.name}_start"
        elif hole.base:
            role = f"{hole.base}_{'offset' if value.args else 'index'}"
        elif (
            value.op.symbol in ("<", "<=")
            and _size(value) == len(read) == 1
            and "." not in read[0].name
        ):
            role = f"{read[0].name}_end"
        else:
            role = "t"
        roles |= dict.fromkeys(leaves, role)
    return roles


class _Lines:
    """Drops the lets that say less than their values, and adds those that the reader misses."""

    def __init__(
        self, glossary: Glossary, fresh: Callable[[Expr], Expr], expand: Substitution
    ) -> None:
        self._glossary, self._fresh, self._expand = glossary, fresh, expand
        self._inline = Substitution()
        self._narrow = set(glossary.narrow.values())
        self.conversions: dict[Expr, Let] = {}  # These convert parameters, and open the kernel.

    def block(self, body: Block, has_room: bool = True) -> Block:
        result: list[Statement] = []
        for statement in body:
            terms = [self._inline(value) for value in values(statement)]
            terms = list(substitute(terms, self._converted(terms)))
            if isinstance(statement, Let) and self._is_idle(statement.value, terms[0]):
                self._inline[statement.var] = terms[0]
                continue
            new = with_values(statement, terms)
            if has_room and terms:
                *lets, new = self._with_lets(new)
                result += lets
            is_loop = isinstance(statement.origin, Repeat)
            inner = [self.block(r.body, not is_loop or n == 1) for n, r in enumerate(regions(new))]
            result.append(with_bodies(new, inner))
        return tuple(result)

    def _converted(self, terms: list[Expr]) -> dict[Expr, Expr]:
        found = [node for node in postorder(terms) if node in self._narrow]
        for node in found:
            if node not in self.conversions:
                self.conversions[node] = let = Let(self._fresh(node), node, temporary=True)
                self._expand[let.var] = node
        return {node: self.conversions[node].var for node in found}

    def _has_name(self, term: Expr) -> bool:
        meaning = self._expand(term)
        return bool(self._glossary.quotient(meaning)) or meaning in self._glossary.labels

    def _is_idle(self, written: Expr, value: Expr) -> bool:
        is_cheap = all(node.op.symbol in _CHEAP for node in postorder([value]) if node.args)
        return not value.args or (is_cheap and _size(value) <= 1 and not self._has_name(written))

    def _with_lets(self, statement: Statement) -> list[Statement]:
        origin, roots = statement.origin, values(statement)
        certain = always_evaluated([use.value for use in uses(statement) if use.when is None])
        holes = origin.holes if isinstance(origin, Text) else ()
        indices = {root for hole, root in zip(holes, roots, strict=False) if hole.base}
        is_whole = isinstance(statement, Let) or isinstance(origin, Assignment)
        image: dict[Expr, Expr] = {}
        traps: set[Expr] = set()
        lets: list[Statement] = []
        for node in postorder(roots):
            new = image[node] = make(node.op, *[image[a] for a in node.args]) if node.args else node
            if may_trap(node) or not traps.isdisjoint(node.args):
                traps.add(node)
            if not node.args or node.op.symbol == "offset" or (is_whole and node is roots[0]):
                continue
            is_wanted = self._has_name(node) or (node in indices and _size(new) >= _LONG_INDEX)
            if is_wanted and (node in certain or node not in traps):
                image[node] = self._fresh(node)
                self._expand[image[node]] = self._expand(node)
                lets.append(Let(image[node], new, temporary=True))
        return [*lets, with_values(statement, [image[root] for root in roots])]
