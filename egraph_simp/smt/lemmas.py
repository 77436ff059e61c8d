"""True facts about the bitwise operators, powers of two and gcds of a goal.

Nearly all are instances of the `LAWS`, which hold for all integers with division total.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence

from egraph_simp.smt.core import to_core
from egraph_simp.terms import ops
from egraph_simp.terms.custom import BIT_LENGTH
from egraph_simp.terms.expr import Expr, const, fold, postorder, substitute, unused_names, variable
from egraph_simp.terms.parser import parse

BITWISE = frozenset((ops.BITAND, ops.BITOR, ops.XOR, ops.INVERT))
_MAX_MINTERM_OPERANDS = 5
_MAX_PARTNERS = 6

_NOT_A_POWER = "not (p > 0 and p & (p - 1) == 0)"
LAWS = {
    "and": """
        ((a & b < 0) == (a < 0 and b < 0)) and (a < 0 or a & b <= a) and (b < 0 or a & b <= b)
        and (a >= 0 or b >= 0 or a & b <= min(a, b)) and (a | b < 0) == (a < 0 or b < 0)
        and (a != b or a & b == a) and (a != -1 or a & b == b) and (b != -1 or a & b == a)""",
    **{
        f"split {sign}": f"""
            {_NOT_A_POWER} or (a {sign} b) // p == a//p {sign} b//p
            and (a {sign} b) % p == a%p {sign} b%p
            and a {sign} b == (a//p {sign} b//p)*p + (a%p {sign} b%p)"""
        for sign in "&|^"
    },
    **{f"scaled {sign}": f"{_NOT_A_POWER} or a*p {sign} b*p == (a {sign} b)*p" for sign in "&|^"},
    "high mask": f"{_NOT_A_POWER} or b != -p or a & b == a - a%p",
    "mask": f"""
        {_NOT_A_POWER} or a%p | b%p < p
        and (a%p != p - 1 or a%p & b%p == b%p) and (b%p != p - 1 or a%p & b%p == a%p)""",
    "power": "(1 << a) > max(a, 0) and where(a > 0, (1 << a) % 2 == 0, 1 << a == 1)",
    "power is one bit": "(1 << a) & ((1 << a) - 1) == 0",
    "powers": "not 0 <= a <= b or 1 << b == (1 << a) * (1 << (b - a)) and 1 << (b - a) > b - a",
    "power of a sum": "a < 0 or b < 0 or 1 << (a + b) == (1 << a) * (1 << b)",
    "power of a difference": "not 0 <= b <= a or 1 << a == (1 << (a - b)) * (1 << b)",
    "bit length": """
        bit_length(a) >= 0 and a < 1 << bit_length(a)
        and (a < 0 or 1 << bit_length(a) <= max(2*a, 1))""",
    "gcd": """
        a % gcd(a, b) == 0 and b % gcd(a, b) == 0 and gcd(a, b) == gcd(b, a)
        and gcd(a, b) >= 0 and (gcd(a, b) == 0) == (a == 0 and b == 0)
        and (a%b != 0 or gcd(a, b) == abs(b)) and (b%a != 0 or gcd(a, b) == abs(a))""",
    "gcd of a sum": "gcd(a + p*b, b) == gcd(a, b) and gcd(b, a + p*b) == gcd(b, a)",
    "euclid": "gcd(a, b) == gcd(a%b, b)",
    "common divisor": "(a%p == 0 and b%p == 0) == (gcd(a, b) % p == 0)",
    "common multiple": "(p%a == 0 and p%b == 0) == (p % (a*b // gcd(a, b)) == 0)",
    "mutual divisors": "a%b != 0 or b%a != 0 or abs(a) == abs(b)",
    "gcd of multiples": "gcd(a*p, b*p) == gcd(a, b) * abs(p)",
    "gcd without signs": "gcd(a, b) == gcd(abs(a), abs(b))",
}
_PARAMETERS = [variable(name) for name in "abp"]


@functools.cache
def _law(name: str) -> Expr:
    return parse(LAWS[name], functions={BIT_LENGTH.name: BIT_LENGTH})


def _instance(name: str, *args: Expr) -> Expr:
    return to_core(substitute([_law(name)], dict(zip(_PARAMETERS, args, strict=False))))[0]


def lemmas(facts: Sequence[Expr], deep: bool) -> list[Expr]:
    """Returns true core terms about the core terms `facts`. `deep` ones bring in new terms."""
    nodes = postorder(facts)
    found = [*_about_powers(nodes), *_about_gcds(nodes, deep)]
    found += _splits(nodes) if deep else _alignments(nodes)
    pairs = (n.args for n in postorder([*facts, *found]) if n.op in BITWISE and len(n.args) == 2)
    return [*found, *(_instance("and", *pair) for pair in dict.fromkeys(pairs))]


def _about_powers(nodes: list[Expr]) -> Iterator[Expr]:
    yield from (_instance("bit length", *node.args) for node in nodes if node.op is BIT_LENGTH)
    counts = [node.args[1] for node in nodes if node.op is ops.SHL]
    for count in counts:
        yield _instance("power", count)
        if any(node.op in BITWISE for node in nodes):
            yield _instance("power is one bit", count)
        if count.op in (ops.ADD, ops.SUB):
            name = "power of a sum" if count.op is ops.ADD else "power of a difference"
            yield _instance(name, *count.args)
    simple = [count for count in counts if count.op not in (ops.ADD, ops.SUB)]
    if len(simple) == len(counts):
        for pair in itertools.permutations(simple[:_MAX_PARTNERS], 2):
            yield _instance("powers", *pair)


