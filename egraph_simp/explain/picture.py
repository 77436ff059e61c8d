"""Draws an e-graph with Graphviz: a box for each class, and the result's nodes highlighted."""

from __future__ import annotations

import itertools
import os
import subprocess
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path

import graphviz

from egraph_simp import files
from egraph_simp.errors import Error
from egraph_simp.explain.closure import Link, closed
from egraph_simp.terms import ops
from egraph_simp.terms.expr import Expr, leaf, make, postorder
from egraph_simp.terms.printer import excerpt

_SOURCE_FORMATS, _IMAGE_FORMATS = ("dot", "gv"), ("svg", "png", "pdf")
_MAX_NODES = 120  # A larger picture is unreadable, and takes minutes to lay out.
_MAX_CHOSEN = 400
_MAX_CAPTIONS = 12
_MAX_LEAF = 20
_HOLE, _MARKS = "•", "①②③④⑤⑥⑦⑧⑨"  # These stand for operands that an edge leads to.
_PAGE = {"compound": "true", "fontname": "Helvetica", "fontsize": "11"}
_BOX = {"style": "rounded,dashed,filled", "fillcolor": "#f6f6f6", "color": "#777777", "label": ""}
_NODE = {"shape": "box", "style": "rounded,filled", "fillcolor": "white", "color": "#888888"}
_NODE |= {"fontname": "Helvetica", "width": "0.45", "height": "0.35"}
_EDGE = {"color": "#999999", "arrowsize": "0.6", "fontname": "Helvetica", "fontsize": "11"}
_CHOSEN_EDGE = {"color": "#b45309", "penwidth": "1.8"}
_CHOSEN = _CHOSEN_EDGE | {"fillcolor": "#ffd166"}
_GIVEN = {"fillcolor": "#cfe3f7", "color": "#3b6ea5"}
_LEGEND = "orange: the result    blue: the input    white: other forms    a box: equal terms"


def file_format(path: str | os.PathLike[str]) -> str:
    if not isinstance(path, str | os.PathLike):
        raise Error(f"draw takes a path, not a {type(path).__name__}")
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in (known := _IMAGE_FORMATS + _SOURCE_FORMATS):
        raise Error(f"cannot draw {path}: the name must end in .{', .'.join(known)}")
    return kind


def save(graph: graphviz.Digraph, path: str | os.PathLike[str]) -> None:
    kind = file_format(path)
    try:
        data = graph.source.encode() if kind in _SOURCE_FORMATS else graph.pipe(kind, quiet=True)
    except graphviz.ExecutableNotFound:
        raise Error(
            f"cannot draw {path}: Graphviz's program `dot` is not on the PATH. Install Graphviz,"
            " or draw to a .dot file, which needs no program"
        ) from None
    except subprocess.CalledProcessError as error:
        cause = error.stderr.decode(errors="replace").strip()
        raise Error(f"cannot draw {path}: `dot` failed: {cause}") from None
    except OSError as error:
        raise Error(f"cannot draw {path}: `dot` failed: {error.strerror}") from None
    files.write_whole(path, data)


