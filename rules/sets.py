"""Named sets of rules: the built-in ones, and the choice that a simplifier makes among them."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources

from egraph_simp.errors import Error
from egraph_simp.rules.patterns import in_chains
from egraph_simp.rules.rule import Rule
from egraph_simp.rules.syntax import read_statements, unknown
from egraph_simp.terms.custom import BIT_LENGTH, UserOp
from egraph_simp.terms.expr import Expr, postorder
from egraph_simp.terms.floats import permissions
from egraph_simp.terms.types import BOOL, INT

_MACHINE = "machine"


@dataclass(frozen=True, eq=False, repr=False)
class RuleSet:
    """Rules, and the operators that they may call. `parse_rules` makes one; `+` joins two."""

    name: str
    rules: tuple[Rule, ...] = ()
    operators: tuple[UserOp, ...] = ()

    @property
    def functions(self) -> Mapping[str, UserOp]:
        """The operators by name. Each can be called on terms."""
        return {op.name: op for op in self.operators}

    def by_name(self) -> dict[str, list[Rule]]:
        """Maps the name of each written rule to the directions and types that it stands for."""
        named: dict[str, list[Rule]] = {}
        for rule in self.rules:
            named.setdefault(rule.name, []).append(rule)
        return named

    def __add__(self, other: RuleSet) -> RuleSet:
        if not isinstance(other, RuleSet):
            return NotImplemented
        mine, functions = self.by_name(), self.functions
        for op in other.operators:
            if functions.get(op.name, op) is not op:
                raise Error(f"{self.name} and {other.name} both declare an operator {op.name}")
        for name, rules in other.by_name().items():
            if name in mine and list(map(str, mine[name])) != list(map(str, rules)):
                raise Error(f"{rules[0].place}: the name {name} is used at {mine[name][0].place}")
        return RuleSet(
            "+".join(dict.fromkeys([*self.name.split("+"), *other.name.split("+")])),
            self.rules + tuple(rule for rule in other.rules if rule.name not in mine),
            tuple(dict.fromkeys(self.operators + other.operators)),
        )

    def __iter__(self) -> Iterator[Rule]:
        return iter(self.rules)

    def __contains__(self, name: object) -> bool:
        return any(rule.name == name for rule in self.rules)

    @functools.cached_property
    def _in_chains(self) -> list[Rule]:
        return [variant for rule in self.rules for variant in in_chains(rule)]

    @functools.cached_property
    def _content(self) -> tuple[object, ...]:
        return self.name, tuple((rule.group, str(rule)) for rule in self.rules), self.operators

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RuleSet) and self._content == other._content

    def __hash__(self) -> int:
        return hash(self._content)

    def __repr__(self) -> str:
        count = len(self.by_name())
        return f"<RuleSet {self.name}: {count} rule{'s' * (count != 1)}>"


def read_unproved(text: str, name: str, source: str, using: RuleSet | None = None) -> RuleSet:
    """The set as written. `using` lends its operators to the text."""
    _check_type("using", using)
    rules, operators = read_statements(text, source, name, using.operators if using else ())
    return RuleSet(name, tuple(rules), tuple(operators))


def _check_type(keyword: str, rules: object) -> None:
    if not isinstance(rules, RuleSet | None):
        kind = type(rules).__name__
        hint = "; join sets with +" * isinstance(rules, list | tuple)
        raise Error(f"{keyword} must come from parse_rules or load_rules, not a {kind}{hint}")


def builtin(floats: bool = True) -> tuple[RuleSet, ...]:
    """Returns the simplifier's sets, one for each file in the order of their names.

    The float rules take longer to read than all the others, so they can be left out.
    """
    return tuple(_shipped(name) for name in _shipped_names() if floats or name != "floats")


def machine() -> RuleSet:
    """Returns the rules of instruction selection, which the simplifier never uses."""
    return _shipped(_MACHINE)


@functools.cache
def _shipped_names() -> list[str]:
    files = [file.name for file in resources.files("egraph_simp.rules").iterdir()]
    names = {name.removesuffix(".rules") for name in files if name.endswith(".rules")}
    return sorted(names - {_MACHINE})


@functools.cache
def _shipped(name: str) -> RuleSet:
    file = resources.files("egraph_simp.rules") / f"{name}.rules"
    primitives = [BIT_LENGTH] if name == _MACHINE else []
    rules, operators = read_statements(file.read_text("utf-8-sig"), file.name, name, primitives)
    return RuleSet(name, tuple(rules), tuple(operators))


def select(
    user: RuleSet | None = None,
    without: Sequence[str] = (),
    allow: frozenset[str] = frozenset(),
    floats: bool = True,
) -> tuple[Rule, ...]:
    """Returns the built-in and the user's rules, less those switched off or lacking a permission.

    A name in `without` is that of a rule or a set, or `set.rule` where two sets share a name.
    """
    _check_type("rules", user)
    allow = permissions(allow)
    own = [user] if user else []
    rules = [rule for group in (*builtin(floats), *own) for rule in group.rules]
    rules += user._in_chains if user else ()
    dropped = [without] if isinstance(without, str) else list(without)
    if dropped:
        sets = [*builtin(), *own]
        known = [name for group in sets for name in group.name.split("+")]
        known += [rule.name for group in sets for rule in group.rules]
        known += [f"{rule.group}.{rule.name}" for group in sets for rule in group.rules]
        for name in dropped:
            if name not in known:
                raise Error(unknown("rule or set", str(name), list(dict.fromkeys(known))))
        rules = [rule for rule in rules if _names(rule).isdisjoint(dropped)]
    return tuple(rule for rule in rules if rule.permissions <= allow)


def applicable(rules: Sequence[Rule], roots: Sequence[Expr], allow: frozenset[str]) -> list[Rule]:
    """Leaves out the rules for types that `roots` lack, and those that would show in NaNs' bits."""
    nodes = postorder(roots)
    kinds = {INT, BOOL, *(node.type for node in nodes)}
    observed = "ignore_nan_payload" not in allow and any(n.op.family == "bits" for n in nodes)
    return [r for r in rules if r.types <= kinds and not (observed and r.changes_nans)]


def _names(rule: Rule) -> set[str]:
    return {rule.group, rule.name, f"{rule.group}.{rule.name}"}
