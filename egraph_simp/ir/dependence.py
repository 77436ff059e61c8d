"""Finds the loops in which a value changes."""

from __future__ import annotations

from typing import TypeAlias

import networkx as nx

from egraph_simp.errors import Error
from egraph_simp.ir.effects import memory_of, writes_in
from egraph_simp.ir.scope import walk
from egraph_simp.ir.statements import (
    Block,
    Call,
    For,
    Kernel,
    Let,
    Load,
    Opaque,
    Statement,
    check_kernel,
)
from egraph_simp.ir.structure import defines, regions, values
from egraph_simp.ir.threads import BUILT_IN
from egraph_simp.ir.variables import definitions
from egraph_simp.simplifier import QUICK_FUEL, simplify
from egraph_simp.terms.expr import Expr, const, variables_of

_Node: TypeAlias = str | Statement  # A node is a variable's name, or a loop.


def loops_of(kernel: Kernel, value: Expr) -> tuple[Expr, ...]:
    """Returns the indices of the loops in which `value` may change, outermost first.

    A load changes with its index, and in each loop around it that may write to its memory. What
    cancels does not count: `i + j - i` depends on the loop over `j` alone.
    """
    check_kernel(kernel)
    graph, loops = _graph(kernel.body)
    graph.add_nodes_from([*kernel.parameter_names, *(var.value for var in BUILT_IN)])
    for var in variables_of([value := const(value)]):
        if var.value not in graph:
            raise Error(f"{var.value} does not belong to the kernel {kernel.name}")
    reached: set[_Node] = set()
    expanded = definitions(kernel.body)(value)
    for var in variables_of([simplify(expanded, fuel=QUICK_FUEL, no_new_overflow=False)]):
        reached |= nx.ancestors(graph, var.value)
    return tuple(loop.var for loop in loops if loop in reached and isinstance(loop, For))


def _graph(body: Block) -> tuple[nx.DiGraph[_Node], list[Statement]]:
    """An edge leads to each variable from what it changes with. The loops are in text order."""
    graph: nx.DiGraph[_Node] = nx.DiGraph()
    written = {}
    for statement, scope in walk(body):
        inner = regions(statement)
        if any(region.repeats for region in inner):
            written[statement] = writes_in((statement,))
        causes: list[_Node] = [var.value for var in variables_of(_sources(statement))]
        match statement:
            case Load(buffer=buffer):
                causes += [loop for loop in scope.loops if memory_of(buffer) in written[loop]]
            case Call() | Opaque() | Let(opaque=True):
                causes += scope.loops
        bound = [(var, causes) for var in defines(statement)]
        bound += [(v, [*causes, *[statement] * r.repeats]) for r in inner for v in r.defines]
        for var, reasons in bound:
            graph.add_node(var.value)
            graph.add_edges_from((reason, var.value) for reason in reasons)
    return graph, list(written)


def _sources(statement: Statement) -> list[Expr]:
    # Where a loop stops does not change the values that its index takes until then.
    return [statement.start, statement.step] if isinstance(statement, For) else values(statement)
