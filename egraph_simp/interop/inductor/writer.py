"""Writes machine terms into the body of a Triton kernel, and their set-up into the wrapper."""

from __future__ import annotations

import ast
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

from egraph_simp.interop.inductor.lanes import WHOLE, as_division
from egraph_simp.interop.inductor.reader import IndexUse
from egraph_simp.interop.inductor.selection import KernelSelector
from egraph_simp.interop.inductor.values import BlockArithmetic, broadcast
from egraph_simp.lowering.machine import temporaries
from egraph_simp.lowering.machine.instructions import CAST, Instruction, meaning_of
from egraph_simp.lowering.text.code import Code, infix
from egraph_simp.lowering.text.dialects import TRITON
from egraph_simp.lowering.text.expression import operation, spell
from egraph_simp.terms import ops
from egraph_simp.terms.c_precedence import PRIMARY
from egraph_simp.terms.c_types import BOOL, UNSIGNED, UNSIGNED_LONG_LONG, of_width
from egraph_simp.terms.expr import Expr, postorder, variables_of

_TYPE_NAMES = {**TRITON.type_names, BOOL: "tl.int1"}


class BodyWriter:
    """Each temporary stands before the first statement that needs it in its block."""

    def __init__(
        self, arithmetic: BlockArithmetic, selector: KernelSelector, names: Mapping[Expr, str]
    ) -> None:
        self._selector, self._source = selector, arithmetic.source
        self._shapes = {value.written: value.shape for value in arithmetic.names.values()}
        self._leaves = {
            var: Code(names.get(var, var.value), kind) for var, kind in selector.types.items()
        }
        self._lines = [line.encode() for line in self._source.body.splitlines()]
        self._before: dict[int, list[str]] = defaultdict(list)  # These are keyed by line.
        self._temporaries: dict[tuple[int, ...], dict[Expr, Code]] = defaultdict(dict)
        self._numbers = itertools.count()

    def body(self, new: Sequence[tuple[IndexUse, Expr, int]], unused: Sequence[ast.stmt]) -> str:
        """Each use comes with its machine term, and an address also with a constant to add."""
        values = [value for _, value, _ in new]
        named = temporaries.worth_a_name(values)
        named.update(
            n for n in postorder(values) if meaning_of(n) is CAST and n.args[0].op is ops.VAR
        )
        texts = [self._replacement(*item, named) for item in new]
        lines = self._lines
        for (use, _, _), text in reversed([*zip(new, texts, strict=True)]):
            node, row = use.node, use.node.lineno - 1
            assert node.end_lineno == node.lineno, "an index spans several lines"
            line = lines[row]
            lines[row] = line[: node.col_offset] + text.encode() + line[node.end_col_offset :]
        dropped = {statement.lineno - 1 for statement in unused}
        assert all(statement.end_lineno == statement.lineno for statement in unused)
        output: list[str] = []
        for row, line in enumerate(lines):
            output += [*self._before[row], *[line.decode()] * (row not in dropped)]
        return "\n".join(output) + "\n"

    def _replacement(self, use: IndexUse, value: Expr, offset: int, named: set[Expr]) -> str:
        leaves = dict(self._leaves)
        for depth in range(len(use.blocks) + 1):
            leaves |= self._temporaries[use.blocks[:depth]]
        statement = use.statement
        for node in (node for node in postorder([value], leaves) if node in named):
            code, name = spell(node, leaves, TRITON, self._spelt), f"es{next(self._numbers)}"
            margin = " " * statement.col_offset
            self._before[statement.lineno - 1].append(f"{margin}{name} = {code.text}")
            leaves[node] = self._temporaries[use.blocks][node] = Code(name, code.type)
        shape, kind = use.value.shape, use.value.type
        assert kind is not None
        sides = f"[{', '.join(shape)}]"
        if value.op is ops.CONST:
            code = Code(f"tl.full({sides}, {value.value}, {_TYPE_NAMES[kind]})", kind)
        else:
            code = spell(value, leaves, TRITON, self._spelt)
            shapes = (self._shapes.get(var, ()) for var in variables_of([value]))
            if broadcast((), *shapes) != shape:
                code = Code(f"tl.broadcast_to({code.text}, {sides})", kind)
        if use.pointer:
            return f"{use.pointer} + {code.at(PRIMARY)}" + f" + {offset}" * bool(offset)
        is_whole = isinstance(statement, ast.Assign) and statement.value is use.node
        return code.text if is_whole else code.at(PRIMARY)

    def _spelt(self, node: Expr, args: Sequence[Code]) -> Code:
        """Triton follows runs through `//`, `%` and `*`, but not `>>`, `&` or `umulhi`."""
        op, patterns = node.op, self._selector.patterns
        if not isinstance(op, Instruction):
            return operation(node, args, TRITON)
        division = as_division(node)
        if division and any(pattern.consecutive > 1 for pattern in patterns(node.args[0])):
            kind, sign = of_width(op.type.bits, False), TRITON.signs[division[0].name]
            value = infix(TRITON.cast(args[0], kind), sign, TRITON.literal(division[1]), kind)
            return TRITON.cast(value, op.type)
        if op.meaning.name == "mulhi32" and any(1 < p.equal < WHOLE for p in patterns(node)):
            wide = UNSIGNED_LONG_LONG
            a, b = (TRITON.cast(TRITON.cast(arg, UNSIGNED), wide) for arg in args)
            high = infix(infix(a, "*", b, wide), ">>", TRITON.literal(32), wide)
            return TRITON.cast(high, UNSIGNED)
        return operation(node, args, TRITON)
