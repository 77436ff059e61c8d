"""Says what each kind of output can compute: its types, operators and rules, and their prices."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

from egraph_simp.cost.model import Operand, kind_of
from egraph_simp.cost.targets import named_model
from egraph_simp.lowering.machine.instructions import AT_LEAST_INT, UNBOUNDED, Instruction
from egraph_simp.terms import ops
from egraph_simp.terms.c_types import ARITHMETIC, Integer
from egraph_simp.terms.custom import UserOp

Price: TypeAlias = Callable[[Instruction, int, int | None], float]
"""Prices an instruction, given the bits of its widest operand and its last operand if constant."""

_LAST_RESORT = 1000  # NVRTC compiles 128-bit arithmetic only with an option, so a rule avoids it.


@dataclass(frozen=True)
class Target:
    language: str
    types: tuple[Integer, ...]  # The narrowest comes first.
    operators: frozenset[str]  # These are names. Other operators are replaced through rules.
    rules: frozenset[str]  # It uses these groups of rules/machine.rules.
    price: Price
    leaves_constants: bool = True  # Its own instruction is used wherever the operand is a constant.
    prefers_signed: bool = False  # A sum is signed wherever it can be, so it is known not to wrap.
    divides_unsigned: bool = True  # Otherwise a division takes the type of its operands.
    overflow_wraps: bool = False  # Signed arithmetic is defined where it overflows.
    clamps_shifts: bool = True  # Otherwise a count that may reach the width is refused.
    misreads_negative_runs: bool = False  # It needs a dividend that may be negative in disguise.

    def with_rules(self, *groups: str) -> Target:
        return replace(self, rules=self.rules.union(groups))

    def with_operators(self, *names: str) -> Target:
        return replace(self, operators=self.operators.union(names))


def sass_price(op: Instruction, operand_bits: int, constant: int | None) -> float:
    """Returns about how many SASS instructions it takes.

    GPUs differ too little to change a choice.
    """
    if op.type.bits > 64:
        return _LAST_RESORT * (4 if op.meaning in ops.DIVISIONS else 1)
    words = op.type.bits // 32
    if isinstance(op.meaning, UserOp):
        return op.meaning.cost
    if op.meaning is ops.MUL:
        return words * words if operand_bits > 32 else 1
    if op.meaning not in ops.DIVISIONS:
        return words
    value = Operand("int", None, *op.type.range)
    divisor = value if constant is None else Operand("int", constant)
    quotient = named_model("sm_90").weight(ops.TDIV.family, (value, divisor))
    needs_product = op.meaning is ops.TMOD and kind_of(divisor) != "power_of_two"
    return quotient + (words * words + words) * needs_product


def _length(op: Instruction, operand_bits: int, constant: int | None) -> float:
    """Prices text for a reader. Each operator counts once, and twice in 64 bits."""
    return 2 if op.type.bits == 64 else 1


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_EVERYWHERE = _words("add sub mul neg bitand bitor xor invert shl shr min max")
_TRUNCATING = _EVERYWHERE | _words("tdiv tmod")
_BASIC_RULES = _words("unfold natural shift floor ceiling roundup magnitude")
_GPU_RULES = _BASIC_RULES | _words("small invariant remainder sign")

CUDA = Target(
    "CUDA",
    ARITHMETIC,
    _TRUNCATING | _words("gcd mulhi32 mulhi64 bit_length"),
    _GPU_RULES,
    sass_price,
)
"""The compiler has multipliers of its own for constants, which it can also carry along a loop."""

C = Target(
    "C",
    (AT_LEAST_INT,),
    _TRUNCATING | {"abs"},
    _BASIC_RULES,
    _length,
    prefers_signed=True,
    divides_unsigned=False,
)

TRITON = replace(
    C,
    language="Triton",
    operators=C.operators | _words("mulhi32 mulhi64"),
    leaves_constants=False,
    overflow_wraps=True,
    misreads_negative_runs=True,
)

PYTHON = replace(
    C,
    language="Python",
    types=(UNBOUNDED,),
    operators=_EVERYWHERE | _words("div mod abs gcd bit_length"),
    rules=_words("natural ceiling exact"),
)


def with_casts(target: Target) -> Target:
    """Gives the target types of 32 and 64 bits, in place of whichever type its operands have."""
    return replace(target, types=ARITHMETIC[:4])


def tuned_for_gpu(target: Target) -> Target:
    """Gives the target CUDA's rules and prices, which make its text faster and harder to read."""
    rules = _GPU_RULES | {"constant"}
    return replace(
        with_casts(target),
        rules=rules,
        price=sass_price,
        leaves_constants=False,
        divides_unsigned=True,
    )
