"""Finds the integer arithmetic in the body of a kernel that Inductor has written in Triton.

The text is parsed, never run. Reading it, and not Inductor's SymPy forms, means that fusion,
tiling, masks and cache hints are all decided already, and that each operation has its real type.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from egraph_simp.errors import Error
from egraph_simp.interop.inductor.kernel import Shape
from egraph_simp.interop.inductor.masks import MASK_PLACES, callee, operands_of
from egraph_simp.interop.inductor.values import BlockArithmetic, BlockValue, broadcast
from egraph_simp.terms import ops
from egraph_simp.terms.c_types import BOOL, INT, LONG_LONG
from egraph_simp.terms.ops import Op

_ARITHMETIC: dict[type[ast.AST], Op] = {
    **{ast.Add: ops.ADD, ast.Sub: ops.SUB, ast.Mult: ops.MUL, ast.USub: ops.NEG},
    **{ast.FloorDiv: ops.TDIV, ast.Mod: ops.TMOD, ast.Eq: ops.EQ, ast.NotEq: ops.NE},
    **{ast.Lt: ops.LT, ast.LtE: ops.LE, ast.Gt: ops.GT, ast.GtE: ops.GE},
}
_LOGIC: dict[type[ast.AST], Op] = {ast.BitAnd: ops.AND, ast.BitOr: ops.OR, ast.Invert: ops.NOT}
_FUNCTIONS = {
    **dict.fromkeys(("tl.abs", "tl_math.abs"), ops.ABS),
    **dict.fromkeys(("tl.minimum", "triton_helpers.minimum"), ops.MIN),
    **dict.fromkeys(("tl.maximum", "triton_helpers.maximum"), ops.MAX),
    "triton_helpers.div_floor_integer": ops.DIV,
    "triton_helpers.remainder_integer": ops.MOD,
}
_TYPES = {"int1": BOOL, "int32": INT, "int64": LONG_LONG}


@dataclass(eq=False)
class IndexUse:
    """An expression that we understand, whose value goes to something that we leave alone."""

    node: ast.expr
    statement: ast.stmt
    blocks: tuple[int, ...]  # These number the loops and branches around it.
    value: BlockValue
    pointer: str | None = None  # If it is an offset, `node` is its sum with this pointer.


class KernelBody(NamedTuple):
    uses: list[IndexUse]  # These are in order.
    unused: list[ast.stmt]  # Nothing needs these assignments once the uses are replaced.
    is_indirect: bool  # Some address is more than arithmetic on indices.


def read(tree: ast.Module, arithmetic: BlockArithmetic) -> KernelBody:
    _check_indices(tree, arithmetic)
    reader = _BodyReader(arithmetic)
    reader.block(tree.body, ())
    kept = [use for name in reader.needed for use in reader.assignments[name]]
    unused = [uses for name, uses in reader.assignments.items() if name not in reader.needed]
    uses = [use for use in (*reader.uses, *kept) if callee(use.node) != "tl.full"]
    uses.sort(key=lambda use: (use.node.lineno, use.node.col_offset))
    statements = [use.statement for uses in unused for use in uses]
    return KernelBody(uses, statements, reader.is_indirect)


def _check_indices(tree: ast.Module, arithmetic: BlockArithmetic) -> None:
    """A name of ours stands for one value in all of a block, so its index must not change there."""
    for block in (
        node for node in ast.walk(tree) if isinstance(node, ast.Module | ast.For | ast.If)
    ):
        assigned = set()
        for statement in block.body:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)]) if name not in assigned:
                    assigned.add(name)
                case ast.Assign(targets=[ast.Name(id=name)]) | ast.AugAssign(ast.Name(id=name)):
                    if name in arithmetic.names:
                        raise Error(f"the kernel changes {name} within a block")


class _BodyReader:
    def __init__(self, arithmetic: BlockArithmetic) -> None:
        self.uses: list[IndexUse] = []
        self.assignments: dict[str, list[IndexUse]] = defaultdict(list)
        self.needed: set[str] = set()  # Text that stays mentions these names.
        self.is_indirect = False
        self._arithmetic, self._source = arithmetic, arithmetic.source
        self._masks = {axis.mask for axis in self._source.axes}
        self._names: dict[str, BlockValue] = {}
        self._values: dict[ast.AST, BlockValue | None] = {}
        self._blocks = 0

    def block(self, statements: list[ast.stmt], blocks: tuple[int, ...]) -> None:
        for statement in statements:
            match statement:
                case ast.For() | ast.If():
                    self._keep(statement.iter if isinstance(statement, ast.For) else statement.test)
                    for body in (statement.body, statement.orelse):
                        self._forget(statement)
                        self._blocks += 1
                        self.block(body, (*blocks, self._blocks))
                case ast.Assign(targets=[ast.Name(id=name)], value=node):
                    if name in self._arithmetic.names or name in self._masks:
                        self._keep(node)
                    elif (value := self._value(node)) and value.type:
                        self.assignments[name].append(IndexUse(node, statement, blocks, value))
                        self._names[name] = value
                        continue
                    else:
                        self._find_uses(node, statement, blocks)
                case ast.Assign(value=node) | ast.Expr(value=node):
                    self._find_uses(node, statement, blocks)
                case _:
                    self._keep(statement)
            self._forget(statement)

    def _keep(self, tree: ast.AST) -> None:
        self.needed.update(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))

    def _forget(self, statement: ast.stmt) -> None:
        """What a loop or a branch assigns is unknown at its start and after it."""
        parts = statement.targets if isinstance(statement, ast.Assign) else [statement]
        for part in () if isinstance(statement, ast.Expr) else parts:
            for node in ast.walk(part):
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    self._names.pop(node.id, None)

    def _find_uses(self, node: ast.AST, statement: ast.stmt, blocks: tuple[int, ...]) -> None:
        if isinstance(node, ast.Name):
            self.needed.add(node.id)
        elif isinstance(node, ast.expr) and (value := self._value(node)):
            if value.type:
                self.uses.append(IndexUse(node, statement, blocks, value))
        else:
            access = self._access(node, statement, blocks) if isinstance(node, ast.Call) else None
            self.uses += [access] if access else []
            for child in ast.iter_child_nodes(node):
                if not access or child is not access.node:
                    self._find_uses(child, statement, blocks)

    def _access(
        self, call: ast.Call, statement: ast.stmt, blocks: tuple[int, ...]
    ) -> IndexUse | None:
        place = MASK_PLACES.get(callee(call))
        match call.args:
            case [ast.BinOp(ast.Name(id=pointer), ast.Add(), offset) as address, *_] if place:
                value = self._value(offset)
                self.is_indirect |= value is None
                if not value or value.type not in (INT, LONG_LONG):
                    return None
                if pointer not in self._source.pointers:
                    return None
                parts = operands_of(call.args[place], ast.BitAnd) if place < len(call.args) else ()
                mask = [v.term for v in map(self._value, parts) if v and v.type is BOOL]
                term = self._arithmetic.where_masked(value.term, mask) if mask else value.term
                return IndexUse(address, statement, blocks, value._replace(term=term), pointer)
        return None

    def _value(self, node: ast.AST) -> BlockValue | None:
        if node not in self._values:
            self._values[node] = self._derived(node)
        return self._values[node]

    def _operands(self, *nodes: ast.expr) -> list[BlockValue]:
        """Returns no values unless all are understood."""
        values = [self._value(node) for node in nodes]
        return [value for value in values if value] if all(values) else []

    def _derived(self, node: ast.AST) -> BlockValue | None:
        arithmetic = self._arithmetic
        match node:
            case ast.Constant(value=number) if type(number) is int:
                return arithmetic.literal(number)
            case ast.Name(id=name):
                return arithmetic.names.get(name) or self._names.get(name)
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
                value = self._operation(sign, self._operands(left, right))
                if value and (extremum := _extremum(node)):
                    short = arithmetic.apply(extremum[0], *self._operands(*extremum[1:]))
                    return short._replace(written=value.written) if short else value
                return value
            case ast.UnaryOp(sign, operand):
                return self._operation(sign, self._operands(operand))
            case ast.Call(keywords=[]):
                return self._call(node)
        return None

    def _operation(self, sign: ast.AST, operands: list[BlockValue]) -> BlockValue | None:
        if operands and type(sign) in _LOGIC:
            return self._arithmetic.logical(_LOGIC[type(sign)], *operands)
        if operands and type(sign) in _ARITHMETIC:
            return self._arithmetic.apply(_ARITHMETIC[type(sign)], *operands)
        return None

    def _call(self, node: ast.Call) -> BlockValue | None:
        arithmetic, name = self._arithmetic, callee(node)
        match node.func, node.args:
            case ast.Attribute(operand, "to"), [ast.Attribute(ast.Name("tl"), kind)]:
                value = self._value(operand) if kind in _TYPES else None
                return arithmetic.cast(value, _TYPES[kind]) if value and value.type else None
            case _, [sides, number, ast.Attribute(ast.Name("tl"), kind)] if name == "tl.full":
                shape, value = _shape(sides), self._value(number)
                if shape is not None and kind in _TYPES and value and value.type is None:
                    return arithmetic.full(shape, value.term.value, _TYPES[kind])
            case _, [operand, sides] if name == "tl.broadcast_to":
                shape, value = _shape(sides), self._value(operand)
                if shape is not None and value and value.type:
                    return value._replace(shape=broadcast(value.shape, shape))
            case _, [_, _, _] if name == "tl.where" and (operands := self._operands(*node.args)):
                return arithmetic.choice(*operands)
            case _, args if name in _FUNCTIONS and len(args) == _FUNCTIONS[name].arity:
                operands = self._operands(*args)
                # A literal may become an `int` on its way into a helper, which changes no value.
                return arithmetic.apply(_FUNCTIONS[name], *operands) if operands else None
        return None


def _shape(node: ast.expr) -> Shape | None:
    if not isinstance(node, ast.List):
        return None
    sides = tuple(map(ast.unparse, node.elts))
    return sides if all(side == "1" or side.endswith("BLOCK") for side in sides) else None


def _extremum(node: ast.AST) -> tuple[Op, ast.expr, ast.expr] | None:
    """Inductor writes a minimum as `a * (a <= b) + b * (b < a)`."""
    match node:
        case ast.BinOp(
            ast.BinOp(a, ast.Mult(), ast.Compare(a1, [first], [b1])),
            ast.Add(),
            ast.BinOp(b, ast.Mult(), ast.Compare(b2, [second], [a2])),
        ):
            signs = {(ast.LtE, ast.Lt): ops.MIN, (ast.GtE, ast.Gt): ops.MAX}
            op = signs.get((type(first), type(second)))
            if op and all(
                len(set(map(ast.dump, same))) == 1 for same in ((a, a1, a2), (b, b1, b2))
            ):
                return op, a, b
    return None
