"""Hash-consed terms: equal structure means the same object, so `is` compares them."""

from __future__ import annotations

import functools
import itertools
import operator
import re
import zlib
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, Final, SupportsIndex, TypeAlias

from egraph_simp.errors import Error
from egraph_simp.terms import floats, ieee, ops, table
from egraph_simp.terms.mismatch import mismatch
from egraph_simp.terms.notation import Notation, writable
from egraph_simp.terms.ops import Op
from egraph_simp.terms.table import TERMS
from egraph_simp.terms.types import BOOL, FLOAT64, FLOATS, INT, Type
from egraph_simp.terms.widths import Machine

Operand: TypeAlias = "Expr | SupportsIndex | float | Decimal"

# The ranges add the combining marks that `\w` leaves out: accents, and the vowels of Indic scripts
# and Thai.
_WORD: Final = r"[^\W\d][\w\u0300-\u036f\u0900-\u0e4e\u3099\u309a]*"
NAME: Final = re.compile(rf"{_WORD}(?:\.{_WORD}|\[[0-9]+\])*")
"""This matches an identifier, with members and subscripts as in `threadIdx.x` and `T0.size[3]`."""
_RESERVED: Final = frozenset(("and", "or", "not", "True", "False", "math.inf", "math.nan"))
# A walk over a term of less than this depth recurses, which takes half the time.
_SHALLOW: Final = 32
_FLOAT_NAMES: Final = {kind.name: kind for kind in FLOATS}


class Expr(Notation):
    __slots__ = (
        "__weakref__",
        "args",
        "depth",
        "digest",
        "high",
        "identity",
        "in_order",
        "low",
        "machine",
        "name",
        "op",
        "origin",
        "risky",
        "type",
        "value",
    )

    op: Op
    args: tuple[Expr, ...]
    type: Type
    # A constant holds its value here (a float its bit pattern), and a variable its name.
    value: Any
    low: int | None  # A variable's bounds are inclusive.
    high: int | None
    origin: Hashable  # A variable may stand for this object of another compiler.
    machine: Machine | None  # A variable may have come from this fixed-width arithmetic.
    depth: int
    risky: bool  # Some operation in the term may be undefined.
    name: str  # This is the name of the term's first variable, or empty.
    digest: int  # This hash is alike in every process.
    in_order: bool  # If this is true, all operands within the term are in that order already.
    identity: tuple[object, ...]

    @property
    def key(self) -> tuple[int, str, int]:
        """Orders operands: deeper terms first, then variables by name, then constants."""
        return 1 if self.op is ops.CONST else -self.depth, self.name, self.digest

    def _call(self, symbol: str, *operands: Any) -> Expr:
        return call(symbol, *operands)

    def __repr__(self) -> str:
        from egraph_simp.terms.printer import to_text

        return to_text(self)

    def _repr_html_(self) -> str:
        from egraph_simp.terms.markup import term_html

        return term_html(self)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickles the term as a flat table, so that neither depth nor sharing is a problem."""
        index = {node: i for i, node in enumerate(postorder([self]))}
        rows = [
            (n.op, n.type, n.value, n.low, n.high, [index[a] for a in n.args])
            + (() if n.args else (n.machine,))
            for n in index
        ]
        return _from_rows, (rows,)


_HELP: Final = """An immutable term. Build one with `var`, `parse` and Python's operators.

