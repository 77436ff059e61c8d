"""Runs printed expressions as real machines do. It shares no reasoning with the printers."""

import ast
import math
import operator
import subprocess
from dataclasses import dataclass
from types import SimpleNamespace

from egraph_simp.lowering.launch import host_compiler

TRAP = "trap"

_MAIN = r"""
#include <csetjmp>
#include <csignal>
#include <cstdio>
static sigjmp_buf next;
static void trapped(int) { siglongjmp(next, 1); }
int main() {
    signal(SIGILL, trapped), signal(SIGFPE, trapped), signal(SIGTRAP, trapped);
    static long long v[16];
    for (int call, count; scanf("%d %d", &call, &count) == 2;) {
        for (int i = 0; i < count; ++i) scanf("%lld", v + i);
        if (sigsetjmp(next, 1)) puts("trap"); else printf("%lld\n", calls[call](v));
    }
}
"""


def truncated(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def truncated_remainder(a: int, b: int) -> int:
    return a - b * truncated(a, b)


def fits(value: int, bits: int) -> bool:
    return -(2 ** (bits - 1)) <= value < 2 ** (bits - 1)


@dataclass
class Call:
    """A C++ expression over `variables` (names and their types), after some `definitions`."""

    expression: str
    variables: dict[str, str]
    points: list[dict[str, int]]
    definitions: str = ""


def in_c(calls: list[Call]) -> list[list[int | str]]:
    """Each call's values under g++, with TRAP where UBSan or the processor stops it."""
    lines, rows = ["#include <cstddef>"], []
    for i, call in enumerate(calls):
        named = [f"{t} {name} = v[{k}];" for k, (name, t) in enumerate(call.variables.items())]
        body = f"{' '.join(named)} return {call.expression};"
        lines += [call.definitions, f"long long call{i}(long long* v) {{ {body} }}"]
        for point in call.points:
            values = [int(point[name]) for name in call.variables]
            rows.append(" ".join(map(str, [i, len(values), *values])))
    table = ", ".join(f"call{i}" for i in range(len(calls)))
    lines += [f"long long (*calls[])(long long*) = {{{table}}};", _MAIN]
    flags = ["-std=c++20", "-fsanitize-undefined-trap-on-error"]
    with host_compiler.program("\n".join(lines), flags) as program:
        done = subprocess.run(
            [program], input="\n".join(rows), capture_output=True, text=True, check=True
        )
    answers = (word if word == TRAP else int(word) for word in done.stdout.split())
    return [[next(answers) for _ in call.points] for call in calls]


class Tensor:
    """One element of a Triton tensor: it wraps, and its // and % truncate."""

    def __init__(self, value: int, bits: int, signed: bool = True) -> None:
        low = -(2 ** (bits - 1)) * signed
        self.value, self.bits, self.signed = (value - low) % 2**bits + low, bits, signed

    def __neg__(self) -> "Tensor":
        return Tensor(-self.value, self.bits, self.signed)

    def __invert__(self) -> "Tensor":
        return Tensor(~self.value, self.bits, self.signed)


def _tensor(operand: "Tensor | int") -> Tensor:
    if isinstance(operand, Tensor):
        return operand
    kinds = ((32, True), (32, False), (64, True), (64, False))
    return next(t for kind in kinds if (t := Tensor(operand, *kind)).value == operand)


def _promoted(*operands: "Tensor | int") -> list[Tensor]:
    """The widest tensor gives the type, and is unsigned on a tie. A number must fit that type."""
    tensors = [x for x in operands if isinstance(x, Tensor)] or list(map(_tensor, operands))
    bits, unsigned = max((t.bits, not t.signed) for t in tensors)
    converted = [Tensor(_tensor(x).value, bits, not unsigned) for x in operands]
    if any(isinstance(x, int) and t.value != x for x, t in zip(operands, converted, strict=True)):
        raise ValueError
    return converted


def _elementwise(function):
    def apply(*operands):
        tensors = _promoted(*operands)
        return Tensor(function(*(t.value for t in tensors)), tensors[0].bits, tensors[0].signed)

    return apply


def _dividing(function):
    def apply(a, b):
        if len({x.signed for x in (a, b) if isinstance(x, Tensor)}) > 1:
            raise ValueError  # Triton refuses such operands.
        return _elementwise(function)(a, b)

    return apply


def _comparing(function):
    return lambda a, b: Tensor(function(*(t.value for t in _promoted(a, b))), 1, signed=False)


def _shifting(function):
    """A count beyond the width gives a value that nothing may rest on."""

    def apply(a, count):
        a, count = _promoted(a, count)
        value = function(a.value, count.value) if 0 <= count.value < a.bits else 0xBAD
        return Tensor(value, a.bits, a.signed)

    return apply


def _where(condition, a, b) -> Tensor:
    return _promoted(a, b)[not _tensor(condition).value]


def _high_word(a, b) -> Tensor:
    a, b = _promoted(_tensor(a), _tensor(b))
    size = 2**a.bits
    return Tensor(a.value % size * (b.value % size) // size, a.bits, a.signed)


for _name, _method in {
    **{n: _elementwise(getattr(operator, f"__{n}__")) for n in ("add", "sub", "mul")},
    **{n: _elementwise(getattr(operator, f"__{n}__")) for n in ("and", "or", "xor")},
    **{n: _comparing(getattr(operator, n)) for n in ("lt", "le", "gt", "ge", "eq", "ne")},
    **{n: _shifting(getattr(operator, n)) for n in ("lshift", "rshift")},
    "floordiv": _dividing(truncated),
    "mod": _dividing(truncated_remainder),
}.items():
    setattr(Tensor, f"__{_name}__", _method)
    setattr(Tensor, f"__r{_name}__", lambda b, a, method=_method: method(a, b))

_TL = SimpleNamespace(
    where=_where,
    minimum=_elementwise(min),
    maximum=_elementwise(max),
    abs=_elementwise(abs),
    umulhi=_high_word,
    cast=lambda operand, kind: Tensor(_tensor(operand).value, *kind),
    **{f"{'u' * (not s)}int{bits}": (bits, s) for bits in (32, 64) for s in (True, False)},
)


def in_triton(text: str, widths: dict[str, int], points: list[dict[str, int]]) -> list[int | str]:
    """A variable of one bit is a boolean."""
    tensors = [{name: Tensor(p[name], n, n > 1) for name, n in widths.items()} for p in points]
    return [getattr(v, "value", v) for v in _evaluated(text, {"tl": _TL}, tensors)]


def in_python(text: str, points: list[dict[str, int]]) -> list[int | str]:
    return _evaluated(text, {"math": math}, points)


class _Pasted(ast.NodeTransformer):
    """Checks the width of every value, and makes `where` lazy."""

    def __init__(self, truncates: bool) -> None:
        self._divisions = {ast.FloorDiv: "tdiv", ast.Mod: "tmod"} if truncates else {}

    def visit_BinOp(self, node):
        self.generic_visit(node)
        if name := self._divisions.get(type(node.op)):
            node = _call(name, node.left, node.right)
        return _call("held", node)

    def visit_UnaryOp(self, node):
        is_literal = isinstance(node.operand, ast.Constant)
        return _call("held", node if is_literal else self.generic_visit(node))

    def visit_Constant(self, node):
        return _call("held", node)

    def visit_Call(self, node):
        self.generic_visit(node)
        return ast.IfExp(*node.args) if node.func.id == "where" else _call("held", node)


def _call(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


def as_pasted(
    text: str, bits: int, truncates: bool, points: list[dict[str, int]]
) -> list[int | str]:
    """Our own notation, in code whose integers have this width."""

    def held(value):
        if not fits(value, bits):
            raise OverflowError
        return value

    names = {"held": held, "tdiv": truncated, "gcd": math.gcd}
    names["tmod"] = lambda a, b: a - b * held(truncated(a, b))  # INT_MIN % -1 traps too
    names["ceildiv"] = lambda a, b: -(-a // b)
    tree = _Pasted(truncates).visit(ast.parse(text, mode="eval"))
    return _evaluated(ast.fix_missing_locations(tree), names, points)


def _evaluated(source, names: dict, points: list[dict]) -> list:
    code, values = compile(source, "<printed>", "eval"), []
    for point in points:
        try:
            values.append(eval(code, names, point))
        except (ArithmeticError, ValueError):
            values.append(TRAP)
    return values
