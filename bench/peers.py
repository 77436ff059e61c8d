"""Other compilers' simplifiers, each driven as strongly as its own compiler drives it.

A timed call builds the peer's expressions, which already simplifies them, and simplifies. Parsing
comes before it and reading the answers after it. Each call starts with the peer's caches empty.
"""

import contextlib
import functools
import importlib.util
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from harness import Case, Tool

import egraph_simp as es
from egraph_simp import interop
from egraph_simp.terms import ops
from egraph_simp.terms.definedness import conjuncts
from egraph_simp.terms.expr import TRUE, const, make, postorder, substitute, variables_of
from egraph_simp.terms.types import BOOL

Table = Mapping[ops.Op, Callable[..., Any]]

_OVERLOADED: Table = {
    **{op: op.apply for op in (ops.ADD, ops.SUB, ops.MUL, ops.NEG, ops.INVERT, *ops.MIRROR)},
    **{op: op.apply for op in (ops.BITAND, ops.BITOR, ops.XOR)},
    ops.DIV: operator.floordiv,
    ops.MOD: operator.mod,
    ops.SHL: operator.lshift,
    ops.SHR: operator.rshift,
    ops.CEILDIV: lambda a, b: -(-a // b),
}
_NEGATION = {ops.LT: ops.GE, ops.LE: ops.GT, ops.EQ: ops.NE}
_NEGATION |= {b: a for a, b in _NEGATION.items()}


class Problem:
    """A case as a compiler sees it: `0 <= i < n` is a loop, for which each peer has a notion."""

    def __init__(self, case: Case) -> None:
        self.roots = case.parse(case.exprs)
        self.facts = [part for fact in case.parse(case.assume) for part in conjuncts(fact)]
        self.variables = variables_of([*case.parse(case.variables), *self.roots, *self.facts])
        limits = [fact for fact in self.facts if fact.op is ops.LT and fact.args[0].op is ops.VAR]
        limited = {fact.args[0] for fact in limits}
        self.extents: dict[es.Expr, es.Expr] = {}
        for var, end in (fact.args for fact in limits):
            if var.low == 0 and end.op is not ops.CONST and limited.isdisjoint(variables_of([end])):
                self.extents[var] = end
        loops = {var < end for var, end in self.extents.items()}
        self.other_facts = [fact for fact in self.facts if fact not in loops]
        self._orders = {
            t: postorder([t]) for t in (*self.roots, *self.facts, *self.extents.values())
        }

    def build(
        self, term: es.Expr, image: dict[es.Expr, Any], table: Table, number: Callable[[int], Any]
    ) -> Any:
        """The peer's expression. `image` starts with the variables, and keeps what is built."""
        for node in self._orders[term]:
            if node not in image:
                if node.args and node.op not in table:
                    raise NotImplementedError(node.op)
                args = [image[a] for a in node.args]
                image[node] = table[node.op](*args) if args else number(node.value)
        return image[term]


def _without_minus(term: es.Expr) -> es.Expr | None:
    if term.op is ops.MUL and term.args[1].op is ops.CONST and term.args[1].value < 0:
        return term.args[0] * -term.args[1]
    if term.op is ops.CONST and term.value < 0:
        return -term
    return term.args[0] if term.op is ops.NEG else None


def _as_emitted(op: ops.Op, *args: es.Expr) -> es.Expr:
    """A peer is not charged for spellings, such as `a + b*-1`, that its code generator undoes."""
    first, last = args[0], args[-1]
    if op is ops.ADD:
        for a, b in ((first, last), (last, first)):
            if (positive := _without_minus(b)) is not None:
                return a - positive
    if last is const(-1) and op in (ops.MUL, ops.XOR):
        return -first if op is ops.MUL else ~first
    if op is ops.NOT or (op is ops.NE and last is TRUE):
        return make(_NEGATION[first.op], *first.args) if first.op in _NEGATION else ~first
    if op in ops.MIRROR and first.op is ops.NEG and last.op is ops.CONST:
        return make(ops.MIRROR[op], first.args[0], -last)
    is_inverted = all(a.op in (ops.INVERT, ops.CONST) for a in first.args)
    if op is ops.INVERT and first.op is ops.MAX and is_inverted:
        return es.min(*[a.args[0] if a.args else ~a.value for a in first.args])
    return make(op, *args)


def _tvm(case: Case) -> Callable[[], list[Any]]:
    """The iterator-map simplifier, then the analyzer; and both again inside a mask."""
    from tvm import ir, sym, tirx

    problem = Problem(case)
    table = {
        **_OVERLOADED,
        **{ops.TDIV: tirx.truncdiv, ops.TMOD: tirx.truncmod, ops.ABS: tirx.abs},
        **{ops.MIN: tirx.min, ops.MAX: tirx.max, ops.EQ: tirx.EQ, ops.NE: tirx.NE},
        **{ops.AND: tirx.And, ops.OR: tirx.Or, ops.NOT: tirx.Not, ops.WHERE: tirx.Select},
    }
    sizes, far = set(variables_of(problem.extents.values())), sym.ConstIntBound.POS_INF
    extensions = sym.Extension.TransitivelyProveInequalities
    extensions |= sym.Extension.ComparisonOfProductAndSum

    def number(value: int) -> Any:
        return tirx.IntImm("bool" if type(value) is bool else "int64", value)

    def run() -> list[Any]:
        analyzer, loops = sym.Analyzer(), {}
        analyzer.enabled_extensions = extensions
        image = {}
        for var in problem.variables:
            own = image[var] = tirx.Var(var.value, "bool" if var.type is BOOL else "int64")
            if var.type is BOOL or var in problem.extents:
                continue
            if var.low is None or var.high is None:
                low = -far if var.low is None else var.low
                analyzer.update(own, sym.ConstIntBound(low, far if var.high is None else var.high))
            else:
                analyzer.bind(own, span := ir.Range(number(var.low), number(var.high + 1)))
                if var.low == 0 and var not in sizes:
                    loops[own] = span
        build = functools.partial(problem.build, image=image, table=table, number=number)
        for var, extent in problem.extents.items():
            span = loops[image[var]] = ir.Range(number(0), analyzer.simplify(build(extent)))
            analyzer.bind(image[var], span)

        def improve(node: Any, mask: Any) -> Any:
            if loops and type(node) is not tirx.Select and node.ty.dtype != "bool":
                node = sym.iter_map_simplify([node], loops, mask, analyzer=analyzer)[0]
            node = analyzer.simplify(node, steps=3)
            if type(node) is tirx.Select:
                with analyzer.constraint_scope(test := node.condition):
                    inside = improve(node.true_value, tirx.And(mask, test))
                return tirx.Select(test, inside, node.false_value)
            return node

        with contextlib.ExitStack() as stack:
            for fact in problem.facts:
                stack.enter_context(analyzer.constraint_scope(build(fact)))
            return [improve(build(root), number(True)) for root in problem.roots]

    return run


def _tinygrad(case: Case) -> Callable[[], list[Any]]:
    """All the symbolic rules, with masks and assumptions given as valid conditions."""
    from tinygrad.dtype import dtypes
    from tinygrad.uop.divandmod import fold_divmod_general
    from tinygrad.uop.ops import Ops, UOp, graph_rewrite
    from tinygrad.uop.symbolic import sym, uop_given_valid

    def masked(test: Any, a: Any, b: Any) -> Any:
        test = graph_rewrite(test, sym)
        return test.where(uop_given_valid(test, a.simplify(), try_simplex=False), b)

    def is_natural(a: Any, b: Any) -> bool:
        return bool(a.vmin >= 0 and b.vmin > 0)

    def variable(var: es.Expr) -> Any:
        if var.type is BOOL:
            return UOp.variable(var.value, False, True, dtypes.bool, param=True)
        low = 1 - 2**31 if var.low is None else var.low  # it has no unbounded variables
        return UOp.variable(var.value, low, 2**31 - 1 if var.high is None else var.high, param=True)

    problem = Problem(case)
    table = {
        **_OVERLOADED,
        **{ops.EQ: UOp.eq, ops.NE: UOp.ne, ops.MAX: UOp.maximum, ops.WHERE: masked},
        **{ops.AND: operator.and_, ops.OR: operator.or_, ops.NOT: UOp.logical_not},
        ops.MIN: lambda a, b: ~UOp.maximum(~a, ~b),
        ops.ABS: lambda a: a.maximum(-a),
        ops.TDIV: lambda a, b: a // b if is_natural(a, b) else a.alu(Ops.CDIV, b),
        ops.TMOD: lambda a, b: a % b if is_natural(a, b) else a.alu(Ops.CMOD, b),
    }

    def run() -> list[Any]:
        image, named = {var: variable(var) for var in problem.variables}, {}
        build = functools.partial(problem.build, image=image, table=table, number=UOp.const)
        for axis, (var, extent) in enumerate(problem.extents.items()):
            loop = UOp.range(graph_rewrite(build(extent), sym), axis)
            named[loop], image[var] = image[var], loop
        together = graph_rewrite(UOp.sink(*map(build, problem.roots)), sym)
        if problem.other_facts:
            valid = functools.reduce(operator.and_, map(build, problem.other_facts)).simplify()
            together = graph_rewrite(uop_given_valid(valid, together), sym)
        return list((together.substitute(named) if named else together).src)

    fold_divmod_general.cache_clear()
    return run


def _inductor(case: Case) -> Callable[[], list[Any]]:
    """What it does to an index before emitting it; comparisons go to its shape environment."""
    import sympy
    from torch._inductor import sizevars
    from torch.fx.experimental import symbolic_shapes as shapes
    from torch.utils._sympy import functions
    from torch.utils._sympy.numbers import int_oo
    from torch.utils._sympy.value_ranges import ValueRanges

    def remainder(a: Any, b: Any) -> Any:
        natural = b.is_nonnegative and all(s.is_nonnegative for s in a.free_symbols)
        if natural and not a.is_negative:
            return functions.ModularIndexing(a, 1, b)
        return functions.PythonMod(a, b)

    def truncating(floor: Callable[..., Any], *args: Any) -> Any:
        if not all(a.is_nonnegative for a in args):
            raise NotImplementedError("truncating division of what may be negative")
        return floor(*args)

    problem = Problem(case)
    if any(var.type is BOOL for var in problem.variables):
        raise NotImplementedError("a boolean variable")
    plain = {
        **_OVERLOADED,
        **{op: functools.partial(sympy.Rel, rop=op.symbol) for op in _NEGATION},
        **{ops.DIV: functions.FloorDiv, ops.MOD: remainder, ops.ABS: sympy.Abs},
        **{ops.MIN: functions.Min, ops.MAX: functions.Max, ops.WHERE: functions.Where},
        **{ops.SHL: functions.LShift, ops.SHR: functions.RShift},
        **{ops.AND: sympy.And, ops.OR: sympy.Or, ops.NOT: sympy.Not},
        ops.BITAND: functions.BitwiseFn_bitwise_and,
        ops.BITOR: functions.BitwiseFn_bitwise_or,
        ops.XOR: functions.BitwiseFn_bitwise_xor,
        ops.INVERT: lambda a: -1 - a,
        ops.CEILDIV: lambda a, b: -functions.FloorDiv(-a, b),
        ops.TDIV: functools.partial(truncating, functions.FloorDiv),
        ops.TMOD: functools.partial(truncating, remainder),
    }

    def run() -> list[Any]:
        environment, symbols, loops = shapes.ShapeEnv(), {}, {}
        allocator = sizevars.SizeVarAllocator(environment)
        for var in problem.variables:
            low = -int_oo if var.low is None else var.low
            high = int_oo if var.high is None else var.high
            sign = {"positive": True} if low > 0 else {"nonnegative": True} if low == 0 else {}
            symbols[var] = sympy.Symbol(var.value, integer=True, **sign)
            environment._update_var_to_range(symbols[var], ValueRanges(low, high))
            if low == 0 and var.high is not None:
                loops[symbols[var]] = sympy.Integer(high + 1)
        image = dict(symbols)
        for var, extent in problem.extents.items():
            loops[symbols[var]] = problem.build(extent, image, plain, sympy.sympify).expand()
        for fact in problem.other_facts:
            known = problem.build(fact, image, plain, sympy.sympify)
            environment.guard_or_defer_runtime_assert(known, "an assumption")

        def improve(index: Any) -> Any:
            if isinstance(index, sympy.Expr) and not isinstance(index, functions.Where):
                for _ in range(2):
                    index = allocator.simplify_with_ranges(index, loops)
                    index = allocator.combine_modular_indexing_pairs(index)
            return index

        def decide(sign: str, a: Any, b: Any) -> Any:
            test = sympy.Rel(improve(a), improve(b), sign)
            axioms = *(sympy.Lt(*loop) for loop in loops.items()), *environment.get_axioms()
            verdict = environment._maybe_evaluate_static(test, axioms=axioms)
            return test if verdict is None else verdict

        table = plain | {op: functools.partial(decide, op.symbol) for op in _NEGATION}
        table[ops.WHERE] = lambda test, a, b: functions.Where(test, improve(a), improve(b))
        return [improve(problem.build(r, symbols, table, sympy.sympify)) for r in problem.roots]

    sympy.core.cache.clear_cache()
    sizevars._join_dimensions_cached.cache_clear()
    shapes.safe_expand.cache_clear()
    shapes._maybe_evaluate_static_worker.cache_clear()
    return run


def _from_inductor(results: Sequence[Any]) -> Any:
    """`ModularIndexing` is read as Python's `%`, which is how Inductor reasons about it."""
    from torch.utils._sympy.functions import FloorDiv, ModularIndexing, PythonMod

    @functools.cache
    def plain(node: Any) -> Any:
        args = tuple(map(plain, node.args))
        if isinstance(node, ModularIndexing):
            base, divisor, modulus = args
            digit = base if divisor == 1 else FloorDiv(base, divisor, evaluate=False)
            return PythonMod(digit, modulus, evaluate=False)
        return node if args == node.args else node.func(*args, evaluate=False)

    return interop.from_sympy([plain(result) for result in results])


def _peer(prepare: Callable[[Case], Callable[[], Any]], read: Callable[[Any], Any]) -> Tool:
    return Tool(prepare, lambda results: substitute(read(results), {}, _as_emitted))


# Each with its distribution and its module.
PEERS = {
    "TVM": ("apache-tvm", "tvm", _peer(_tvm, lambda results: interop.from_tvm(results))),
    "tinygrad": ("tinygrad", "tinygrad", _peer(_tinygrad, lambda r: interop.from_tinygrad(r))),
    "Inductor": ("torch", "torch", _peer(_inductor, _from_inductor)),
}


def installed() -> list[str]:
    return [name for name, (_, module, _) in PEERS.items() if importlib.util.find_spec(module)]
