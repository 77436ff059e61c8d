"""Reports and explanations as HTML."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence

from egraph_simp.explain.steps import Explanation, remarks, title
from egraph_simp.terms.expr import Expr
from egraph_simp.terms.markup import note, ranges_note, term_code

_MAX_ROWS = 200


def results_html(inputs: Sequence[Expr], results: Sequence[Expr], summary: str) -> str:
    rows = ([term_code(a), term_code(b)] for a, b in zip(inputs, results, strict=True))
    notes = "".join(map(note, summary.splitlines()))
    return f"<div>{_table(('Input', 'Result'), rows)}{ranges_note(*inputs)}{notes}</div>"


def explanation_html(explanation: Explanation) -> str:
    if not explanation.steps:
        return note("no steps: the result is the input")
    rows = (
        [
            html.escape(f"{number}. {title(step)}"),
            term_code(step.before),
            term_code(step.after),
            "<br>".join(map(html.escape, remarks(step))),
        ]
        for number, step in enumerate(explanation, 1)
    )
    return _table(("Step", "Before", "After", "Conditions"), rows)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        style = 'style="text-align: left; vertical-align: top"'
        return f"<tr>{''.join(f'<{tag} {style}>{cell}</{tag}>' for cell in cells)}</tr>"

    body = [row("td", cells) for cells in rows]
    rest = note(f"and {len(body) - _MAX_ROWS} more") if len(body) > _MAX_ROWS else ""
    return f"<table>{row('th', headings)}{''.join(body[:_MAX_ROWS])}</table>{rest}"
