"""Which loops a value changes in."""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import TypeAlias

import networkx as nx

from egraph_simp.errors import Error
from egraph_simp.kernel.ir import Block, Call, For, Let, Load, Opaque, Statement
from egraph_simp.kernel.scope import walk
from egraph_simp.kernel.structure import defines, memory_of, regions, values, writes_in
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, postorder, variables_of

_Node: TypeAlias = str | Statement  # a variable's name, or a loop


class Invariants:
    """The terms that have none of the `varying` variables, which must be added before their uses."""

    def __init__(self, varying: Container[Expr]) -> None:
        self._varying = varying
        self._known: dict[Expr, bool] = {}

    def __contains__(self, term: Expr) -> bool:
        known = self._known
        if term not in known:
            for node in postorder([term], known):
                fixed = node.op is not ops.VAR or node not in self._varying
                known[node] = fixed and all(known[a] for a in node.args)
        return known[term]


def loops_of(value: Expr, body: Block, parameters: Iterable[Expr] = ()) -> list[Statement]:
    """The loops from one trip of which to the next `value` may change, outermost first.

    A load changes with its index, and in each loop around it that may write to its memory.
    """
    graph: nx.DiGraph[_Node] = nx.DiGraph()
    graph.add_nodes_from(var.value for var in parameters)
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
    reached: set[_Node] = set()
    for var in variables_of([value]):
        if var.value not in graph:
            raise Error(f"{var.value} is not a variable of this kernel")
        reached |= nx.ancestors(graph, var.value)
    return [loop for loop in written if loop in reached]


def _sources(statement: Statement) -> list[Expr]:
    # Where a loop stops does not change the values that its index takes until then.
    return [statement.start, statement.step] if isinstance(statement, For) else values(statement)
