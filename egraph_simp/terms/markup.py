"""Renders terms as HTML for notebooks. All text is escaped, and no script or style is needed."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence

from egraph_simp.terms.expr import Expr, const, variables_of
from egraph_simp.terms.printer import excerpt
from egraph_simp.terms.types import INT

_MAX_TEXT = 5000
_MAX_VARIABLES = 40
_MAX_ROWS = 200


def text_lines(lines: Iterable[str]) -> str:
    return "<br>".join(map(html.escape, lines))


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Lays out cells that are HTML already."""

    def row(tag: str, cells: Sequence[str]) -> str:
        style = 'style="text-align: left; vertical-align: top"'
        return f"<tr>{''.join(f'<{tag} {style}>{cell}</{tag}>' for cell in cells)}</tr>"

    body = [row("td", cells) for cells in rows]
    rest = note(f"and {len(body) - _MAX_ROWS} more") if len(body) > _MAX_ROWS else ""
    return f"<table>{row('th', headings)}{''.join(body[:_MAX_ROWS])}</table>{rest}"


def note(text: str) -> str:
    return f'<div style="opacity: 0.7; font-size: 90%">{html.escape(text)}</div>'


def term_code(term: Expr) -> str:
    text = html.escape(excerpt(term, _MAX_TEXT))
    return f'<code style="white-space: pre-wrap; overflow-wrap: anywhere">{text}</code>'


def ranges_note(*terms: Expr) -> str:
    """Lists the variables' ranges and types, unless all of them are unbounded integers."""
    texts = [text for var in variables_of(terms) if (text := _declaration(var))]
    more = ", ..." * (len(texts) > _MAX_VARIABLES)
    return note(", ".join(texts[:_MAX_VARIABLES]) + more) if texts else ""


def term_html(term: Expr) -> str:
    return f"<div>{term_code(term)}{ranges_note(term)}</div>"


def _declaration(var: Expr) -> str:
    if var.type is not INT:
        return f"{var}: {var.type}"
    low = "" if var.low is None else f"{const(var.low)} <= "
    high = "" if var.high is None else f" <= {const(var.high)}"
    return f"{low}{var}{high}" if low or high else ""
