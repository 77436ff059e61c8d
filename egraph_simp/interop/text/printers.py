"""One term as one expression of C, Triton or Python, which needs no helper functions."""

from __future__ import annotations

import keyword
import math
import re
import unicodedata
from collections.abc import Callable
from typing import Any

from egraph_simp.errors import Error
from egraph_simp.interop import rewriting
from egraph_simp.interop.layout import ATOM, Text, called, laid_out, text
from egraph_simp.interop.rewriting import restricted, shortened
from egraph_simp.interop.text.c_reader import BUILT_INS
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, postorder
from egraph_simp.terms.inputs import Sources, Variables, is_single
from egraph_simp.terms.types import BOOL, INT
from egraph_simp.terms.widths import INT32, INT64

_COMMON = rewriting.ARITHMETIC | rewriting.LOGIC | rewriting.BITWISE
_C = _COMMON | rewriting.TRUNCATING
_TRITON = _C | rewriting.EXTREMA | {ops.ABS}
_PYTHON = _COMMON | rewriting.FLOORING | rewriting.EXTREMA | {ops.ABS, ops.GCD}

_C_SIGNS = {ops.TDIV: "/", ops.TMOD: "%", ops.AND: "&&", ops.OR: "||", ops.NOT: "!"}
_TRITON_SIGNS = {ops.TDIV: "//", ops.TMOD: "%", ops.AND: "&", ops.OR: "|"}
_TRITON_CALLS = {ops.MIN: "minimum", ops.MAX: "maximum", ops.ABS: "abs", ops.WHERE: "where"}
_PYTHON_CALLS = {ops.MIN: "min", ops.MAX: "max", ops.ABS: "abs", ops.GCD: "math.gcd"}

# The three languages agree on these levels. They differ on bit operators, which get brackets.
_CHOICE, _OR, _AND, _NOT, _COMPARISON, _BITS, _SUM, _PRODUCT, _PREFIX = range(9)
_LEVELS = {"||": _OR, "or": _OR, "&&": _AND, "and": _AND, "+": _SUM, "-": _SUM}
_LEVELS |= dict.fromkeys(("*", "/", "//", "%"), _PRODUCT)
_LEVELS |= dict.fromkeys(("&", "|", "^", "<<", ">>"), _BITS)


def to_c(
    exprs: Sources, variables: Variables | None = None, assume: Sources = (), *, wide: bool = False
) -> Any:
    """C or CUDA text, or a list for a list, for names that are signed and at least an `int`.

    A value with no known bound stays in its operands' type. It takes 64 bits with `wide`, or if
    its variables came from 64-bit arithmetic.

    >>> to_c("x // 3 + y % 3", {"x": (0, 99)})
    'x / 3 + (y % 3 + 3) % 3'
    """
    roots, ranges = rewriting.read_terms(exprs, variables, assume)
    roots = restricted(rewriting.within_shift_limit(roots, ranges), ranges, _C, "C")
    texts = [_c(root, ranges, wide) for root in roots]
    return texts[0] if is_single(exprs) else texts


def to_triton(
    exprs: Sources, variables: Variables | None = None, assume: Sources = (), *, wide: bool = False
) -> Any:
    """As `to_c`, for names that are signed tensors and `tl` that is `triton.language`.

    >>> to_triton("where(0 <= i < n, tdiv(i, 3), 0)")
    'tl.where((0 <= i) & (i < n), i // 3, 0)'
    """
    roots, ranges = rewriting.read_terms(exprs, variables, assume)
    roots = rewriting.within_shift_limit(rewriting.eager(roots, ranges), ranges)
    texts = [_triton(root, ranges, wide) for root in restricted(roots, ranges, _TRITON, "Triton")]
    return texts[0] if is_single(exprs) else texts


def to_python(exprs: Sources, variables: Variables | None = None, assume: Sources = ()) -> Any:
    """Python text, or a list for a list. It needs `math` for a `gcd`, and no other import.

    >>> to_python("tdiv(x, 3)")
    'x // 3 if x >= 0 else -(-x // 3)'
    """
    roots, ranges = rewriting.read_terms(exprs, variables, assume)
    roots = restricted(roots, ranges, _PYTHON, "Python", unbounded=True)
    texts = [_python(root) for root in roots]
    return texts[0] if is_single(exprs) else texts


