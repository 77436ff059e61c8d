"""Draws an e-graph with Graphviz: a box for each class, and the result's nodes highlighted."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Hashable, Sequence
from pathlib import Path

import graphviz

from egraph_simp.errors import Error
from egraph_simp.explain.closure import Closure, Link
from egraph_simp.terms.expr import Expr, postorder
from egraph_simp.terms.printer import excerpt

_SOURCE_FORMATS, _IMAGE_FORMATS = ("dot", "gv"), ("svg", "png", "pdf")
_MAX_NODES = 120  # a larger picture is unreadable, and takes minutes to lay out
_MAX_CHOSEN = 400
_MAX_CAPTIONS = 12
_CHOSEN = {"fillcolor": "#ffd166", "color": "#b45309", "penwidth": "2"}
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
        Path(path).write_bytes(data)
    except graphviz.ExecutableNotFound:
        raise Error(
            f"cannot draw {path}: Graphviz's program `dot` is not on the PATH. Install Graphviz,"
            " or draw to a .dot file, which needs no program"
        ) from None
    except subprocess.CalledProcessError as error:
        cause = error.stderr.decode(errors="replace").strip()
        raise Error(f"cannot draw {path}: `dot` failed: {cause}") from None
    except (OSError, ValueError) as error:
        raise Error(f"cannot write {path}: {getattr(error, 'strerror', None) or error}") from None


def diagram(
    inputs: Sequence[Expr], results: Sequence[Expr], links: Sequence[Link], captions: Sequence[Expr]
) -> graphviz.Digraph:
    """`captions` are the results as they are to be written above their classes."""
    closure = Closure([*results, *inputs, *(term for link in links for term in link[:2])])
    for link in (*links, *map(Link, inputs, results)):
        closure.merge(link)
    nodes: dict[Hashable, Expr] = {}
    for term in closure.terms:
        nodes.setdefault(closure.signature(term), term)
    given, chosen = (
        {nodes[closure.signature(term)]: None for term in postorder(roots)[::-1]}
        for roots in (inputs, results)
    )
    rules: dict[Expr, str] = {}
    for link in links:
        if link.rule is not None and (made := nodes[closure.signature(link.b)]).args:
            rules.setdefault(made, link.rule.name)
    classes = _selection(closure, list(nodes.values()), list(chosen), list(given))
    names = {term: f"n{i}" for i, term in enumerate(t for row in classes.values() for t in row)}
    count = f"{len(names)} of " * (len(names) < len(nodes)) + f"{len(nodes)} nodes"
    graph = graphviz.Digraph(
        graph_attr={"compound": "true", "fontname": "Helvetica", "label": f"\n{_LEGEND}\n{count}"},
        node_attr={"shape": "box", "style": "rounded,filled", "fillcolor": "white"}
        | {"fontname": "Helvetica", "color": "#888888", "width": "0.45", "height": "0.35"},
        edge_attr={"color": "#999999", "arrowsize": "0.6"},
    )
    for number, members in classes.items():
        style = {"style": "rounded,dashed,filled", "fillcolor": "#f6f6f6", "color": "#777777"}
        with graph.subgraph(name=f"cluster_{number}", graph_attr=style | {"label": ""}) as box:
            for term in members:
                look = _CHOSEN if term in chosen else _GIVEN if term in given else {}
                rule = rules.get(term) if term not in given else None
                box.node(names[term], _label(term, rule), **look)
    for term, name in names.items():
        for i, arg in enumerate(term.args):
            if members := classes.get(closure.find(arg), []):
                look = {"color": _CHOSEN["color"], "penwidth": "1.8"} if term in chosen else {}
                if closure.find(arg) != closure.find(term):
                    look["lhead"] = f"cluster_{closure.find(arg)}"
                graph.edge(f"{name}:{_port(i, len(term.args))}", names[members[0]], **look)
    for i, (term, caption) in enumerate(zip(results, captions[:_MAX_CAPTIONS], strict=False)):
        if members := classes.get(closure.find(term), []):
            graph.node(f"r{i}", graphviz.escape(excerpt(caption, 48)), shape="plain", style="")
            graph.edge(f"r{i}", names[members[0]], lhead=f"cluster_{closure.find(term)}")
    return graph


def _selection(
    closure: Closure, nodes: Sequence[Expr], chosen: Sequence[Expr], given: Sequence[Expr]
) -> dict[int, list[Expr]]:
    """The nodes to show, by class: the result, the input, and other forms while there is room."""
    shown = dict.fromkeys([*chosen, *given][:_MAX_CHOSEN])
    present = {closure.find(term) for term in shown}
    node_of = {closure.signature(term): term for term in nodes}
    for term in nodes:
        if len(shown) >= _MAX_NODES:
            break
        if term not in shown and (len(nodes) <= _MAX_NODES or closure.find(term) in present):
            parts = [node_of[closure.signature(part)] for part in postorder([term])]
            needed = [term, *(part for part in parts if closure.find(part) not in present)]
            if len({*shown, *needed}) <= _MAX_NODES:
                shown.update(dict.fromkeys(needed))
                present.update(map(closure.find, needed))
    classes: dict[int, list[Expr]] = {}
    for term in shown:
        classes.setdefault(closure.find(term), []).append(term)
    return classes


def _label(term: Expr, rule: str | None) -> str:
    text = term.op.symbol if term.args else excerpt(term, 24)
    return graphviz.escape(f"{text}\n({rule})" if rule else text)  # type: ignore[no-any-return]


def _port(index: int, arity: int) -> str:
    """Edges leave from left to right in the order of the operands."""
    return "s" if 0 < index < arity - 1 or arity == 1 else "se" if index else "sw"
