"""Prints terms as a CUDA device function."""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from egraph_simp.errors import Error
from egraph_simp.ir.statements import USUAL_TRIPS
from egraph_simp.lowering.machine.environment import Environment
from egraph_simp.lowering.text.dialects import CUDA
from egraph_simp.lowering.text.emit import Emitter
from egraph_simp.lowering.text.names import Identifiers, identifier, invariant_names
from egraph_simp.lowering.text.preamble import preamble
from egraph_simp.normal.interval import Interval
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms import floats, ops
from egraph_simp.terms.c_types import LONG_LONG, CType
from egraph_simp.terms.definedness import requirement
from egraph_simp.terms.expr import FALSE, Expr, variables_of
from egraph_simp.terms.inputs import Reader, Sources, Variables
from egraph_simp.terms.laziness import always_evaluated
from egraph_simp.terms.printer import excerpt
from egraph_simp.terms.types import INT

_WIDTH = 100


@dataclass(frozen=True)
class Function:
    """It returns its one result, or stores each of several through a reference."""

    name: str
    text: str  # This does not include the preamble.
    parameters: tuple[tuple[Expr, CType], ...]
    results: tuple[CType, ...]
    assumed: dict[Expr, Interval]  # The caller must keep each term that has no bound in its range.


def to_cuda(
    exprs: Sources,
    variables: Variables | None = None,
    assume: Sources = (),
    *,
    allow: Iterable[str] = (),
    name: str = "simplified",
    invariant: Iterable[str] = (),
) -> str:
    """Returns CUDA C++ for a device function that computes the expressions, as they stand.

    Its parameters are the declared variables in order, and then the others by name. `invariant`
    names those that change less often than the rest, so that dividing by them is a multiplication.

    >>> print(to_cuda("(i - 9) // 4", {"i": (0, 63)}), end="")
    // Requires: 0 <= i <= 63
    __device__ __forceinline__ int simplified(unsigned i) {
        return (int)(i - 9) >> 2;
    }
    """
    if not isinstance(name, str) or identifier(name) != name:
        raise Error(f"{name!r} cannot be the name of a C++ function")
    reader = Reader(variables)
    facts, roots = reader.read(assume, exprs)
    if not roots:
        raise Error("there is no expression to lower")
    for node in always_evaluated(roots):
        if requirement(node) is FALSE:
            cause = "divides by zero" if node.op in ops.DIVISIONS else "shifts by a negative count"
            raise Error(f"{excerpt(node)} {cause}")
    known = reader.declared | {var.value: var for var in variables_of([*roots, *facts])}
    others = sorted({var.value for var in variables_of(roots)} - reader.declared.keys())
    parameters = [known[n] for n in (*reader.declared, *others)]
    steady = invariant_names(invariant, known)
    function = lower(name, roots, parameters, Ranges(facts), floats.permissions(allow), steady)
    return preamble(function.text) + function.text


def lower(
    name: str,
    roots: Sequence[Expr],
    parameters: Sequence[Expr],
    known: Ranges,
    allow: Collection[str] = (),
    invariant: Collection[str] = (),
) -> Function:
    emitter, environment = Emitter(Identifiers([name]), allow), Environment(known)
    for var in sorted(parameters, key=lambda var: identifier(var.value) != var.value):
        emitter.names.of(var.value)  # A name that is already good is not given away to another.
    typed = {var: emitter.declared_type(var, environment) for var in parameters}
    for var in (var for var in parameters if var.value in invariant):
        emitter.bind(var, emitter.names.of(var.value), *typed[var])
    # The function is inlined into a loop, out of which the compiler lifts what is invariant.
    with emitter.block(USUAL_TRIPS) as body:
        for var in (var for var in parameters if var.value not in invariant):
            emitter.bind(var, emitter.names.of(var.value), *typed[var])
        kinds = [emitter.declared_type(root, environment)[0] for root in roots]
        results = list(map(CUDA.cast, emitter.emit(roots, environment), kinds))
    lines, inputs = [*emitter.lines, *body], [emitter.names.of(var.value) for var in parameters]
    signature = [f"{typed[var][0].name} {text}" for var, text in zip(typed, inputs, strict=True)]
    if len(results) == 1:
        returns = kinds[0].name
        lines.append(f"return {results[0].text};")
    else:
        returns = "void"
        for code, kind in zip(results, kinds, strict=True):
            output = emitter.names.fresh("out")
            signature.append(f"{kind.name}& {output}")
            lines.append(f"{output} = {code.text};")
    head = f"__device__ __forceinline__ {returns} {name}("
    text = "\n".join(
        [
            *_contract(parameters, inputs, known.facts, emitter.assumed),
            f"{head}{_listed(signature, len(head))}) {{",
            *(f"    {line}" for line in lines),
            "}\n",
        ]
    )
    declared = tuple((var, ctype) for var, (ctype, _) in typed.items())
    return Function(name, text, declared, tuple(kinds), emitter.assumed)


def _listed(items: Sequence[str], column: int) -> str:
    line = ", ".join(items)
    return line if column + len(line) + 3 <= _WIDTH else "\n" + "\n".join(_filled(items, "    "))


def _filled(items: Sequence[str], margin: str, first: str = "") -> list[str]:
    """Returns lines that break only between items."""
    text = ", ".join(item.replace(" ", "\0") for item in items)
    wrapper = textwrap.TextWrapper(
        _WIDTH - 3, first or margin, margin, break_long_words=False, break_on_hyphens=False
    )
    return [line.replace("\0", " ") for line in wrapper.wrap(text)]


def _contract(
    parameters: Sequence[Expr],
    inputs: Sequence[str],
    assume: Sequence[Expr],
    assumed: dict[Expr, Interval],
) -> list[str]:
    """Returns a comment with all that the widths rest on."""
    ranges = [
        f"{'' if var.low is None else f'{var.low} <= '}{text}"
        f"{'' if var.high is None else f' <= {var.high}'}"
        for var, text in zip(parameters, inputs, strict=True)
        if var.type is INT and (var.low, var.high) != (None, None)
    ]
    lines = _filled([*ranges, *(excerpt(f, 200) for f in assume)], "//   ", "// Requires: ")
    if assumed:
        limit = "2^63" if LONG_LONG.holds(*assumed.values()) else "2^63 (2^127 in an __int128)"
        lines.append(f"// Not every value has a bound: none may reach {limit} in magnitude.")
    return lines
