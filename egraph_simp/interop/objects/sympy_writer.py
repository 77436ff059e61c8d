"""Terms to SymPy's expressions, or to Inductor's."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import sympy

from egraph_simp.errors import Error
from egraph_simp.interop import rewriting
from egraph_simp.interop.objects.origins import own_object
from egraph_simp.interop.ranges import Ranges
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, postorder
from egraph_simp.terms.inputs import Sources, is_single
from egraph_simp.terms.ops import Op
from egraph_simp.terms.types import BOOL

Table = dict[Op, Callable[..., Any]]


def _held(function: Any) -> Callable[..., Any]:
    """Evaluating would be slow, and would undo the form that the simplifier chose."""
    return functools.partial(function, evaluate=False)


_SHARED: Table = {
    ops.ADD: sympy.Add,
    ops.SUB: lambda a, b: a - b,
    ops.MUL: sympy.Mul,
    ops.NEG: lambda a: -a,
    ops.ABS: _held(sympy.Abs),
    ops.LT: _held(sympy.Lt),
    ops.LE: _held(sympy.Le),
    ops.GT: _held(sympy.Gt),
    ops.GE: _held(sympy.Ge),
    ops.EQ: _held(sympy.Eq),
    ops.NE: _held(sympy.Ne),
    ops.AND: sympy.And,
    ops.OR: sympy.Or,
    ops.NOT: _held(sympy.Not),
}
_ON_BOOLEANS: Table = {ops.EQ: sympy.Equivalent, ops.NE: sympy.Xor, ops.WHERE: sympy.ITE}
_PLAIN: Table = _SHARED | {
    ops.DIV: lambda a, b: sympy.floor(a / b, evaluate=False),
    ops.CEILDIV: lambda a, b: sympy.ceiling(a / b, evaluate=False),
    ops.MOD: _held(sympy.Mod),
    ops.MIN: _held(sympy.Min),
    ops.MAX: _held(sympy.Max),
    ops.SHL: lambda a, count: a * 2**count,
    ops.SHR: lambda a, count: sympy.floor(a / 2**count, evaluate=False),
    ops.WHERE: lambda condition, a, b: sympy.Piecewise((a, condition), (b, True), evaluate=False),
}


def to_sympy(terms: Sources, assume: Sources = (), *, inductor: bool = False) -> Any:
    """A SymPy expression for a term, or a list for a list.

    With `inductor` it is made of torch's `FloorDiv`, `ModularIndexing` and `Where`.
    """
    roots, ranges = rewriting.read_terms(terms, None, assume)
    table = _inductor_table() if inductor else _PLAIN
    language = "Inductor" if inductor else "SymPy"
    roots = rewriting.restricted(rewriting.eager(roots, ranges), ranges, table, language)
    image: dict[Expr, Any] = {}
    for node in postorder(roots):
        args = [image[a] for a in node.args]
        if node.op is ops.CONST:
            image[node] = sympy.sympify(node.value)
        elif node.op is ops.VAR:
            image[node] = _symbol(node) if (own := own_object(node, "SymPy")) is None else own
        elif node.op in _ON_BOOLEANS and node.args[-1].type is BOOL:
            image[node] = _ON_BOOLEANS[node.op](*args)
        elif node.op in ops.DIVISIONS and args[1] is sympy.S.Zero:
            raise Error(f"{rewriting.shortened(node)} divides by zero")
        elif inductor and node.op is ops.MOD and ranges.natural(*node.args):
            image[node] = _modular_indexing(node, image, ranges)
        else:
            image[node] = table[node.op](*args)
    return image[roots[0]] if is_single(terms) else [image[root] for root in roots]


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

    floor_div = _held(torch.FloorDiv)
    return _SHARED | {
        ops.DIV: floor_div,
        ops.MOD: _held(torch.PythonMod),
        ops.MIN: _held(torch.Min),
        ops.MAX: _held(torch.Max),
        ops.BITAND: torch.BitwiseFn_bitwise_and,
        ops.BITOR: torch.BitwiseFn_bitwise_or,
        ops.XOR: torch.BitwiseFn_bitwise_xor,
        ops.SHL: lambda a, count: a * torch.PowByNatural(2, count),
        ops.SHR: lambda a, count: floor_div(a, torch.PowByNatural(2, count)),
        ops.WHERE: torch.Where,
    }


def _modular_indexing(node: Expr, image: dict[Expr, Any], ranges: Ranges) -> Any:
    """Inductor compiles it to C's `%`, so it is used only where nothing is negative."""
    from torch.utils._sympy.functions import ModularIndexing

    dividend, modulus = node.args
    base, divisor = image[dividend], sympy.S.One
    if dividend.op is ops.DIV and ranges.natural(*dividend.args):
        base, divisor = (image[a] for a in dividend.args)
    return ModularIndexing(base, divisor, image[modulus], evaluate=False)
