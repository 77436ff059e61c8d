"""Converts terms to SymPy's expressions, or to Inductor's."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable
from typing import Any

import sympy

from egraph_simp.errors import Error
from egraph_simp.interop import rewriting
from egraph_simp.interop.objects import sympy_functions
from egraph_simp.interop.objects.origins import foreign_object, within_depth_of
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, postorder
from egraph_simp.terms.inputs import Sources, is_single
from egraph_simp.terms.ops import Op
from egraph_simp.terms.types import BOOL

Table = dict[Op, Callable[..., Any]]


def _unevaluated(function: Any) -> Callable[..., Any]:
    """Wraps a SymPy function so that it does not evaluate, which would undo the chosen form."""
    # No later substitution would reach a node without symbols, such as floor(x/x).
    return lambda *args: function(*args, evaluate=all(a.is_Atom and not a.is_Symbol for a in args))


def _piecewise(condition: Any, a: Any, b: Any) -> Any:
    if condition in (sympy.true, sympy.false):
        return a if condition else b
    rest = b.args if isinstance(b, sympy.Piecewise) else [(b, True)]
    return sympy.Piecewise((a, condition), *rest, evaluate=False)


def _flat(function: Any) -> Callable[..., Any]:
    """Wraps `Min` or `Max` so that it flattens. SymPy tells `Min(a, Min(b, c))` from its own."""
    held = _unevaluated(function)
    return lambda *args: held(*(x for a in args for x in (a.args if a.func is function else [a])))


def _ite(condition: Any, a: Any, b: Any) -> Any:
    return (condition & a) | (~condition & b)


_FLOOR, _CEILING = _unevaluated(sympy.floor), _unevaluated(sympy.ceiling)

_SHARED: Table = {
    ops.MUL: sympy.Mul,
    ops.NEG: lambda a: -a,
    ops.ABS: _unevaluated(sympy.Abs),
    ops.LT: _unevaluated(sympy.Lt),
    ops.LE: _unevaluated(sympy.Le),
    ops.GT: _unevaluated(sympy.Gt),
    ops.GE: _unevaluated(sympy.Ge),
    ops.EQ: _unevaluated(sympy.Eq),
    ops.NE: _unevaluated(sympy.Ne),
    ops.AND: sympy.And,
    ops.OR: sympy.Or,
    ops.NOT: _unevaluated(sympy.Not),
}
_SUMS = (ops.ADD, ops.SUB)
_ON_BOOLEANS: Table = {ops.EQ: sympy.Equivalent, ops.NE: sympy.Xor, ops.WHERE: sympy.ITE}
# Inductor's printers have none of those three.
_BY_AND_AND_OR: Table = {
    ops.EQ: lambda a, b: _ite(a, b, ~b),
    ops.NE: lambda a, b: _ite(a, ~b, b),
    ops.WHERE: _ite,
}
_PLAIN: Table = _SHARED | {
    ops.DIV: lambda a, b: _FLOOR(a / b),
    ops.CEILDIV: lambda a, b: _CEILING(a / b),
    ops.MOD: _unevaluated(sympy.Mod),
    ops.MIN: _flat(sympy.Min),
    ops.MAX: _flat(sympy.Max),
    ops.SHL: lambda a, count: a * 2**count,
    ops.SHR: lambda a, count: _FLOOR(a / 2**count),
    ops.BITAND: sympy_functions.BitAnd,
    ops.BITOR: sympy_functions.BitOr,
    ops.XOR: sympy_functions.BitXor,
    ops.WHERE: _piecewise,
}


def to_sympy(terms: Sources, assume: Sources = (), *, inductor: bool = False) -> Any:
    """Returns a SymPy expression for a term, or a list for a list.

    With `inductor` it is made of torch's `FloorDiv`, `ModularIndexing` and `Where`. SymPy itself
    has no bit operators on integers, so plain output uses our `BitAnd`, `BitOr` and `BitXor`,
    which work with `subs` and `lambdify`.
    """
    roots, ranges = rewriting.read_terms(terms, None, assume)
    table = _inductor_table() if inductor else _PLAIN
    language = "Inductor" if inductor else "SymPy"
    if inductor:
        roots = rewriting.with_natural_shifts(roots, ranges)
    # SymPy lifts a Piecewise out of a condition's divisor, and then divides by zero in one piece.
    roots = rewriting.without_masks(rewriting.eager(roots, ranges, by_choice=inductor))
    if inductor:  # Inductor's C++ computes a power of two in an int.
        roots = rewriting.with_short_shifts(roots, ranges, 30)
    roots = rewriting.restricted(roots, ranges, {*table, *_SUMS}, language)
    with within_depth_of("SymPy"):
        exprs = _built(roots, table, ranges, inductor)
    return exprs[0] if is_single(terms) else exprs


def _built(roots: list[Expr], table: Table, ranges: Ranges, inductor: bool) -> list[Any]:
    on_booleans = _BY_AND_AND_OR if inductor else _ON_BOOLEANS
    nodes = postorder(roots)
    uses = Counter([*roots, *(a for node in nodes for a in node.args)])
    # A chain of sums is added up once: SymPy would sort it anew at each step.
    chained = {n.args[0] for n in nodes if n.op in _SUMS and n.args[0].op in _SUMS}
    image: dict[Expr, Any] = {}
    with_remainder: set[Expr] = set()
    for node in nodes:
        args = [image[a] for a in node.args]
        is_nested = not with_remainder.isdisjoint(node.args)
        if is_nested or node.op is ops.MOD:
            with_remainder.add(node)
        if node.op is ops.CONST:
            image[node] = sympy.sympify(node.value)
        elif node.op is ops.VAR:
            image[node] = _symbol(node) if (own := foreign_object(node, "SymPy")) is None else own
        elif node.op in _SUMS:
            parts = args[0] if isinstance(args[0], list) else args[:1]
            parts.append(args[1] if node.op is ops.ADD else -args[1])
            image[node] = parts if node in chained and uses[node] == 1 else sympy.Add(*parts)
        elif node.op in on_booleans and node.args[-1].type is BOOL:
            image[node] = on_booleans[node.op](*args)
        elif node.op in ops.DIVISIONS and args[1] is sympy.S.Zero:
            raise Error(f"{rewriting.shortened(node)} divides by zero")
        elif inductor and node.op is ops.MOD and ranges.natural(*node.args):
            image[node] = _modular_indexing(node, image, ranges)
        elif not inductor and node.op is ops.MOD and is_nested:
            image[node] = sympy_functions.Mod(*args)
        else:
            image[node] = table[node.op](*args)
    return [image[root] for root in roots]


def _symbol(var: Expr) -> Any:
    if var.type is BOOL:
        return sympy.Symbol(var.value)
    signs = {}
    if var.low is not None and var.low >= 0:
        signs["positive" if var.low else "nonnegative"] = True
    elif var.high is not None and var.high <= 0:
        signs["negative" if var.high else "nonpositive"] = True
    return sympy.Symbol(var.value, integer=True, **signs)


@functools.cache
def _inductor_table() -> Table:
    try:
        from torch.utils._sympy import functions as torch
    except ModuleNotFoundError:
        raise Error("Inductor's functions need a package: pip install torch") from None

    def extremum(function: Any, prefers: Op, a: Any, b: Any) -> Any:
        """Torch does not know that its bit functions give integers, and would compare doubles."""
        if a.is_integer and b.is_integer:
            return _unevaluated(function)(a, b)
        return torch.Where(compared(prefers, a, b), a, b)

    def compared(op: Op, a: Any, b: Any) -> Any:
        """Torch prints `a & b == 0` without brackets, also in C++; a minus sign brings them."""
        if isinstance(a, bitwise) or isinstance(b, bitwise):
            a, b = -b, -a
        return _SHARED[op](a, b)

    bitwise = torch.BitwiseFn_bitwise_and, torch.BitwiseFn_bitwise_or, torch.BitwiseFn_bitwise_xor
    floor_div = _unevaluated(torch.FloorDiv)
    return _SHARED | {
        **{op: functools.partial(compared, op) for op in ops.COMPARISONS},
        ops.DIV: floor_div,
        ops.MOD: _unevaluated(torch.PythonMod),
        ops.MIN: functools.partial(extremum, torch.Min, ops.LT),
        ops.MAX: functools.partial(extremum, torch.Max, ops.GT),
        ops.BITAND: torch.BitwiseFn_bitwise_and,
        ops.BITOR: torch.BitwiseFn_bitwise_or,
        ops.XOR: torch.BitwiseFn_bitwise_xor,
        ops.SHL: lambda a, count: a * torch.PowByNatural(2, count),
        ops.SHR: lambda a, count: floor_div(a, torch.PowByNatural(2, count)),
        ops.WHERE: torch.Where,
    }


def _modular_indexing(node: Expr, image: dict[Expr, Any], ranges: Ranges) -> Any:
    """Builds a `ModularIndexing`, which compiles to C's `%`, so no operand may be negative."""
    from torch.utils._sympy.functions import ModularIndexing

    dividend, modulus = node.args
    base, divisor = image[dividend], sympy.S.One
    if dividend.op is ops.DIV and ranges.natural(*dividend.args):
        base, divisor = (image[a] for a in dividend.args)
    return _unevaluated(ModularIndexing)(base, divisor, image[modulus])
