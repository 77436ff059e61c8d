"""Random well-typed terms over every built-in operator."""

import itertools
import random

from egraph_simp.terms import ops
from egraph_simp.terms.expr import const, leaf, make, variable
from egraph_simp.terms.types import BOOL, FLOATS, INT

ENDS = [0, 1, -1, 3, 7, -9, 100, 4096, 2**31 - 1, -(2**31), 2**32 - 1, 2**40, -(2**63), 2**64 - 1]
CONSTANTS = [*ENDS, 2, 4, 8, 12, 31, 32, 33, 64, 255, -4, 2**31, 2**32]


def _signatures(types):
    return [
        (op, operands)
        for op in ops.OPERATORS.values()
        if op.arity
        for operands in itertools.product(types, repeat=op.arity)
        if op.typing(*operands) in types
    ]


INTEGER_OPS = _signatures((INT, BOOL))
FLOAT_OPS = [s for s in _signatures((INT, BOOL, *FLOATS)) if s not in INTEGER_OPS]


def random_terms(rng: random.Random, size: int, floats: bool = False):
    """`size` operations, each over variables, constants and the ones before it."""
    pool = {INT: [], BOOL: [variable("p", BOOL)]}
    for name in "xyz":
        low, high = sorted(rng.sample(ENDS, 2))
        unbounded = rng.random() < 0.15
        pool[INT].append(variable(name, INT, low, None if unbounded else high))
    if floats:
        pool |= {kind: [variable(f"{kind}_{i}", kind) for i in range(2)] for kind in FLOATS}

    def operand(kind):
        if kind is BOOL or rng.random() > 0.25:
            return rng.choice(pool[kind][-3:] if rng.random() < 0.5 else pool[kind])
        if kind is INT:
            return const(rng.choice(CONSTANTS))
        return leaf(ops.CONST, kind, rng.getrandbits(kind.bits) | rng.choice((0, 0x7F80, 0x7C00)))

    terms = []
    for _ in range(size):
        op, kinds = rng.choice(FLOAT_OPS if floats and rng.random() < 0.8 else INTEGER_OPS)
        args = [operand(kind) for kind in kinds]
        if op is ops.SHL:
            args[1] = rng.choice([const(rng.randrange(40)), args[1] % 40, args[1] % 5 - 1])
        terms.append(make(op, *args))
        pool[terms[-1].type].append(terms[-1])
    return terms