def _about_gcds(nodes: list[Expr], deep: bool) -> Iterator[Expr]:
    gcds = [node for node in nodes if node.op is ops.GCD]
    for node in gcds:
        a, b = node.args
        yield _instance("gcd", a, b)
        if ops.NEG in (a.op, b.op) or ops.WHERE in (a.op, b.op):
            yield from (_instance("gcd without signs", *other.args) for other in gcds)
        for (x, p), (y, q) in itertools.product(_factorings(a), _factorings(b)):
            if p is q:
                yield _instance("gcd of multiples", x, y, p)
        for total, y in ((a, b), (b, a)):
            for x, multiple in _summands(total):
                for k, factor in [(const(1), multiple), *_factorings(multiple)]:
                    if factor is y:
                        yield _instance("gcd of a sum", x, y, -k if total.op is ops.SUB else k)
        for other in nodes:
            if other.op is ops.MOD and other.args[1] is a * b // node:
                yield _instance("common multiple", a, b, other.args[0])
        if deep:
            divisors = [n.args[1] for n in nodes if n.op in (ops.DIV, ops.MOD)]
            for divisor in list(dict.fromkeys(gcds + divisors))[:_MAX_PARTNERS]:
                if divisor is not node:
                    yield _instance("common divisor", a, b, divisor)
        else:
            yield from (_instance("euclid", a, b), _instance("euclid", b, a))
    if deep:
        for pair in itertools.combinations(gcds[:_MAX_PARTNERS], 2):
            yield _instance("mutual divisors", *pair)


def _factorings(term: Expr) -> list[tuple[Expr, ...]]:
    return [term.args, term.args[::-1]] if term.op is ops.MUL else []


def _summands(term: Expr) -> list[tuple[Expr, ...]]:
    return [term.args, term.args[::-1]][: {ops.ADD: 2, ops.SUB: 1}.get(term.op, 0)]


def _splits(nodes: list[Expr]) -> Iterator[Expr]:
    """Yields lemmas that split bitwise operations into the bits above and below a power of two."""
    tests = {
        node: p for node in nodes if node.op is ops.BITAND and (p := _tested(node)) is not None
    }
    powers = [*tests.values(), *(node for node in nodes if node.op is ops.SHL)]
    for node in nodes:
        if node.op in (ops.DIV, ops.MOD, ops.MUL, ops.LT, ops.LE):
            for literal in (a.value + (node.op is ops.LE) for a in node.args if a.op is ops.CONST):
                if literal > 1 and literal & (literal - 1) == 0:
                    powers.append(const(literal))
    for node in (node for node in nodes if node.op is ops.BITAND):
        for x, mask in (node.args, node.args[::-1]):
            if mask.op is ops.CONST and mask.value > 0 and mask.value & (mask.value + 1) == 0:
                yield node == x % (mask.value + 1)
    for p in list(dict.fromkeys(powers))[:_MAX_PARTNERS]:
        for node in nodes:
            if node.op in BITWISE and len(node.args) == 2 and node not in tests:
                yield _instance(f"split {node.op.symbol}", *node.args, p)
                yield _instance("mask", *node.args, p)


def _alignments(nodes: list[Expr]) -> Iterator[Expr]:
    """Yields lemmas on operands that are shifted alike, and on masks that clear the low bits."""
    bitwise = [node for node in nodes if node.op in BITWISE and len(node.args) == 2]
    tests = {node: p for node in bitwise if (p := _tested(node)) is not None}
    for node in (node for node in bitwise if node not in tests):
        for (x, p), (y, q) in itertools.product(*map(_factorings, node.args)):
            if p is q:
                yield _instance(f"scaled {node.op.symbol}", x, y, p)
        for p in list(tests.values())[:_MAX_PARTNERS] if node.op is ops.BITAND else ():
            for a, mask in (node.args, node.args[::-1]):
                if mask.op in (ops.NEG, ops.INVERT, ops.VAR):
                    yield _instance("high mask", a, mask, p)


def _tested(node: Expr) -> Expr | None:
    """Returns the `p` of `p & (p - 1)` or `m & (m + 1)`, the usual tests for a power of two."""
    for a, b in itertools.permutations(node.args):
        if b is a - 1:
            return a
        if b is a + 1:
            return b
    return None


def minterms(facts: Sequence[Expr]) -> list[Expr]:
    """Returns facts, satisfiable at every point, that decide linear identities of bitwise terms.

    The bit positions fall into classes by which operands have a one there. Each class is a number,
    and every bitwise term is the sum of the classes in which it is true. Together they make -1, and
    the one that holds the sign bit is the only negative one.
    """
    nodes = [node for node in postorder(facts) if node.op in BITWISE]
    operands = list(dict.fromkeys(a for node in nodes for a in node.args if a.op not in BITWISE))
    if not 0 < len(operands) <= _MAX_MINTERM_OPERANDS:
        return []
    rows = range(1 << len(operands))
    names = unused_names("class", facts)
    classes = [variable(next(names)) for _ in rows]
    tables = {a: sum((row >> i & 1) << row for row in rows) for i, a in enumerate(operands)}
    for node in nodes:
        tables[node] = node.op.apply(*[tables[a] for a in node.args])
    return [
        fold(ops.ADD, classes) == -1,
        *((a >= 0) | (b >= 0) for a, b in itertools.combinations(classes, 2)),
        *(
            term == fold(ops.ADD, [const(0), *(classes[row] for row in rows if table >> row & 1)])
            for term, table in tables.items()
        ),
    ]
