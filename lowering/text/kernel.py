"""Prints a kernel as CUDA source. Each value's C type comes from the facts where it stands."""

from __future__ import annotations

import math

from egraph_simp.errors import Error
from egraph_simp.ir import statements as ir
from egraph_simp.ir import threads
from egraph_simp.ir.effects import touched
from egraph_simp.ir.scope import Scope
from egraph_simp.ir.statements import USUAL_TRIPS
from egraph_simp.ir.structure import ONE, ZERO, bound_in, descends, regions, statements, zero_of
from egraph_simp.ir.variables import Substitution
from egraph_simp.ir.weights import Static
from egraph_simp.lowering.machine.environment import Environment
from egraph_simp.lowering.text.code import CONDITION, Code, infix
from egraph_simp.lowering.text.dialects import CUDA
from egraph_simp.lowering.text.emit import Emitter
from egraph_simp.lowering.text.entry import entry_name
from egraph_simp.lowering.text.inlining import inlined_loads, wide_lets
from egraph_simp.lowering.text.names import Identifiers
from egraph_simp.lowering.text.preamble import preamble
from egraph_simp.normal import interval
from egraph_simp.normal.interval import EVERYTHING, Interval
from egraph_simp.terms import c_types, ops, types
from egraph_simp.terms.c_types import (
    INT,
    INT128,
    LONG_LONG,
    UNSIGNED,
    UNSIGNED_LONG_LONG,
    CType,
    Integer,
)
from egraph_simp.terms.expr import TRUE, Expr, make
from egraph_simp.terms.widths import Bounds

_VAST = (
    "// NVRTC needs --device-int128 for it. Tighter ranges would keep its values within 64 bits."
)


def to_cuda(kernel: ir.Kernel) -> str:
    """Returns source that NVRTC and nvcc compile as it is. The kernel is `extern "C"`."""
    ir.check_kernel(kernel)
    printer = _KernelPrinter(kernel)
    signature = f"{entry_name(kernel)}({', '.join(printer.parameters)})"
    if all(extent.op is ops.CONST for extent in kernel.block):
        signature = f"__launch_bounds__({math.prod(n.value for n in kernel.block)})\n{signature}"
    body = printer.block(kernel.body, Scope.of(threads.launch_facts(kernel)))
    is_vast = any(INT128.name in line for line in body)
    lines = [
        *_contract(kernel),
        *[_VAST] * is_vast,
        f'extern "C" __global__ void {signature}',
        "{",
        *body,
        "}",
        "",
    ]
    text = "\n".join([kernel.preamble.strip(), "", *lines] if kernel.preamble else lines)
    return preamble(text) + text


def _contract(kernel: ir.Kernel) -> list[str]:
    """Returns comments on what the code relies on, but cannot say itself."""
    shapes = (("grid", kernel.grid), ("block", kernel.block))
    shape = " and ".join(f"{what} {extents}" for what, extents in shapes if extents)
    ranges = [
        f"{p.var.low} <= {p.var} <= {p.var.high}"
        for p in kernel.parameters
        if isinstance(p, ir.Parameter) and (p.var.low, p.var.high) != p.type.bounds
    ]
    return [f"// Launch with {shape}.", *[f"// It needs {', '.join(ranges)}."] * bool(ranges)]


