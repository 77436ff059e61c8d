"""The entry points: `simplify`, `prove`, `bounds`, and the `Simplifier` behind them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, overload

from egraph_simp import fuel as fuels
from egraph_simp.cost.choose import cost_model
from egraph_simp.engine import queries
from egraph_simp.engine.cache import Cache
from egraph_simp.engine.settings import Settings
from egraph_simp.errors import Error
from egraph_simp.fuel import DEFAULT_FUEL, QUICK_FUEL
from egraph_simp.report import Report
from egraph_simp.terms import floats
from egraph_simp.terms.expr import Expr
from egraph_simp.terms.inputs import Reader, Source, Sources, Variables, as_list, is_single
from egraph_simp.terms.order import canonical
from egraph_simp.terms.printer import excerpt
from egraph_simp.terms.types import BOOL, INT

if TYPE_CHECKING:
    from egraph_simp.rules.sets import RuleSet

__all__ = ["DEFAULT_FUEL", "QUICK_FUEL", "Simplifier", "bounds", "prove", "simplify"]


class Simplifier:
    """Holds ranges, assumptions, rules and a cache. Threads may share one.

    >>> s = Simplifier({"i": (0, None), "n": (1, None)}, assume="i < n")
    >>> s.simplify("i % n")
    i
    """

    def __init__(
        self,
        variables: Variables | None = None,
        assume: Sources = (),
        *,
        fuel: float = DEFAULT_FUEL,
        rules: RuleSet | None = None,
        without: Iterable[str] = (),
        cost: Any = None,
        allow: Iterable[str] = (),
        no_new_overflow: bool | None = None,
    ) -> None:
        names = () if without is None else tuple(map(str, as_list(without)))
        permissions = floats.permissions(allow)
        if rules is not None or names:
            from egraph_simp.rules.sets import select

            select(rules, names, permissions)  # Unknown names fail now, at any fuel.
        if no_new_overflow is not None and not isinstance(no_new_overflow, int):
            raise Error(f"no_new_overflow is True, False or None, not {no_new_overflow!r}")
        overflow = None if no_new_overflow is None else bool(no_new_overflow)
        self._fuel = fuels.checked(fuel)
        self._assume = as_list(assume)
        self._reader = Reader(variables, None if rules is None else rules.functions)
        settings = Settings((), cost_model(cost), rules, names, permissions, overflow)
        self._cache = Cache(settings)

    @overload
    def simplify(  # type: ignore[overload-overlap]
        self, exprs: Source, *, assume: Sources = (), fuel: float | None = None
    ) -> Expr: ...

    @overload
    def simplify(
        self, exprs: Iterable[Source], *, assume: Sources = (), fuel: float | None = None
    ) -> list[Expr]: ...

    def simplify(
        self, exprs: Sources, *, assume: Sources = (), fuel: float | None = None
    ) -> Expr | list[Expr]:
        """Returns a term for a term, and simplifies a list jointly. `assume` is for this call."""
        amount = self._amount(fuel)
        facts, roots = self._read(exprs, assume, reorder=amount > 0)
        results = self._cache.summary(roots, facts, amount).results
        return results[0] if is_single(exprs) else list(results)

    def report(self, exprs: Sources, *, assume: Sources = (), fuel: float | None = None) -> Report:
        """Simplifies, and reports the costs, the fuel spent and the rules that fired."""
        facts, roots = self._read(exprs, assume)
        amount = self._amount(fuel)
        results, spent, reason, firings, applied = self._cache.summary(roots, facts, amount)
        spent = int(spent) if spent % 1 == 0 else spent  # Compiled code returns only floats.
        fired: dict[str, int] = {}
        for rule, count in sorted(firings, key=lambda item: item[0].name):
            fired[rule.name] = fired.get(rule.name, 0) + count
        trusted = tuple(sorted({rule.name for rule, _ in firings if rule.trusted}))
        settings, names = self._cache.settings._replace(assume=facts), [r.name for r in applied]
        return Report(
            roots, results, spent, reason, fired, trusted, settings, amount, frozenset(names)
        )

    def prove(self, fact: Source, *, assume: Sources = (), fuel: float | None = None) -> bool:
        """Whether the fact holds wherever it is defined. False means only that it was not shown."""
        facts, (term,) = self._read([fact], assume)
        if term.type is not BOOL:
            raise Error(f"prove takes a boolean, and {excerpt(term)} is {term.type}")
        amount = self._amount(fuel)
        (result,) = self._cache.summary((term,), facts, amount, is_query=True).results
        return queries.holds(term, result, facts, amount)

    def bounds(
        self, expr: Source, *, assume: Sources = (), fuel: float | None = None
    ) -> tuple[int | None, int | None]:
        """Inclusive bounds that hold wherever the term is defined; None where none is known."""
        facts, (term,) = self._read([expr], assume)
        if term.type is not INT:
            raise Error(f"bounds takes an integer, and {excerpt(term)} is {term.type}")
        amount = self._amount(fuel)
        (result,) = self._cache.summary((term,), facts, amount, is_query=True).results
        return queries.bounds(term, result, facts, amount)

    def _amount(self, fuel: float | None) -> float:
        return self._fuel if fuel is None else fuels.checked(fuel)

    def _read(
        self, exprs: Sources, assume: Sources, reorder: bool = False
    ) -> tuple[tuple[Expr, ...], tuple[Expr, ...]]:
        facts, roots = self._reader.read([*self._assume, *as_list(assume)], exprs, reorder=reorder)
        # Neither the order of the facts nor that of their operands may change the result.
        if facts:
            facts = sorted(dict.fromkeys(canonical(facts)), key=lambda fact: fact.key)
        return tuple(facts), tuple(roots)


@overload
def simplify(
    exprs: Source, variables: Variables | None = None, assume: Sources = (), **settings: Any
) -> Expr: ...


@overload
def simplify(
    exprs: Iterable[Source],
    variables: Variables | None = None,
    assume: Sources = (),
    **settings: Any,
) -> list[Expr]: ...


def simplify(
    exprs: Sources, variables: Variables | None = None, assume: Sources = (), **settings: Any
) -> Expr | list[Expr]:
    """The cheapest equal terms that the fuel buys. The keywords are those of `Simplifier`.

    >>> simplify("(bx*128 + tx) // 128", {"tx": (0, 127)})
    bx
    """
    return Simplifier(variables, assume, **settings).simplify(exprs)


def prove(
    fact: Source, variables: Variables | None = None, assume: Sources = (), **settings: Any
) -> bool:
    """Whether the fact could be shown to hold.

    >>> prove("a//4 < b", assume="a < b*4")
    True
    """
    return Simplifier(variables, assume, **settings).prove(fact)


def bounds(
    expr: Source, variables: Variables | None = None, assume: Sources = (), **settings: Any
) -> tuple[int | None, int | None]:
    """Inclusive bounds of an integer term.

    >>> bounds("x - x//8*8 + 1")
    (1, 8)
    """
    return Simplifier(variables, assume, **settings).bounds(expr)