def _c(root: Expr, ranges: Ranges, wide: bool) -> str:
    nodes = postorder([root])
    signed = any(node.value in BUILT_INS for node in nodes if node.op is ops.VAR)
    signed = signed and not ranges.natural(*[node for node in nodes if node.type is INT])
    disguised = _misfolded_extrema(nodes, ranges)

    def spell(node: Expr, *operands: Text) -> Text:
        if node.op is ops.VAR and node.value in BUILT_INS and signed:
            return text(_PREFIX, f"(int){node.value}")
        if node.op is ops.CONST and node.type is BOOL:
            return text(ATOM, str(node.value).lower())
        if node.op is ops.WHERE:
            condition, then, otherwise = (operand.at(_OR) for operand in operands)
            if node in disguised:
                condition = text(_PRODUCT, condition.at(ATOM), " * 2")
            return text(_CHOICE, condition, " ? ", then, " : ", otherwise)
        return _spelt(node, _C_SIGNS.get(node.op), operands)

    def widen(node: Expr, operand: Text) -> Text:
        if node.op is ops.CONST and node.value == INT64.low:  # its magnitude has no signed type
            return text(ATOM, f"({node.value + 1}LL - 1)")
        if node.op is ops.CONST:
            return text(operand.level, operand, "LL")
        return text(_PREFIX, "(long long)", operand.at(_PREFIX) if node.args else node.value)

    return laid_out(root, _Widening(nodes, ranges, spell, widen, wide))


def _misfolded_extrema(nodes: list[Expr], ranges: Ranges) -> set[Expr]:
    """The choices that g++ must not recognise as a minimum or a maximum.

    Version 12 folds `min(y*4, 4) * 12` to `min(y*48, 48)`, and is then wrong where that overflows.
    """
    factors: dict[Expr, int] = {}
    for node in reversed(nodes):
        for arg in node.args if node.op is ops.NEG or _is_multiple(node) else ():
            scale = math.prod(abs(a.value) for a in node.args if a.op is ops.CONST)
            factors[arg] = max(factors.get(arg, 1), factors.get(node, 1) * scale)
    return {
        node
        for node, factor in factors.items()
        if node.op is ops.WHERE and set(node.args[0].args) == set(arms := node.args[1:])
        if all(arm.op is not ops.VAR for arm in arms)  # it finds a multiple in `z + z` too
        if factor > 1 and not INT32.holds(*(ranges.bounds(arm * factor) for arm in arms))
    }


def _is_multiple(node: Expr) -> bool:
    return node.op is ops.MUL and any(a.op is ops.CONST for a in node.args)


def _triton(root: Expr, ranges: Ranges, wide: bool) -> str:
    nodes = postorder([root])
    _check_python_names(nodes, {"tl"})

    def spell(node: Expr, *operands: Text) -> Text:
        if node.op in _TRITON_CALLS:
            return called(f"tl.{_TRITON_CALLS[node.op]}", *operands)
        if node.op is ops.NOT:  # an argument that is 1 becomes a constexpr, and `~True` is -2
            return text(_COMPARISON, operands[0].at(_SUM), " == 0")
        return _spelt(node, _TRITON_SIGNS.get(node.op), operands)

    def widen(node: Expr, operand: Text) -> Text:
        return called("tl.cast", operand, "tl.int64")

    return laid_out(root, _Widening(nodes, ranges, spell, widen, wide))


def _python(root: Expr) -> str:
    nodes = postorder([root])
    calls = {_PYTHON_CALLS[node.op] for node in nodes if node.op in _PYTHON_CALLS}
    _check_python_names(nodes, {name.partition(".")[0] for name in calls})

    def spell(node: Expr, *operands: Text) -> Text:
        if node.op in _PYTHON_CALLS:
            return called(_PYTHON_CALLS[node.op], *operands)
        if node.op is ops.NOT:
            return text(_NOT, "not ", operands[0].at(_NOT))
        if node.op is ops.WHERE:
            condition, then, otherwise = (operand.at(_OR) for operand in operands)
            return text(_CHOICE, then, " if ", condition, " else ", otherwise)
        return _spelt(node, None, operands)

    return laid_out(root, spell)