`a == b` and `a != b` are terms too. Python's `if`, `and`, `or` and `not` refuse them, but a
list or a dictionary still finds a term.
On booleans, `&`, `|` and `~` stand for `and`, `or` and `not`.
"""

setattr(Expr, "__doc__", _HELP)  # noqa: B010  (mypyc drops a docstring that stands in a class.)

IS_COMPILED: Final = hasattr(Expr, "__mypyc_attrs__")
# Compiled code writes fields past `__setattr__`. Python fills in an instance of a writable
# subclass, and then changes its class.
_Unfinished: Final = Expr if IS_COMPILED else writable(Expr)


def _finished(node: Expr, identity: tuple[object, ...]) -> Expr:
    node.identity = identity
    if not IS_COMPILED:
        node.__class__ = Expr
    return table.enter(node, identity)


def _from_rows(rows: list[tuple[Any, ...]]) -> Expr:
    nodes: list[Expr] = []
    for op, kind, value, low, high, args, *machine in rows:
        if args:
            nodes.append(make(op, *[nodes[i] for i in args]))
        else:
            nodes.append(leaf(op, kind, value, low, high, None, *machine))
    return nodes[-1]


def leaf(
    op: Op,
    kind: Type,
    value: Any,
    low: int | None = None,
    high: int | None = None,
    origin: Hashable = None,
    machine: Machine | None = None,
) -> Expr:
    """Builds a constant or a variable without checking the arguments."""
    identity = (kind, value, low, high, origin, machine)
    known: Expr | None = TERMS.get(identity)
    if known is not None:
        return known
    node = Expr.__new__(Expr) if IS_COMPILED else _Unfinished()
    node.op, node.args, node.type, node.value = op, (), kind, value
    node.low, node.high, node.origin, node.depth, node.risky = low, high, origin, 0, False
    node.name = value if op is ops.VAR else ""
    node.digest = zlib.crc32(value.encode() if op is ops.VAR else b"%x" % value)
    node.in_order, node.machine = True, machine
    return _finished(node, identity)


# Text cannot tell these from constants: -3, as_float32(0x7fc00001).
_WRITES_A_CONSTANT: Final = {ops.NEG: INT} | {op: kind for kind, op in floats.FROM_BITS.items()}
MIRROR: Final = ops.MIRROR | floats.MIRROR


def make(op: Op, *args: Expr) -> Expr:
    """Applies `op` to terms. It checks their types, and simplifies nothing."""
    identity = (op, *args)
    known: Expr | None = TERMS.get(identity)
    if known is not None:
        return known
    first, last = args[0], args[-1]
    if op in _WRITES_A_CONSTANT and first.op is ops.CONST and first.type is INT:
        return leaf(ops.CONST, _WRITES_A_CONSTANT[op], op.apply(first.value))
    in_order = op.arity < 2 or precedes(first, args[1]) or swapped(op, args) is None
    if op.on_integers and first.type is INT is last.type:
        return _of_integers(op, first, last, in_order)
    if (kind := op.typing(*[a.type for a in args])) is None:
        raise Error(mismatch(op.symbol, [a.type for a in args]))
    node = Expr.__new__(Expr) if IS_COMPILED else _Unfinished()
    node.op, node.args, node.type = op, args, kind
    node.value = node.low = node.high = None
    node.depth = max([a.depth for a in args]) + 1
    node.risky = any([a.risky for a in args]) or _may_fail(op, last)
    node.in_order = in_order and all([a.in_order for a in args])
    node.name, node.digest = first.name or last.name, hash((op.digest, *[a.digest for a in args]))
    return _finished(node, identity)


def precedes(a: Expr, b: Expr) -> bool:
    """Returns `a.key < b.key`, without building the keys."""
    if a.depth != b.depth:
        return a.depth > b.depth
    if a.op is not b.op and not a.depth:
        return a.op is ops.VAR
    return a.digest < b.digest if a.name == b.name else a.name < b.name


def arithmetic(op: Op, a: Expr, b: Expr) -> Expr:
    """Does what `order.ordered` does, but faster for the common case of two integer operands."""
    is_scaled = b.op is ops.CONST and a.op is not ops.CONST  # This is the commonest case.
    if a.depth <= b.depth and not is_scaled and not precedes(a, b):
        if op.commutative:
            a, b = b, a
        elif op in MIRROR and (other := swapped(op, (a, b))):
            op, a, b = other, b, a
    known: Expr | None = TERMS.get((op, a, b))
    return _of_integers(op, a, b, True) if known is None else known


def _of_integers(op: Op, a: Expr, b: Expr, in_order: bool) -> Expr:
    node = Expr.__new__(Expr) if IS_COMPILED else _Unfinished()
    node.op, node.args, node.type = op, (a, b), op.on_integers or INT
    node.value = node.low = node.high = None
    node.depth = (a.depth if a.depth > b.depth else b.depth) + 1
    node.risky = a.risky or b.risky or (op.defined is not None and _may_fail(op, b))
    node.in_order = in_order and a.in_order and b.in_order
    node.name, node.digest = a.name or b.name, hash((op.digest, a.digest, b.digest))
    return _finished(node, (op, a, b))


def _may_fail(op: Op, last: Expr) -> bool:
    if op.defined is None:
        return False
    if last.op is ops.CONST:
        return not op.defined(last.value)
    return (last.low or 0) < 1 or not op.defined(1)  # Testing 1 covers every positive value.


def swapped(op: Op, args: Sequence[Expr]) -> Op | None:
    """Returns the operator that means the same with the first two operands exchanged, if any.

    Of `x < x` and `x > x`, only the second is turned round.
    """
    if args[0] is args[1]:
        return MIRROR.get(op) if op.symbol in (">", ">=") else None
    if (op.commutative and len(args) == 2) or op.family == "fma":
        return op
    if op is ops.AND or op is ops.OR:
        return None if args[0].risky or args[1].risky else op
    return MIRROR.get(op)


def const(value: Operand, floating: Type = FLOAT64) -> Expr:
    """Returns the term for a Python number, of type `floating` if a float.

    A term is returned as it is.
    """
    if isinstance(value, Expr):
        return value
    if isinstance(value, bool):
        return leaf(ops.CONST, BOOL, value)
    try:
        return leaf(ops.CONST, INT, operator.index(value))  # type: ignore[arg-type]
    except TypeError:
        if isinstance(value, Decimal | Real):
            return float_const(floating, value if isinstance(value, Decimal) else float(value))
        raise Error(f"a {type(value).__name__} is not a term, a number or a boolean") from None


@functools.lru_cache(maxsize=2048)
def integer(value: int) -> Expr:
    """Does what `const` does, but faster for a plain `int`."""
    return leaf(ops.CONST, INT, value)


def float_const(kind: Type, number: ieee.Number) -> Expr:
    """Returns the constant of a float type that is nearest to `number`."""
    return leaf(ops.CONST, kind, ieee.encode(kind, number))


TRUE: Final = const(True)
FALSE: Final = const(False)


def variable(
    name: Any,
    kind: Type = INT,
    low: int | None = None,
    high: int | None = None,
    origin: Hashable = None,
    machine: Machine | None = None,
) -> Expr:
    is_plain = type(name) is str and name.isascii() and name.isidentifier()
    if not (is_plain or (isinstance(name, str) and NAME.fullmatch(name))) or name in _RESERVED:
        raise Error(f"{name!r} is not a valid variable name")
    if not is_plain:  # Terms are shared, and an enumeration's member would not print as its text.
        name = str.__str__(name)
    if low is not None and high is not None and low > high:
        raise Error(f"the range of {name} is empty: {const(low)}..{const(high)}")
    return leaf(ops.VAR, kind, name, low, high, origin, machine)


_SPELLINGS: Final[dict[str, list[Op]]] = {}
for _op in ops.OPERATORS.values():
    _SPELLINGS.setdefault(_op.symbol, []).append(_op)
# The key is a spelling with operand types, so this stays small.
_RESOLVED: Final[dict[tuple[object, ...], Op]] = {}
_TYPE: Final = operator.attrgetter("type")
_IS_FLOAT: Final = operator.attrgetter("type.exponent")


def call(symbol: str, *operands: Operand, floating: Type = FLOAT64) -> Expr:
    """Applies the operator that is spelt `symbol` to operands, which may be Python numbers.

    A number takes the type of a float beside it. With none there, a float is of type `floating`.
    """
    args = [a if isinstance(a, Expr) else const(a) for a in operands]
    if any(map(_IS_FLOAT, args)):
        if kind := _FLOAT_NAMES.get(symbol):
            if len(args) == 1 and (arg := const(operands[0], kind)).type is kind:
                return arg
            floating = floats.lane_type(kind)
        args = beside_floats(operands, floating)
    op = _RESOLVED.get((symbol, *map(_TYPE, args)))
    return make(op, *args) if op else _resolve(symbol, args)


def beside_floats(operands: Sequence[Operand], floating: Type, integers: bool = True) -> list[Expr]:
    """Makes terms of operands among which is a float. The literals take that float's type."""
    kind = next((a.type for a in operands if isinstance(a, Expr) and a.type.is_float), floating)
    args = [const(a, kind) for a in operands]
    return [
        float_const(kind, a.value) if integers and a.op is ops.CONST and a.type is INT else a
        for a in args
    ]