def diagram(
    inputs: Sequence[Expr], results: Sequence[Expr], links: Sequence[Link], captions: Sequence[Expr]
) -> graphviz.Digraph:
    """Lays out the e-graph. `captions` are the results as they are written above their classes."""
    view = _View(inputs, results, links)
    count = f"{len(view.shown)} of " * (len(view.shown) < view.size) + str(view.size)
    legend = f"\n{_LEGEND}\ne-nodes: {count}"
    graph = graphviz.Digraph(graph_attr=_PAGE | {"label": legend}, node_attr=_NODE, edge_attr=_EDGE)
    names = {term: f"n{i}" for i, term in enumerate(view.shown)}

    def point(tail: str, term: Expr, look: Mapping[str, str], inside: Expr | None = None) -> None:
        if members := view.boxes.get(number := view.find(term)):
            is_loop = inside is not None and view.find(inside) == number
            graph.edge(
                tail, names[members[0]], lhead=None if is_loop else f"cluster{number}", **look
            )

    for number, members in view.boxes.items():
        with graph.subgraph(name=f"cluster{number}", graph_attr=_BOX) as box:
            for term in members:
                look = _CHOSEN if term in view.chosen else _GIVEN if term in view.given else {}
                box.node(names[term], graphviz.escape(view.label(term)), **look)
    for term in view.shown:
        operands = [arg for arg in term.args if not view.is_inline(arg)]
        for i, arg in enumerate(operands):
            mark = {"taillabel": _MARKS[i % len(_MARKS)]} if _is_ordered(term, operands) else {}
            point(names[term], arg, mark | (_CHOSEN_EDGE if term in view.chosen else {}), term)
    for i, (term, caption) in enumerate(zip(results, captions[:_MAX_CAPTIONS], strict=False)):
        graph.node(f"r{i}", graphviz.escape(excerpt(caption, 48)), shape="plain", style="")
        point(f"r{i}", term, _CHOSEN_EDGE)
    return graph


class _View:
    """The nodes to show: the result's, the input's, and other forms while there is room."""

    def __init__(self, inputs: Sequence[Expr], results: Sequence[Expr], links: Sequence[Link]):
        closure = closed([*results, *inputs], [*links, *map(Link, inputs, results)])
        first: dict[Hashable, Expr] = {}
        self._node = {t: first.setdefault(closure.signature(t), t) for t in closure.terms}
        self.find, self.size = closure.find, len(first)
        self.given, self.chosen = self._nodes_of(inputs), self._nodes_of(results)
        self._rules = {self._node[link.b]: link.rule.name for link in links[::-1] if link.rule}
        self.shown = dict.fromkeys([*self.chosen, *self.given][:_MAX_CHOSEN])
        self._add_others(list(first.values()))
        classes: dict[int, list[Expr]] = {}
        for term in self.shown:
            classes.setdefault(self.find(term), []).append(term)
        roots = set(map(self.find, results))
        self.boxes = {n: row for n, row in classes.items() if row[1:] or row[0].args or n in roots}

    def _nodes_of(self, roots: Sequence[Expr]) -> dict[Expr, None]:
        return {self._node[term]: None for term in postorder(roots)[::-1]}

    def _add_others(self, nodes: Sequence[Expr]) -> None:
        present = set(map(self.find, self.shown))
        for term in nodes:
            if len(self.shown) >= _MAX_NODES:
                return
            if term not in self.shown and (self.size <= _MAX_NODES or self.find(term) in present):
                needed = [term, *(t for t in self._nodes_of([term]) if self.find(t) not in present)]
                if len({*self.shown, *needed}) <= _MAX_NODES:
                    self.shown.update(dict.fromkeys(needed))
                    present.update(map(self.find, needed))

    def is_inline(self, operand: Expr) -> bool:
        """Returns whether the operand is written where it is used.

        That holds for a constant, and for a variable that equals nothing else.
        """
        is_alone = len(self.boxes.get(self.find(operand), ())) < 2
        return operand.op is ops.CONST or (is_alone and not operand.args)

    def label(self, term: Expr) -> str:
        if not term.args:
            return excerpt(term, _MAX_LEAF)
        operands = [arg for arg in term.args if not self.is_inline(arg)]
        marks = itertools.cycle(_MARKS if _is_ordered(term, operands) else _HOLE)
        args = [a if self.is_inline(a) else leaf(ops.VAR, a.type, next(marks)) for a in term.args]
        text = excerpt(make(term.op, *args), 3 * _MAX_LEAF)
        is_new = term in self._rules and term not in self.given
        return f"{text}\nby {self._rules[term]}" if is_new else text


def _is_ordered(term: Expr, operands: Sequence[Expr]) -> bool:
    """Returns whether the node's edges must be told apart."""
    return len(operands) > 1 and not term.op.commutative
