"""What a set of operations costs together, each distinct one counted once."""

from __future__ import annotations

import enum
import functools
import math
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Final, Generic, TypeVar

from egraph_simp.cost.model import DIVISIONS, CostModel, Operand, checked_weight
from egraph_simp.terms import ops
from egraph_simp.terms.custom import UserOp
from egraph_simp.terms.expr import Expr, postorder
from egraph_simp.terms.ops import Op

N = TypeVar("N", bound=Hashable)
Step = tuple[Op, tuple[N, ...]]
Bounds = Callable[[Expr], tuple[int | None, int | None]]

_QUOTIENT: Final = ops.QUOTIENT
_UNKNOWN: Final = Operand("int")
_PLAIN_WEIGHTS: Final[dict[Op, int]] = {
    op: int(CostModel().weight(op.family, (_UNKNOWN,) * op.arity)) if op.arity else 0
    for op in ops.OPERATORS.values()
    if op.family not in DIVISIONS
}
_MODIFIERS: Final = ("fneg", "fabs")


class Absorption(enum.IntEnum):
    """How an instruction takes in one of its operands."""

    NONE = 0
    FUSED = 1  # An instruction has room for one such operand, as an addition has for a product.
    MODIFIER = 2  # Any number of these ride on one instruction, as negations do.


class Scale(Generic[N]):
    """A cost model, applied to one kind of node: terms, values or e-classes."""

    def __init__(
        self, model: CostModel, describe: Callable[[N], Operand], frequency: Callable[[N], float]
    ) -> None:
        self.model, self.describe, self.frequency = model, describe, frequency
        self.fuses = type(model).absorbs is not CostModel.absorbs
        self._by_operator = type(model) is CostModel and not model.frequency
        self._weights: dict[object, float] = {}
        self._remainders: dict[object, float] = {}
        for name, runs in model.frequency.items() if type(model) is not CostModel else ():
            checked_weight(runs, f"the frequency of {name}")

    def weight(self, step: Step[N]) -> float:
        op = step[0]
        if op in self._weights:
            return self._weights[op]
        key = self._key(step)
        weight = self._weights.get(key)
        if weight is None:
            if isinstance(op, UserOp):
                weight = op.cost
            elif key is op and op in _PLAIN_WEIGHTS:
                weight = float(_PLAIN_WEIGHTS[op])
            else:
                weight = self.model_weight(op.family, self._operands(step))
            weight = self._weights[key] = weight * self._runs(step)
        return weight

    def model_weight(self, name: str, operands: Sequence[Operand]) -> float:
        """A user's model may give any kind of number, and compiled code takes only Python's."""
        if type(self.model) is CostModel:
            return self.model.weight(name, operands)
        return checked_weight(self.model.weight(name, operands), f"the weight of {name}")

    def _key(self, step: Step[N]) -> object:
        """The portable model looks at no operand but a divisor."""
        if not self._by_operator:
            return step
        return (step[0], step[1][1]) if step[0].family in DIVISIONS else step[0]

    def remainder_weight(self, step: Step[N]) -> float:
        """Returns the weight of a remainder whose quotient is computed too."""
        if (key := self._key(step)) not in self._remainders:
            weight = self.model.remainder_weight(step[0].family, self._operands(step))
            if type(self.model) is not CostModel:
                weight = checked_weight(
                    weight, f"the weight of {step[0].family} beside its quotient"
                )
            self._remainders[key] = weight * self._runs(step)
        return self._remainders[key]

    def _operands(self, step: Step[N]) -> tuple[Operand, ...]:
        return tuple([self.describe(a) for a in step[1]])

    def _runs(self, step: Step[N]) -> float:
        return max(map(self.frequency, step[1])) if self.model.frequency else 1

    def total(self, steps: Mapping[N, Step[N]], roots: Collection[N]) -> float:
        """`steps` gives the operation behind each node that is not a leaf, operands first."""
        present = set(steps.values())
        free = self._absorbed(steps, roots) if self.fuses else ()
        weights, known = [], self._weights
        for node, step in steps.items():
            op = step[0]
            if free and node in free:
                continue
            if op in known:
                weights.append(known[op])
            elif op in _QUOTIENT and (_QUOTIENT[op], step[1]) in present:
                weights.append(self.remainder_weight(step))
            else:
                weights.append(self.weight(step))
        return math.fsum(weights)

    def absorption(self, user: Step[N], step: Step[N]) -> Absorption:
        name = step[0].family
        if not self.model.absorbs(user[0].family, name, self._operands(step)):
            return Absorption.NONE
        if name in _MODIFIERS:
            return Absorption.MODIFIER
        return Absorption.FUSED if self._runs(user) == self._runs(step) else Absorption.NONE

    def _absorbed(self, steps: Mapping[N, Step[N]], roots: Collection[N]) -> set[N]:
        users: dict[N, list[N]] = {}
        for node, (_, args) in steps.items():
            for arg in args:
                users.setdefault(arg, []).append(node)
        free: set[N] = set()
        full: set[N] = set()
        for node, step in steps.items():
            mine, is_modifier = users.get(node, ()), step[0].family in _MODIFIERS
            if node in roots or node in full or not (is_modifier or full.isdisjoint(mine)):
                continue
            if all(self.absorption(steps[user], step) for user in mine):
                free.add(node)
                full.update(() if is_modifier else mine)
        return free