def _resolve(symbol: str, args: list[Expr]) -> Expr:
    if symbol in ("min", "max") and len(args) > 2:
        return fold(_SPELLINGS[symbol][0], args)
    if symbol not in _SPELLINGS:
        raise Error(f"unknown function '{symbol}'")
    kinds = [a.type for a in args]
    candidates = [op for op in _SPELLINGS[symbol] if op.arity == len(args)]
    if not candidates:
        arity = _SPELLINGS[symbol][0].arity
        raise Error(f"{symbol} takes {arity} operand{'s' * (arity > 1)}, not {len(args)}")
    for op in candidates:
        if op.typing(*kinds):
            _RESOLVED[symbol, *kinds] = op
            return make(op, *args)
    raise Error(mismatch(symbol, kinds))


def fold(op: Op, args: Iterable[Expr]) -> Expr:
    """Returns `a op b op c ...`, grouped from the left."""
    result, *rest = args
    for arg in rest:
        result = make(op, result, arg)
    return result


def postorder(roots: Iterable[Expr], known: Container[Expr] = ()) -> list[Expr]:
    """Lists each distinct subterm once, operands first.

    Terms in `known` are not entered or listed.
    """
    roots = list(roots)
    if all([root.depth < _SHALLOW for root in roots]):
        found: dict[Expr, None] = {}
        for root in roots:
            if root not in found and root not in known:
                _visit(root, found, None if known == () else known)
        return list(found)
    order: list[Expr] = []
    seen: set[Expr] = set()
    stack: list[Expr | None] = [*reversed(roots)]
    open_nodes: list[Expr] = []
    while stack:
        node = stack.pop()
        if node is None:
            order.append(open_nodes.pop())
        elif node not in seen and node not in known:
            seen.add(node)
            if node.args:
                open_nodes.append(node)
                stack.append(None)
                stack += node.args[::-1]
            else:
                order.append(node)
    return order


def _visit(node: Expr, found: dict[Expr, None], known: Container[Expr] | None) -> None:
    for arg in node.args:
        if arg not in found and (known is None or arg not in known):
            if arg.args:
                _visit(arg, found, known)
            else:
                found[arg] = None
    found[node] = None


def variables_of(roots: Iterable[Expr]) -> list[Expr]:
    """Returns the variables, in order of first appearance."""
    return [node for node in postorder(roots) if node.op is ops.VAR]


def unused_names(stem: str, roots: Iterable[Expr], start: int = 0) -> Iterator[str]:
    """Yields the stem with each number after it, except where a variable has that name."""
    taken = {var.value for var in variables_of(roots)}
    for number in itertools.count(start):
        if (name := f"{stem}{number}") not in taken:
            yield name


def substitute(
    roots: Sequence[Expr], replacements: Mapping[Expr, Expr], build: Callable[..., Expr] = make
) -> list[Expr]:
    """Replaces subterms, outermost first; a replacement is not searched again.

    `build` makes each of the other operations from its operator and its new operands.
    """
    image = dict(replacements)
    for node in postorder(roots, replacements):
        image[node] = build(node.op, *[image[a] for a in node.args]) if node.args else node
    return [image[root] for root in roots]
