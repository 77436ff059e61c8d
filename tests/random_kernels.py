"""Random loop nests that are defined for most arguments, and that invite every pass to go wrong."""

import numpy as np

from egraph_simp.errors import Undefined
from egraph_simp.ir.arguments import bind
from egraph_simp.ir.builder import Builder
from egraph_simp.ir.interpreter import interpret
from egraph_simp.terms.expr import call, const

SIZE = 16
LANES = 3
SWAP = "__device__ int swap(int* p, long long at) { int old = p[at]; p[at] = 3; return old; }"


def random_kernel(rng, statements=14):
    return _Writer(rng).kernel(statements)


def interpreted(kernel, args):
    def swap(cells, at):
        old, cells[at] = cells[at], 3
        return old

    return interpret(kernel, bind(kernel, args, None), {"swap": swap})


def defined_cases(kernel, rng, attempts):
    """Random arguments on which the kernel is defined, each with the buffers that it leaves."""
    for _ in range(attempts):
        args = random_arguments(rng)
        try:
            yield args, interpreted(kernel, args)
        except Undefined:
            continue


def random_arguments(rng):
    def numbers():
        return np.array([rng.randint(-9, 9) for _ in range(SIZE)], np.int32)

    a = numbers()
    return {
        "n": rng.choice([0, 0, 1, 2, 3, 4]),
        "d": rng.choice([0, 0, -3, -1, 1, 2, 5]),
        "far": rng.choice([0, 3, 15, 16, 10**9]),
        "any": rng.choice([0, -1, 7, 2**31 - 1, -(2**31), rng.randrange(-(2**31), 2**31)]),
        "a": a,
        "b": a if rng.random() < 0.3 else numbers(),
        "x": np.array([rng.choice([0.0, -0.0, rng.uniform(-4, 4)]) for _ in range(SIZE)], "f"),
        "out": np.zeros(SIZE, np.int64),
        "u": np.array([rng.choice([0, 2**32 - 1, rng.getrandbits(32)]) for _ in a], np.uint32),
    }


class _Writer:
    def __init__(self, rng):
        self.rng, self.k = rng, Builder("random", preamble=SWAP)
        k = self.k
        self.n, self.d = k.parameter("n", "int32", 0, 4), k.parameter("d", "int32", -5, 5)
        self.far = k.parameter("far", "int32", 0, 10**9)
        self.any = k.parameter("any", "int32")
        self.arrays = [k.buffer("a", "int32"), k.buffer("b", "int32")]
        self.x, self.out = k.buffer("x", "float32"), k.buffer("out", "int64")
        self.u, self.tile = k.buffer("u", "uint32"), k.shared("tile", "int8", 2)
        self.sum = k.mutable("sum", "float32", -0.0)
        self.tile[0] = self.tile[1] = 1
        self.lanes, self.total = k.local("lanes", "int32", LANES), k.mutable("total", "int16", 1)
        self.terms = [self.n, self.d, k.threadIdx.x]  # in scope; reused, so that terms repeat
        self.depth = self.loops = 0

    def kernel(self, statements):
        self.left = statements
        while self.left > 0:
            self.statement()
        self.out[0] += self.total.value
        self.out[1] += self.lanes[0] + 7 * self.lanes[LANES - 1]
        self.x[0] -= self.sum.value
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
                lambda: rng.choice([self.total.value, self.lanes[a % LANES]]) % 61,
                lambda: rng.choice([self.wide(a, b) % 97, self.tile[a & 1], a % 7 + b % 5]),
                lambda: rng.choice([a << b % 3, a >> b % 3, -a, ~a, abs(a), a & 3]),
            ]
        )()
        self.terms.append(term)
        return term

    def wide(self, a, b):
        """A value near the limits of 32 bits, or beyond."""
        rng = self.rng
        big = rng.choice([self.any, self.far, self.u[a % SIZE]])
        divide = rng.choice(["//", "%", "tdiv", "ceildiv"])
        return rng.choice(
            [
                big + a,
                (a - big) * 1024 + b,
                call(divide, big % 7 * 3 + self.any, 7),
                call("where", self.d != 0, call(divide, big + b, self.d), big),
                call(rng.choice(["min", "max", "^", "|"]), big, b - self.any),
            ]
        )

    def real(self, depth=2):
        rng = self.rng
        if depth == 0:
            leaves = [self.x[self.integer(0) % SIZE], self.sum.value, call("float32", self.n)]
            return rng.choice([*leaves, call("float32", rng.choice([0.0, -0.0, 1.0, 2.0]))])
        a, b = self.real(depth - 1), self.real(rng.randrange(depth))
        return rng.choice([a + b, a - b, a * b, a / b, -a, abs(a), call("where", a < b, a, b)])

    def condition(self, depth=1):
        compare = self.rng.choice(["<", "<=", "==", "!="])
        test = call(compare, *map(self.integer, (depth, 0)))
        if self.rng.random() < 0.15:
            test = call(compare, self.wide(*map(self.integer, (0, 0))), self.integer(0))
        elif self.rng.random() < 0.1:
            test = call(compare, self.real(1), self.real(0))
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
        simple += [self.exchange, self.hidden]
        nested = [self.loop, self.loop, self.loop, self.branch, self.divide, self.sweep]
        self.rng.choice(simple + nested * (self.depth < 3 and self.left > 0))()

    def store(self):
        target = self.rng.choice([*self.arrays, self.out, self.out])
        target[self.integer(1) % SIZE] += self.integer()
        if self.rng.random() < 0.3:
            value = self.wide(self.integer(1), self.integer(0))
            self.rng.choice([self.u, self.out])[self.integer(0) % 4 + self.integer(0) % 8] = value

    def exchange(self):
        self.tile[self.k.threadIdx.x] = self.integer(1)
        if self.rng.random() < 0.7:
            self.k.barrier()

    def hidden(self):
        k, value = self.k, self.integer(1)
        if self.rng.random() < 0.5:
            self.terms.append(k.opaque("hidden", value) % 32)
        else:
            array = self.rng.choice([self.arrays[0], self.lanes])
            self.terms.append(k.call("swap", array, value % LANES, returns="int32") % 64)

    def accumulate(self):
        if self.rng.random() < 0.8:
            self.total.value = self.rng.choice([self.total.value * 300, 0, 32767]) + self.integer()
        else:
            self.lanes[self.integer(1) % LANES] = self.integer(1)

    def let(self):
        self.terms.append(self.k.let("named", self.integer()))

    def scale(self):
        self.sum.value = self.real()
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
        bounds = rng.choice([*choices, (start, 9, 4), (start, 5, n + 1), (0, 7, n + 1), (self.d,)])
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
