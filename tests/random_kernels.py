"""Random loop nests that are defined for most arguments, and that invite every pass to go wrong."""

import numpy as np

from egraph_simp.kernel.builder import Builder
from egraph_simp.terms.expr import call, const

SIZE = 16
LANES = 3


def random_kernel(rng, statements=14):
    return _Writer(rng).kernel(statements)


def random_arguments(rng):
    def numbers():
        return np.array([rng.randint(-9, 9) for _ in range(SIZE)], np.int32)

    a = numbers()
    return {
        "n": rng.choice([0, 0, 1, 2, 3, 4]),
        "d": rng.choice([0, 0, -3, -1, 1, 2, 5]),
        "far": rng.choice([0, 3, 15, 16, 10**9]),
        "a": a,
        "b": a if rng.random() < 0.3 else numbers(),
        "x": np.array([rng.choice([0.0, -0.0, rng.uniform(-4, 4)]) for _ in range(SIZE)], "f"),
        "out": np.zeros(SIZE, np.int64),
    }


class _Writer:
    def __init__(self, rng):
        self.rng, self.k = rng, Builder("random")
        k = self.k
        self.n, self.d = k.parameter("n", "int32", 0, 4), k.parameter("d", "int32", -5, 5)
        self.far = k.parameter("far", "int32", 0, 10**9)
        self.arrays = [k.buffer("a", "int32"), k.buffer("b", "int32")]
        self.x, self.out = k.buffer("x", "float32"), k.buffer("out", "int64")
        self.lanes, self.total = k.local("lanes", "int32", LANES), k.mutable("total", "int16", 1)
        self.terms = [self.n, self.d, k.threadIdx.x]  # in scope; reused, so that terms repeat
        self.depth = self.loops = 0

    def kernel(self, statements):
        self.left = statements
        while self.left > 0:
            self.statement()
        self.out[0] += self.total.value
        self.out[1] += self.lanes[0] + 7 * self.lanes[LANES - 1]
        return self.k.build(grid=1, block=1 + (self.rng.random() < 0.3))

    def integer(self, depth=2):
        rng = self.rng
        if depth == 0 or rng.random() < 0.15:
            return rng.choice(self.terms) if rng.random() < 0.8 else const(rng.randint(-2, 5))
        a, b = self.integer(depth - 1), self.integer(depth - 1)
        divide = rng.choice(["//", "%", "tdiv", "tmod"])
        term = rng.choice(
            [
                lambda: a + b,
                lambda: b + a * rng.choice([2, 4]),
                lambda: a - b,
                lambda: a * b % 101,
                lambda: call(divide, a, rng.choice([2, 3, 4, -3])),
                lambda: call("where", b != 0, call(divide, a, b), 1),
                lambda: call("where", self.condition(depth - 1), a, b),
                lambda: call(rng.choice(["min", "max", "&", "^"]), a, b),
                lambda: rng.choice(self.arrays)[a % SIZE] % 64,
                lambda: call("where", self.far < SIZE, self.arrays[0][self.far] % 64, b),
                lambda: rng.choice([self.total.value, self.lanes[a % LANES]]) % 64,
            ]
        )()
        self.terms.append(term)
        return term

    def condition(self, depth=1):
        test = call(self.rng.choice(["<", "<=", "==", "!="]), *map(self.integer, (depth, 0)))
        return test & self.condition(0) if self.rng.random() < 0.2 else test

    def block(self, *terms):
        outer = len(self.terms)
        self.terms += terms * 3
        self.depth += 1
        for _ in range(self.rng.randint(1, 3)):
            self.statement()
        self.depth -= 1
        del self.terms[outer:]

    def statement(self):
        self.left -= 1
        simple = [self.store, self.store, self.accumulate, self.let, self.scale, self.jump]
        nested = [self.loop, self.loop, self.loop, self.branch, self.divide, self.sweep]
        self.rng.choice(simple + nested * (self.depth < 3 and self.left > 0))()

    def store(self):
        target = self.rng.choice([*self.arrays, self.out, self.out])
        target[self.integer(1) % SIZE] += self.integer()

    def accumulate(self):
        if self.rng.random() < 0.8:
            self.total.value = self.rng.choice([self.total.value * 300, 0]) + self.integer()
        else:
            self.lanes[self.integer(1) % LANES] = self.integer(1)

    def let(self):
        self.terms.append(self.k.let("named", self.integer()))

    def scale(self):
        self.x[self.integer(1) % SIZE] += self.x[self.integer(0) % SIZE] / call(
            "float32", self.integer(1)
        )

    def jump(self):
        k = self.k
        with k.if_(self.condition()):
            self.rng.choice([k.return_, *[k.break_, k.continue_] * self.loops])()

    def loop(self):
        rng, n = self.rng, self.n
        start = self.integer(1) % 4
        choices = [(n,), (n,), (3,), (1,), (0,), (start, n), (start, start + 1), (n, 0, -1)]
        bounds = rng.choice([*choices, (start, 6, 2), (start, 5, n + 1)])
        with self.k.loop("i", *bounds, unroll=rng.random() < 0.3) as i:
            self.loops += 1
            self.block(i, *[100 // n] * (bounds[0] is n))
            self.loops -= 1

    def branch(self):
        with self.k.if_(self.condition()):
            self.block()
        if self.rng.random() < 0.5:
            with self.k.else_():
                self.block()

    def divide(self):
        divisor, dividend = self.rng.choice([self.d, self.integer(1)]), self.integer(1)
        with self.k.if_(divisor != 0):
            self.block(dividend // divisor, dividend % divisor)

    def sweep(self):
        """Nearly always the same update of every lane."""
        rng, outer = self.rng, len(self.terms)
        test, step = self.condition(), self.integer(1)
        with self.k.loop("v", LANES - (rng.random() < 0.1)) as v:
            test = test & (v < 2) if rng.random() < 0.1 else test
            with self.k.if_(test):
                self.lanes[v] += step + v if rng.random() < 0.1 else step
                self.out[v + 2] += self.lanes[v]
        del self.terms[outer:]
