"""Random C kernels, rewritten in every style and compared with what g++ makes of the originals.

For a longer run than the tests': python tests/random_cuda.py FIRST_SEED COUNT
"""

import random
import subprocess
import sys

from egraph_simp import Error
from egraph_simp.cuda_files import _facts
from egraph_simp.cuda_files.rewriting.lowering import Style
from egraph_simp.cuda_files.source import Source
from egraph_simp.frontend.parsing.clang import BuildFlags
from egraph_simp.frontend.parsing.project import Project
from egraph_simp.fuel import DEFAULT_FUEL, QUICK_FUEL
from egraph_simp.ir.passes.simplify import SimplifyOptions
from egraph_simp.lowering.launch import host_compiler
from egraph_simp.terms import c_types

TYPES = [
    *["int"] * 5,
    *["unsigned", "long long", "size_t"] * 2,
    *["short", "unsigned char", "int64_t", "uint16_t", "bool"],
]
LITERALS = "0 1 2 3 4 5 7 8 12 31 96 255 1000 65536 2u 3u 7u 16u 3ll 10ull 0x7fffffff 0x80000000"
OPERATORS = "+ + + - - * * * / / / % % % & | ^ << >> < <= > >= == != && ||"
POINTS = 40

# The original may be undefined at a point. It then traps, and the point is skipped.
HARNESS = """
#include <csetjmp>
#include <csignal>
#include <cstdint>
#include <cstdio>
#define __builtin_assume(fact) ((fact) ? void() : __builtin_trap())
static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;
static unsigned long long digest, events;
static sigjmp_buf escape;
template <class A, class B> auto min(A a, B b) -> decltype(a + b) { return b < a ? b : a; }
template <class A, class B> auto max(A a, B b) -> decltype(a + b) { return b > a ? b : a; }
inline int abs(int x) { return x < 0 ? -x : x; }
static void mix(unsigned long long x) {
    digest = (digest ^ x) * 0x9e3779b97f4a7c15 + 1;
    if (++events > 20000) __builtin_trap();
}
template <class F> bool runs(F kernel) {
    digest = events = 0;
    if (sigsetjmp(escape, 1)) return false;
    kernel();
    return true;
}
#define TEST(label, point, old, new, ...)                                \\
    if (runs([&] { old(nullptr, __VA_ARGS__); })) {                      \\
        const auto expected = digest;                                    \\
        const bool ran = runs([&] { new(nullptr, __VA_ARGS__); });       \\
        const char* found = digest == expected ? "same" : "differs";     \\
        printf("%s %s %d\\n", ran ? found : "undefined", label, point);   \\
    }
"""
DECLARED = "__device__ unsigned long long digest; __device__ void mix(unsigned long long);"
HELPERS = """
#define TWICE(x) ((x) + (x))
constexpr int K = 6;
template <class T> __device__ void emit(T x) { mix(x); mix(sizeof x + 100 * (T(-1) < 0)); }
__device__ void touch(const char* p) { mix((size_t)p); }
__device__ void bump(int& x) { x = (int)(digest >> 58); }
__device__ int clamp(int x, int n) { if (x < 0) return 0; return x >= n ? n - 1 : x; }
"""


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.variables = {}  # with their types
        self.fixed = set()
        self.count = 0
        self.is_tame = self.random.random() < 0.5  # like index code, with little that can wrap

    def pick(self, *choices):
        return self.random.choice(choices)

    def kernel(self, name):
        """The source, and points: the launch, and then the arguments."""
        kinds = [self.pick(*TYPES[:11] if self.is_tame else TYPES) for _ in range(4)]
        self.variables = dict(zip("abcd", kinds, strict=True))
        self.fixed = set("abc")
        self.numbers = [name for name, kind in self.variables.items() if kind != "bool"]
        lines, ranges = [], []
        threads, blocks = self.pick(1, 4, 32, 1024), self.pick(1, 3, 4096, 2**31 - 1)
        if self.random.random() < 0.8:
            lines.append(f"__builtin_assume(blockDim.x == {threads} && gridDim.x <= {blocks});")
        for variable, spelt in self.variables.items():
            kind = c_types.named(spelt)
            low, high = kind.low, kind.high
            if self.random.random() < (0.9 if self.is_tame else 0.6) and spelt != "bool":
                low = max(low, self.pick(1, 1, 1, 1, 2, 0) if self.is_tame else self.pick(1, 0, -9))
                high = min(high, self.pick(3, 9, 9, 100, 70000, 2**31 - 1, 2**32 - 1, 2**40))
                lines.append(f"__builtin_assume({variable} >= {low} && {variable} <= {high});")
            ranges.append((low, high))
        parameters = ", ".join(f"{kind} {variable}" for variable, kind in self.variables.items())
        body = "\n".join([*lines, *self.block(0, False)])
        points = []
        for _ in range(POINTS):
            grid = self.number(1, blocks)
            launch = [self.number(0, threads - 1), self.number(0, grid - 1), threads, grid]
            points.append([*launch, *(self.number(*ends) for ends in ranges)])
        return f"__global__ void {name}(const char* p, {parameters}) {{\n{body}\n}}\n", points

    def facts(self):
        """Many of the points break these, so the rewritten kernel must test them."""
        a, b = self.random.sample([*self.numbers, "blockDim.x", "blockIdx.x"], 2)
        texts = [f"{name} >= {self.pick(0, 1, 1)}" for name in self.numbers]
        texts += [f"{name} <= {self.pick(9, 100, 2**31)}" for name in self.numbers]
        texts += [f"{a} < {b}", f"{a} * {b} <= 2**31", f"{a} % {b} == 0", f"{a} // {b} < 3"]
        texts += ["threadIdx.x <= 3", f"threadIdx.x < {a}", "gridDim.x <= 9", f"{a} - {b} < 5"]
        return _facts(
            None, [text for text in texts if self.random.random() < 0.5] * self.pick(0, 1)
        )

    def number(self, low, high):
        near = self.random.randint(-3, 12)
        choices = (low, high, high - 1, near, near, near, near, self.random.randint(low, high))
        return min(max(self.pick(*choices), low), high)

    def leaf(self):
        if self.random.random() < 0.3:
            literals = LITERALS.split()
            return self.pick(*literals[1:12] if self.is_tame else literals, "K")
        names = list(self.variables)
        return self.pick(*names, *names[-2:], "threadIdx.x", names[-1])

    def size(self):
        a, b = self.pick(*"abc", "3", "8", "K"), self.pick(*"abc", "2", "5")
        return self.pick(a, a, a, f"({a} * {b})", f"({a} + {b})")

    def expression(self, depth=3):
        if depth == 0 or self.random.random() < 0.15:
            return self.leaf()
        a, b, chance = self.expression(depth - 1), self.expression(depth - 1), self.random.random()
        if chance < (0.7 if self.is_tame else 0.15):
            n, x = self.size(), self.pick(*list(self.variables)[-2:], a)
            return self.pick(
                f"({x} / {n})",
                f"({x} % {n})",
                f"({x} / {n} % {self.size()})",
                f"({a} * {n} + {b} % {n})",
                f"({x} / {n} * {n} + {x} % {n})",
                f"({a} + {b})",
            )
        if chance < 0.85:
            sign = self.pick(*OPERATORS.split())
            b = self.pick("1", "3", "17", "31", f"({b} & 7)") if sign in ("<<", ">>") else b
            return self.pick(f"({a} {sign} {b})", f"({a} {sign} {b})", f"{a} {sign} {b}")
        first, second = self.pick(("int", "int"), ("int", "unsigned"), ("long", "size_t"))
        return self.pick(
            f"({self.pick(*TYPES)})({a})",
            f"static_cast<{self.pick(*TYPES)}>({a})",
            f"{self.pick(*'-~!')}({a})",
            f"({self.condition()} ? {a} : {b})",
            f"{self.pick('min', 'max')}(({first})({a}), ({second})({b}))",
            f"abs((int)({a}))",
            f"clamp({a}, {b})",
            f"TWICE({a})",
        )

    def condition(self):
        test = f"{self.expression(1)} {self.pick('<', '<', '>=', '==', '!=', '>')} {self.leaf()}"
        return self.pick(test, test, f"{test} {self.pick('&&', '||')} {self.leaf()} > 0")

    def declare(self, kind):
        self.count += 1
        self.variables[f"v{self.count}"] = kind
        return f"v{self.count}"

    def block(self, depth, in_loop):
        outer = dict(self.variables)
        lines = [self.statement(depth, in_loop) for _ in range(self.random.randint(1, 5 - depth))]
        lines.append(self.use())
        self.variables = outer
        return lines

    def use(self):
        value = self.expression()
        guarded = f"if (digest & 8 && {self.condition()}) touch(&p[{value}]);"
        return self.pick(
            f"emit({value});", f"touch(&p[{value}]);", f"touch(p + ({value}));", guarded
        )

    def braced(self, depth, in_loop):
        return "{\n" + "\n".join(self.block(depth + 1, in_loop)) + "\n}"

    def statement(self, depth, in_loop):
        chance = self.random.random()
        target = self.pick(*(name for name in self.variables if name not in self.fixed))
        if chance < 0.3:
            value, kind = self.expression(), self.pick(*TYPES[:11] if self.is_tame else TYPES)
            value = self.pick(value, value, value, value, "digest >> 60")
            return f"{kind} {self.declare(kind)} = {value};"
        if chance < 0.45 and self.variables[target] != "bool":
            sign = self.pick("=", "+=", "+=", "-=", "*=", "/=", "%=", "^=")
            changes = [f"{target} {sign} {self.expression(2)};"] * 4 + [f"++{target};"]
            changes += [
                f"emit({target}++);",
                f"{{ int {target} = {self.size()}; emit({target} / 3); }}",
            ]
            return self.pick(*changes, *[f"bump({target});"] * (self.variables[target] == "int"))
        if chance < 0.55:
            return (
                f"if ({self.condition()}) {self.pick('return', *['break', 'continue'] * in_loop)};"
            )
        if chance < 0.67 and depth < 3:
            text = f"if ({self.condition()}) {self.braced(depth, in_loop)}"
            return text + self.pick("", f" else {self.braced(depth, in_loop)}")
        return self.loop(depth) if chance < 0.9 and depth < 2 else self.use()

    def loop(self, depth):
        outer, kind = dict(self.variables), self.pick(*TYPES[:13])
        start, step = self.pick(
            ("0", "1"),
            ("0", "1"),
            ("threadIdx.x", "blockDim.x"),
            ("blockIdx.x * blockDim.x + threadIdx.x", "gridDim.x * blockDim.x"),
            (self.leaf(), self.size()),
        )
        m, n = self.size(), self.size()
        stop = self.pick(f"{m} * {n}", f"{m} * {n} * {self.size()}", self.leaf())
        i = self.declare(kind)
        self.fixed |= {i} if self.random.random() < 0.9 else set()
        low, high = self.declare("int"), self.declare("int")
        digits = f"mix(0);\n{self.pick(kind, 'int')} {low} = {i} % {m}, {high} = {i} / {m} % {n};"
        self.variables |= dict.fromkeys((low, high), "any")
        body = "\n".join([digits, *self.block(depth + 1, True)])
        self.variables = outer
        head = f"{kind} {i} = {start}"
        return self.pick(
            *[f"for ({head}; {i} < {stop}; {i} += {step}) {{\n{body}\n}}"] * 4,
            f"for ({kind} {i} = {stop}; {i} >= {start}; {i} -= {step}) {{\n{body}\n}}",
            f"{{ {head};\nwhile ({i} < {stop}) {{\n{body}\n{i} += {step};\n}}\nemit({i}); }}",
            f"for ({head}; {i} != {stop}; ++{i}) {{\n{body}\n}}",
            f"for ({head};; {i} += {step}) {{\nif ({i} >= {stop}) break;\n{body}\n}}",
            f"{{ {head};\ndo {{\n{body}\n{i} += {step};\n}} while ({i} < {stop}); }}",
        )