def _ctype(scalar: ir.Scalar) -> CType:
    if scalar.integer is None:
        return c_types.of_term_type(scalar.kind)
    if scalar.integer.bits < 32:
        return c_types.TYPEDEFS[f"{scalar.name}_t"]
    return c_types.of_width(scalar.integer.bits, scalar.integer.is_signed)


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class _KernelPrinter:
    def __init__(self, kernel: ir.Kernel) -> None:
        every = list(statements(kernel.body))
        functions = [s.function for s in every if isinstance(s, ir.Call)]
        self._names = Identifiers([entry_name(kernel), *functions])
        buffers = [s.buffer.name for s in every if isinstance(s, ir.Allocate)]
        for name in (*kernel.parameter_names, *buffers, *(v.value for v in bound_in(kernel.body))):
            self._names.of(name)  # No temporary may take this name.
        # Signed sums do not wrap, so the compiler can turn a loop's index into a running address.
        has_loops = any(isinstance(s, ir.For | ir.Loop) for s in every)
        self._emitter = Emitter(self._names, kernel.allow, prefers_signed=has_loops)
        self._wide = wide_lets(kernel.body, threads.launch_facts(kernel))
        self._inlined = inlined_loads(kernel.body, self._wide)
        self._static, self._expand = Static(kernel.body), Substitution()
        for var in (*threads.BUILT_IN, *threads.narrowed(kernel).values()):
            if var.op is ops.VAR:
                self._emitter.bind(var, var.value, UNSIGNED)
        written = {s.buffer for s in every if isinstance(s, ir.Store)}
        written.update(buffer for statement in every for buffer in touched(statement))
        self.parameters = [
            self._declared(p.var, _ctype(p.type))
            if isinstance(p, ir.Parameter)
            else f"{'const ' * (p not in written)}{_ctype(p.type).name}* {self._names.of(p.name)}"
            for p in kernel.parameters
        ]

    def block(self, body: ir.Block, scope: Scope, trips: float = 1) -> list[str]:
        with self._emitter.block(trips) as lines:
            for statement in body:
                own = self._statement(statement, scope)  # This may declare temporaries first.
                lines += own
                scope = scope.after(statement)
        return _indented(lines)

    def _statement(self, statement: ir.Statement, scope: Scope) -> list[str]:
        match statement:
            case ir.Let():
                return self._let(statement, scope)
            case ir.Allocate():
                return self._allocate(statement, scope)
            case ir.Load():
                return self._load(statement, scope)
            case ir.Store(buffer=buffer, index=index, value=value):
                element = self._element(buffer, index, scope)
                return [f"{element} = {self._assigned(value, scope, _ctype(buffer.type))};"]
            case ir.Call():
                return [self._call(statement, scope)]
            case ir.Barrier():
                return ["__syncthreads();"]
            case ir.Assume(fact=fact):
                return [] if fact.risky else [f"__builtin_assume({self._code(fact, scope).text});"]
            case ir.Jump(kind=kind):
                return [f"{kind};"]
            case ir.If(condition=condition, otherwise=otherwise):
                head = f"if ({self._code(condition, scope).text}) {{"
                yes, no = self._bodies(statement, scope)
                return [head, *yes, *(["} else {", *no] if otherwise else []), "}"]
            case ir.For():
                return self._for(statement, scope)
            case ir.Loop():
                return ["for (;;) {", *self._bodies(statement, scope, USUAL_TRIPS)[0], "}"]
        raise Error("opaque text is printed by the front end that it came from")

    def _bodies(self, statement: ir.Statement, scope: Scope, trips: float = 1) -> list[list[str]]:
        return [self.block(r.body, scope.inside(statement, r), trips) for r in regions(statement)]

    def _let(self, let: ir.Let, scope: Scope) -> list[str]:
        if let in self._wide:
            self._expand[let.var] = self._expand(let.value)
            return []
        if let.opaque:
            return self._opaque(let, scope)
        ctype, span = self._emitter.declared_type(self._expand(let.value), _environment(scope))
        value = self._assigned(let.value, scope, ctype)
        return [f"const {self._declared(let.var, ctype, span)} = {value};"]

    def _opaque(self, let: ir.Let, scope: Scope) -> list[str]:
        """ptxas sees through an empty `asm`, but does not know that `gridDim.z` has 16 bits."""
        value, name = self._code(let.value, scope, INT), self._names.of(let.var.value)
        hidden = infix(Code(f"({name} >> 16)", INT), "^", value, INT)
        return [
            f"{self._declared(let.var, INT)} = gridDim.z;",
            f'asm volatile("" : "+r"({name}));',
            f"{name} = {f'{name} >> 16' if let.value is ZERO else hidden.text};",
        ]

    def _allocate(self, allocate: ir.Allocate, scope: Scope) -> list[str]:
        buffer, fill = allocate.buffer, allocate.fill
        ctype, name = _ctype(buffer.type), self._names.of(buffer.name)
        head = f"{'__shared__ ' * (buffer.space == 'shared')}{ctype.name} {name}"
        head += f"[{buffer.size}]" * (buffer.size is not None)
        if fill is None:
            return [f"{head};"]
        if buffer.size is None:
            return [f"{head} = {self._assigned(fill, scope, ctype)};"]
        if fill is zero_of(fill.type):
            return [f"{head} = {{}};"]
        value, i = self._assigned(fill, scope, ctype), self._names.fresh("i")
        return [f"{head};", f"for (int {i} = 0; {i} < {buffer.size}; ++{i}) {name}[{i}] = {value};"]

    def _load(self, load: ir.Load, scope: Scope) -> list[str]:
        ctype = _ctype(load.buffer.type)
        if load.guard is TRUE:
            element = self._element(load.buffer, load.index, scope)
            if load in self._inlined:
                self._emitter.bind(load.var, element, ctype)
                return []
            return [f"const {self._declared(load.var, ctype)} = {element};"]
        guard, zero = self._code(load.guard, scope), self._code(zero_of(load.var.type), scope).text
        with self._emitter.block() as behind:
            element = self._element(load.buffer, load.index, scope.assuming(load.guard))
        head = self._declared(load.var, ctype)
        if not behind:
            return [f"const {head} = {guard.at(CONDITION)} ? {element} : {zero};"]
        behind.append(f"{self._names.of(load.var.value)} = {element};")
        return [f"{head} = {zero};", f"if ({guard.text}) {{", *_indented(behind), "}"]

    def _call(self, call: ir.Call, scope: Scope) -> str:
        args = [self._argument(*pair, scope) for pair in zip(call.args, call.bounds, strict=True)]
        text = f"{call.function}({', '.join(args)});"
        if call.var is None or call.type is None:
            return text
        return f"const {self._declared(call.var, _ctype(call.type))} = {text}"

    def _argument(self, arg: Expr | ir.Buffer, bounds: Bounds, scope: Scope) -> str:
        if isinstance(arg, ir.Buffer):
            return self._names.of(arg.name)
        return self._code(
            arg, scope, _signed_type([bounds]) if arg.type is types.INT else None
        ).text

    def _for(self, loop: ir.For, scope: Scope) -> list[str]:
        ctype, end = _index_type(loop, loop.stop, scope), loop.stop
        if not descends(loop) and scope.proves(loop.start >= 0):
            # Any stop below zero means no trip. Without those, an unsigned type may do.
            clamped = make(ops.MAX, loop.stop, ZERO)
            if (narrower := _index_type(loop, clamped, scope)).bits < ctype.bits:
                ctype, end = narrower, clamped
        start, step = (self._assigned(term, scope, ctype) for term in (loop.start, loop.step))
        stop = self._code(end, scope, ctype)
        name, (region,) = self._names.of(loop.var.value), regions(loop)
        inside, trips = scope.inside(loop, region), _trips(loop, scope)
        with self._emitter.block(trips):
            head = self._declared(loop.var, ctype, interval.from_optional(*inside.bounds(loop.var)))
        test = infix(Code(name, ctype), ">" if descends(loop) else "<", stop, ctype).text
        advance = f"++{name}" if loop.step is ONE else f"{name} += {step}"
        if descends(loop):
            advance = f"--{name}" if loop.step.value == -1 else f"{name} -= {-loop.step.value}"
        lines = [f"for ({head} = {start}; {test}; {advance}) {{"]
        return [
            *["#pragma unroll"] * loop.unroll,
            *lines,
            *self.block(loop.body, inside, trips),
            "}",
        ]

    def _element(self, buffer: ir.Buffer, index: Expr, scope: Scope) -> str:
        name = self._names.of(buffer.name)
        if buffer.is_scalar:
            return name
        if buffer.space == "global" and self._has_offset(index, scope):
            # Were the sum 32 bits wide, it might wrap, and the offset could not be immediate.
            base, offset = index.args
            wide = infix(
                self._code(base, scope, LONG_LONG), "+", self._code(offset, scope, INT), LONG_LONG
            )
            return f"{name}[{wide.text}]"
        # An index is inside its buffer, so it is right if its low bits are.
        enough = INT if buffer.size else LONG_LONG
        if any(scope.fits(index, *ctype.range) for ctype in (UNSIGNED, enough)):
            return f"{name}[{self._assigned(index, scope, None)}]"
        return f"{name}[{self._code(index, scope, enough).text}]"

    def _has_offset(self, index: Expr, scope: Scope) -> bool:
        return self._static.has_offset(index) and scope.fits(index.args[1], *INT.range)

    def _assigned(self, term: Expr, scope: Scope, into: CType | None) -> str:
        """Returns text for a place that converts it to `into` by itself, as an assignment does."""
        (code,) = self._emitter.emit([self._expand(term)], _environment(scope), into)
        return code.converted(into) if into else code.text

    def _code(self, term: Expr, scope: Scope, into: CType | None = None) -> Code:
        (code,) = self._emitter.emit([self._expand(term)], _environment(scope), into)
        return CUDA.cast(code, into) if into else code

    def _declared(self, var: Expr, ctype: CType, span: Interval = EVERYTHING) -> str:
        self._emitter.bind(var, name := self._names.of(var.value), ctype, span)
        return f"{ctype.name} {name}"


def _environment(scope: Scope) -> Environment:
    return Environment(scope.ranges, scope.expand)


def _trips(loop: ir.For, scope: Scope) -> int:
    """Returns about how often the loop runs, which decides whether a set-up before it pays."""
    count = make(ops.CEILDIV, loop.stop - loop.start, loop.step)
    most = scope.bounds(count)[1]
    return USUAL_TRIPS if most is None else min(max(most, 1), USUAL_TRIPS)


def _index_type(loop: ir.For, stop: Expr, scope: Scope) -> Integer:
    """The index takes one step past its last value, and that must not overflow."""
    beyond = stop + loop.step + (1 if descends(loop) else -1)
    return _signed_type(
        [scope.bounds(term) for term in (loop.start, stop, loop.step, beyond)], UNSIGNED
    )


def _signed_type(ranges: list[Bounds], *also: Integer) -> Integer:
    """Returns the narrowest that holds them all. A term without bounds is taken to fit 64 bits."""
    if any(None in ends for ends in ranges):
        return LONG_LONG
    return next(
        (ctype for ctype in (INT, *also, LONG_LONG, UNSIGNED_LONG_LONG) if ctype.holds(*ranges)),
        INT128,
    )
