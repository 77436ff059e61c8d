"""One expression, simplified for three machines."""

from collections.abc import Sequence

import egraph_simp as es


class NarrowDivider(es.CostModel):
    """A machine that takes remainders of 16-bit numbers itself, and calls a routine for others."""

    uses_ranges = True

    def weight(self, op: str, operands: Sequence[es.Operand]) -> float:
        if op == "mod":
            low, high = operands[0].low, operands[0].high
            return 1 if low is not None and high is not None and 0 <= low <= high < 2**16 else 50
        return super().weight(op, operands)


if __name__ == "__main__":
    models = {"portable": None, "slow quotient": {"div": 30}, "narrow divider": NarrowDivider()}
    for limit in (10_000, 10_000_000):
        x = es.var("x", 0, limit)
        index = x // 197 * 151296 + x % 197 * 64
        print(f"{index}, for x up to {limit}")
        for name, cost in models.items():
            print(f"  {name:15} {es.simplify(index, cost=cost)}")
