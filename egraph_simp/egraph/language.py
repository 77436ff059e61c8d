"""Terms and patterns as egglog sees them. Only numbers are sent, never a user's text.

One constructor holds every operation, so a user's operator needs no declaration. A commutative
operation is stored both ways round and `a > b` as `b < a`, which supplies the commuted rules.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Final, TypeVar

from egraph_simp.rules.rule import Rule, is_constant_wildcard
from egraph_simp.terms import ops
from egraph_simp.terms.expr import MIRROR, Expr, postorder
from egraph_simp.terms.ops import Op

T = TypeVar("T")

UNION, CONSTANT, TUPLE, FIRST_OPERATOR = range(4)
NIL: Final = -1  # This stands for no operand. Tuples are numbered downwards from it.
_BACKWARDS: Final = {op: other for op, other in MIRROR.items() if op.symbol in (">", ">=")}

# `(Row n code a b c)` says that value `n` is an operation on three others. Its output is 1 if the
# first two may be exchanged, and 2 for a union of `n` and `a`.
# `First` gives the smallest number in the class of a value.
_ROW: Final = "(Row n code a b c)"
_NODE: Final = "(union (Term n) (Node code (Term {}) (Term {}) (Term c)))"
PRELUDE: Final = (
    "(sort T) (constructor Term (i64) T) (constructor Node (i64 T T T) T)",
    "(function Row (i64 i64 i64 i64 i64) i64 :merge old)",
    "(function First (i64) i64 :merge (min old new))",
    "(ruleset load) (ruleset name) (ruleset unload) (ruleset clear)",
    *[
        f"(rule ((= {output} {_ROW})) ({actions} (delete {_ROW})) :ruleset load)"
        for output, actions in enumerate(
            [
                _NODE.format(*"ab"),
                _NODE.format(*"ab") + _NODE.format(*"ba"),
                "(union (Term n) (Term a))",
            ]
        )
    ],
    "(rule ((= (Term a) (Term b)) (<= 0 a) (< a b)) ((set (First b) a)) :ruleset name)",
    "(rule ((= a (First b))) ((delete (First b))) :ruleset clear)",
    "(rule ((= t (Term n))) ((delete (Term n))) :ruleset clear)",
    "(rule ((= t (Node code a b c))) ((delete (Node code a b c))) :ruleset clear)",
)


def row(number: int, code: int, args: Sequence[int], is_commutative: bool = False) -> str:
    """A line of the file that egglog loads into `Row`. It takes at most three operands."""
    a, b, c = (*args, NIL, NIL)[:3]
    return f"{number}\t{code}\t{a}\t{b}\t{c}\t{2 if code == UNION else +is_commutative}\n"


def is_symmetric(op: Op) -> bool:
    """With division total, `and` and `or` commute too."""
    return op.commutative or op is ops.AND or op is ops.OR or op.family == "fma"


def oriented(op: Op, args: Sequence[T]) -> tuple[Op, Sequence[T]]:
    return (_BACKWARDS[op], args[::-1]) if op in _BACKWARDS else (op, args)


def operation(op: Op, args: tuple[int, ...]) -> tuple[Op, tuple[int, ...]]:
    """Returns one key for all the operations that egglog takes for the same."""
    if op in _BACKWARDS:
        return _BACKWARDS[op], args[::-1]
    if len(args) > 1 and args[0] > args[1] and is_symmetric(op):
        return op, (args[1], args[0], *args[2:])
    return op, args


def forms(op: Op, args: Sequence[T]) -> list[tuple[Op, Sequence[T]]]:
    """The ways in which an operation is stored."""
    if is_symmetric(op) and args[0] != args[1]:
        return [(op, args), (op, (args[1], args[0], *args[2:]))]
    return [oriented(op, args)]


def is_constant(pattern: Expr) -> bool:
    return pattern.op is ops.CONST or (pattern.op is ops.VAR and is_constant_wildcard(pattern))


def three(args: Sequence[T], nil: T, pack: Callable[[Sequence[T]], T]) -> Sequence[T]:
    """Exactly three operands: padded, or with the excess packed into tuples."""
    while len(args) > 3:
        args = [*args[:-3], pack(args[-3:])]
    return [*args, nil, nil][:3]


def leaves(rule: Rule) -> list[Expr]:
    """What a match binds, after the matched class itself."""
    return [node for node in postorder([rule.lhs]) if not node.args]


def match_table(width: int) -> str:
    columns = " ".join(f"x{i}" for i in range(width))
    return (
        f"(function Match{width} (i64 {'T ' * width}) i64 :merge old)"
        f"(rule ((= u (Match{width} r {columns}))) ((delete (Match{width} r {columns})))"
        " :ruleset unload)"
    )


def compile_rule(rule: Rule, number: int, code: Callable[[Op], int]) -> str:
    """A rule of its own ruleset, which records its matches. Guards and fuel then decide."""
    names = {node: f"x{i}" for i, node in enumerate(postorder([rule.lhs]))}
    query: list[str] = []

    def atom(name: str, number: int, args: Sequence[str]) -> str:
        query.append(f"(= {name} (Node {number} {' '.join(args)}))")
        return name

    for node, name in names.items():
        if is_constant(node):
            atom(name, CONSTANT, [f"{name}_{i}" for i in range(3)])
        elif node.args:
            op, args = oriented(node.op, [names[a] for a in node.args])
            args = three(args, "nil", lambda rest: atom(f"t{len(query)}", TUPLE, rest))
            atom(name, code(op), args)
    bound = [names[rule.lhs], *[names[leaf] for leaf in leaves(rule)]]
    action = f"(set (Match{len(bound)} {number} {' '.join(bound)}) 0)"
    return f"(ruleset r{number}) (rule ({' '.join(query)}) ({action}) :ruleset r{number})"