class TermScale(Scale[Expr]):
    """`bounds` is asked only by a model that uses ranges."""

    def __init__(self, model: CostModel, bounds: Bounds | None = None) -> None:
        def describe(term: Expr) -> Operand:
            if term.op is ops.CONST:
                return Operand(term.type.name, term.value, term.value, term.value)
            ends = bounds(term) if bounds and model.uses_ranges else (term.low, term.high)
            return Operand(term.type.name, None, *ends)

        runs: dict[Expr, float] = {}

        def frequency(term: Expr) -> float:
            for node in postorder([term], runs):
                own = float(model.frequency.get(node.value, 1)) if node.op is ops.VAR else 1.0
                runs[node] = max([own, *[runs[a] for a in node.args]])
            return runs[term]

        super().__init__(model, describe, frequency)

    def cost(self, roots: Sequence[Expr], nodes: Sequence[Expr] | None = None) -> float:
        nodes = postorder(roots) if nodes is None else nodes
        if self._by_operator:
            return _portable_cost(nodes)
        return self.total({n: (n.op, n.args) for n in nodes if n.args}, set(roots))


@functools.lru_cache(maxsize=2048)
def _portable_weights(op: Op, last: Expr | None = None) -> tuple[float, float]:
    """Returns an operation's weight alone and beside its quotient. `last` is a constant divisor."""
    if isinstance(op, UserOp):
        return op.cost, 0
    model, name = CostModel(), op.family
    operands = _UNKNOWN, _UNKNOWN if last is None else Operand(last.type.name, last.value)
    beside = model.remainder_weight(name, operands) if op in _QUOTIENT else 0
    return model.weight(name, operands), beside


def _portable_cost(nodes: Sequence[Expr]) -> float:
    """`Scale.total` for the default model, whose weights depend on so little that they are kept."""
    plain = 0
    others: list[Expr] = []
    for node in nodes:
        if node.args:
            if weight := _PLAIN_WEIGHTS.get(node.op, 0):
                plain += weight
            else:
                others.append(node)
    weights, steps = [float(plain)], {(node.op, node.args) for node in others}
    for node in others:
        op, last = node.op, node.args[-1]
        alone, beside = _portable_weights(op, last if last.op is ops.CONST else None)
        weights.append(beside if op in _QUOTIENT and (_QUOTIENT[op], node.args) in steps else alone)
    return math.fsum(weights)


def total_cost(roots: Sequence[Expr], model: CostModel, bounds: Bounds | None = None) -> float:
    return TermScale(model, bounds).cost(roots)


class Ledger:
    """The cost of terms that change a little at a time, for the work of the change alone."""

    def __init__(self, model: CostModel) -> None:
        self._model = model
        self._roots: Sequence[Expr] = ()
        self._uses: Counter[Expr] = Counter()
        self._steps: set[Step[Expr]] = set()
        self._weights: Counter[float] = Counter()

    def __len__(self) -> int:
        """The distinct subterms of the latest roots."""
        return len(self._uses)

    def cost(self, roots: Sequence[Expr]) -> float:
        scale = TermScale(self._model)
        for change, terms in ((1, roots), (-1, self._roots)):
            stack = list(terms)
            while stack:
                node = stack.pop()
                self._uses[node] += change
                if self._uses[node] == (change > 0):  # The node has just come, or just gone.
                    if change < 0:
                        del self._uses[node]
                    if node.args:
                        self._book(scale, (node.op, node.args), change)
                        stack += node.args
        self._roots = roots
        return math.fsum([weight * count for weight, count in self._weights.items()])

    def _book(self, scale: TermScale, step: Step[Expr], change: int) -> None:
        (self._steps.add if change > 0 else self._steps.remove)(step)
        self._weights[scale.weight(step)] += change
        for pair in _QUOTIENT.items():
            if step[0] in pair and (pair[step[0] is pair[0]], step[1]) in self._steps:
                self._weights[scale.weight((pair[0], step[1]))] -= change
                self._weights[scale.remainder_weight((pair[0], step[1]))] += change