def kernels_of(text, fuel=DEFAULT_FUEL, facts=()):
    options = SimplifyOptions(fuel, no_new_overflow=False)
    return Source(Project(text, "", BuildFlags()), facts, options, False).subjects


def rewritings(subject, styles):
    """The kernel's body with single expressions replaced, and in each style that is new."""
    if (shortlist := subject.shortlist) is None:
        return []
    candidates = [shortlist.in_place, *map(shortlist.given.candidate, styles)]
    return sorted({f"{{{new.body}}}\n" for new in [*candidates, *shortlist.guessed()] if new})


def outcomes(seeds):
    """How many runs agreed, and a description of each seed at which one did not."""
    functions, calls, texts = [], [], {}
    for seed in seeds:
        writer = Writer(seed)
        kernel, points = writer.kernel(f"k{seed}")
        styles = [
            Style(
                loops,
                *(writer.random.random() < 0.4 for _ in range(4)),
                multipliers=loops is None or seed % 2 == 0,
            )
            for loops in (None, "nested", "counted")
        ]
        functions.append(kernel)
        rows = ", ".join("{" + ", ".join(f"{n % 2**64}ull" for n in row) + "}" for row in points)
        functions.append(f"const unsigned long long points{seed}[][8] = {{{rows}}};")
        fuel = writer.pick(QUICK_FUEL, *[DEFAULT_FUEL] * 3)
        try:
            (subject,) = kernels_of(DECLARED + HELPERS + kernel, fuel, writer.facts())
        except Error:  # The facts contradict the kernel, or are about a parameter that escapes.
            (subject,) = kernels_of(DECLARED + HELPERS + kernel, fuel)
        for n, body in enumerate(rewritings(subject, styles)):
            label = f"k{seed}_{n}"
            functions.append(kernel.partition("{")[0].replace(f"k{seed}(", f"{label}(") + body)
            texts[label] = kernel, functions[-1], points
            calls.append(
                f"for (int n = 0; n < {POINTS}; ++n) {{ const auto* x = points{seed}[n];"
                " threadIdx.x = x[0], blockIdx.x = x[1], blockDim.x = x[2], gridDim.x = x[3];"
                f' TEST("{label}", n, k{seed}, {label}, x[4], x[5], x[6], x[7]) }}'
            )
    traps = "for (int s : {SIGILL, SIGFPE, SIGTRAP}) signal(s, [](int) { siglongjmp(escape, 1); });"
    main = ["#include <initializer_list>\nint main() {", traps, *calls, "}"]
    flags = ["-fsanitize-undefined-trap-on-error", "-fno-sanitize=pointer-overflow,null"]
    with host_compiler.program("\n".join([HARNESS, HELPERS, *functions, *main]), flags) as program:
        lines = subprocess.run([program], capture_output=True, text=True, check=True).stdout
    rows, failures = [line.split() for line in lines.splitlines()], {}
    for verdict, label, point in (row for row in rows if row[0] != "same"):
        old, new, points = texts[label]
        failures.setdefault(old, f"{label} {verdict} at {points[int(point)]}\n{old}{new}")
    return sum(row[0] == "same" for row in rows), list(failures.values())


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    agreed, failed = outcomes(range(first, first + count))
    print(*sorted(failed, key=len), f"{agreed} runs agreed, {len(failed)} kernels failed", sep="\n")
    sys.exit(bool(failed))