def _check_python_names(nodes: list[Expr], taken: set[str]) -> None:
    for name in (node.value for node in nodes if node.op is ops.VAR):
        words = re.split(r"\.|\[\d+\]", name)
        # Python would read the ligature in "ﬁ" as the other variable "fi".
        respelt = not unicodedata.is_normalized("NFKC", name)
        if words[0] in taken or respelt or any(map(keyword.iskeyword, words)):
            raise Error(f"the name {name} would mean something else in Python; rename it")


def _spelt(node: Expr, sign: str | None, operands: tuple[Text, ...]) -> Text:
    """A leaf, or an operator that is written as a sign."""
    sign = sign or node.op.symbol
    if not operands:
        return text(_PREFIX if node.op is ops.CONST and node.value < 0 else ATOM, str(node.value))
    if len(operands) == 1:
        return text(_PREFIX, sign, operands[0].at(ATOM))  # `--x` would decrement
    level = _LEVELS.get(sign, _COMPARISON)
    left, right = level, level + 1
    if level == _COMPARISON:
        left = right = _SUM
    elif level == _BITS:
        left, right = _BITS if node.args[0].op is node.op else _PREFIX, _PREFIX
    return text(level, operands[0].at(left), f" {sign} ", operands[1].at(right))


class _Widening:
    """Spells a node, in 64 bits where its bounds reach beyond 32.

    A value with no known bound stays in its operands' type, unless another value needs 64 bits.
    """

    def __init__(
        self,
        nodes: list[Expr],
        ranges: Ranges,
        spell: Callable[..., Text],
        widen: Callable[[Expr, Text], Text],
        wide: bool,
    ) -> None:
        self._spell, self._widen = spell, widen
        bounds = {node: ranges.bounds(node) for node in nodes if node.type is INT}
        types = {node.machine.work for node in nodes if not node.args and node.machine} - {None}
        for node, ends in bounds.items() if not types or not types <= {INT32, INT64} else ():
            if INT64.overflows(ends):  # and no type of the input promises that it does not
                raise Error(f"{shortened(node)} may need more than 64 bits")
        wide = wide or any(map(INT32.overflows, bounds.values())) or not types <= {INT32}
        self._needs = {node for node, ends in bounds.items() if wide and not INT32.holds(ends)}
        for node in nodes:
            if node.op is ops.SHR and not ranges.at_most(node.args[1], 31):
                self._needs.add(node)
            elif node.op is ops.SHL and (bounds[node.args[1]][1] or 0) > 31:
                self._needs.add(node)  # such a count is undefined even for a zero
            elif node.op is ops.MUL and (power := node.args[1]).op is ops.SHL:
                if bounds[power.args[1]][1] is None:
                    self._needs.add(power)  # -1 * (1 << 31) fits, but its factor does not
            elif node.op is ops.TMOD and bounds[node.args[0]][0] == INT32.low:
                self._needs.add(node)  # INT_MIN % -1 traps
        self._has: set[Expr] = set()

    def __call__(self, node: Expr, *operands: Text) -> Text:
        if not operands:
            if node not in self._needs or (node.op is ops.VAR and not self._is_wide(node)):
                return self._spell(node)
            self._has.add(node)
            return self._widen(node, self._spell(node))
        if node.type is INT:
            first = int(node.op is ops.WHERE)
            deciding = node.args[:1] if node.op in (ops.SHL, ops.SHR) else node.args[first:]
            if not self._has.isdisjoint(deciding):
                self._has.add(node)
            elif node in self._needs:
                self._has.add(node)
                widened = self._widen(node.args[first], operands[first])
                operands = (*operands[:first], widened, *operands[first + 1 :])
        return self._spell(node, *operands)

    @staticmethod
    def _is_wide(var: Expr) -> bool:
        """Its type may be `unsigned`, which would make its neighbours unsigned too."""
        return INT32.overflows((var.low, var.high))
