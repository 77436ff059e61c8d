"""Finds the axes on which a lane beyond the end can have an effect.

New forms equal the old only where `xindex < xnumel`. Inductor masks what the other lanes do, but a
load without its mask may be in bounds by luck, through a remainder that we would remove.
"""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator

from egraph_simp.interop.inductor.kernel import TritonSource

Axes = frozenset[str]
_NONE: Axes = frozenset()
# Each of these calls has its mask at this position.
MASK_PLACES = {"tl.load": 1, "tl.store": 2, "tl.atomic_add": 2}
# In these, a lane's result depends on the others, and no mask keeps any out.
_ACROSS_LANES = {f"triton_helpers.{name}" for name in ("rand4x", "randn4x", "sort_with_index")}
# These mix the lanes of a reduction, so a mask on their result comes too late.
_REDUCTIONS = re.compile(
    r"tl\.(sum|max|min|xor_sum|reduce|associative_scan|reshape|permute|trans|split)"
    r"|triton_helpers\.(m(ax|in)(2|_with_index)|prod|any|welford|online_softmax_reduce|select_one)"
)


def callee(node: ast.AST) -> str:
    """Returns the name of a function such as `tl.load`, or "" for any other node."""
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Name(id=module), attr=name)):
            return f"{module}.{name}"
    return ""


def operands_of(node: ast.expr, sign: type[ast.operator]) -> Iterator[ast.expr]:
    """Takes a chain such as `a & b & c` apart."""
    stack = [node]
    while stack:
        top = stack.pop()
        if isinstance(top, ast.BinOp) and isinstance(top.op, sign):
            stack += top.right, top.left
        else:
            yield top


def exposed_axes(tree: ast.Module, source: TritonSource) -> Axes:
    """Returns the names of the indices whose ranges must not be relied on."""
    return _Exposure(source).exposed_by(tree)


class _Exposure:
    """Follows, for each name, the axes beyond whose ends its value may change with our forms."""

    def __init__(self, source: TritonSource) -> None:
        self._masks = {axis.mask: axis.name for axis in source.axes if axis.mask}
        self._reduced = frozenset(axis.name for axis in source.axes if axis.is_reduction)
        self._pointers = set(source.pointers)
        self._names: dict[str, Axes] = defaultdict(frozenset)
        self._names |= {index: frozenset([index]) for index in self._masks.values()}
        self._exposed: set[str] = set()

    def exposed_by(self, tree: ast.Module) -> Axes:
        # A loop carries values to earlier statements.
        has_loop = any(isinstance(statement, ast.For) for statement in ast.walk(tree))
        while True:
            before = {name: axes for name, axes in self._names.items() if axes}, len(self._pointers)
            self._block(tree.body)
            after = {name: axes for name, axes in self._names.items() if axes}, len(self._pointers)
            if not has_loop or before == after:
                return frozenset(self._exposed)

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)]) if name in self._masks:
                    pass  # It stays as it is written.
                case ast.Assign() | ast.AnnAssign() | ast.AugAssign() if statement.value:
                    axes = self._axes(statement.value)
                    for node in ast.walk(statement):
                        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                            self._names[node.id] |= axes
                            if self._is_pointer(statement.value):
                                self._pointers.add(node.id)
                case ast.Expr(value=value):
                    self._exposed |= self._axes(value)
                case ast.For(iter=control) | ast.If(test=control):
                    self._exposed |= self._axes(control)
                    self._block(statement.body + statement.orelse)
                case _:
                    self._exposed.update(self._masks.values())

    def _axes(self, node: ast.AST) -> Axes:
        if isinstance(node, ast.Name):
            return self._names[node.id]
        if not isinstance(node, ast.Call):
            return _NONE.union(*map(self._axes, ast.iter_child_nodes(node)))
        name, args = callee(node), node.args
        if name == "tl.where" and len(args) == 3:
            chosen = self._axes(args[0]) | self._axes(args[1])
            return chosen - self._masked_by(args[0]) | self._axes(args[2])
        axes = _NONE.union(*map(self._axes, ast.iter_child_nodes(node)))
        if name == "tl.device_assert":
            for part in operands_of(args[0], ast.BitOr):
                if isinstance(part, ast.UnaryOp) and isinstance(part.op, ast.Invert):
                    axes -= self._masked_by(part.operand)
        elif len(args) > MASK_PLACES.get(name, len(args)):
            axes -= self._masked_by(args[MASK_PLACES[name]])
        if name in MASK_PLACES or name in _ACROSS_LANES or any(map(self._is_pointer, args)):
            self._exposed |= axes
        elif _REDUCTIONS.fullmatch(name):
            self._exposed |= axes & self._reduced
        return axes

    def _masked_by(self, mask: ast.expr) -> Axes:
        names = (part.id for part in operands_of(mask, ast.BitAnd) if isinstance(part, ast.Name))
        return frozenset(self._masks[name] for name in names if name in self._masks)

    def _is_pointer(self, node: ast.expr) -> bool:
        parts = operands_of(node, ast.Add)
        return any(isinstance(part, ast.Name) and part.id in self._pointers for part in parts)
