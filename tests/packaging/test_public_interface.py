"""Every name, parameter and flag that the manual shows, or that a released manual showed.

The interface may grow, so these tests accept new names and new optional parameters. Nothing is
ever removed from their tables.
"""

import ast
import inspect
import pkgutil
import shlex
import shutil
from inspect import Parameter

import numpy as np
import pytest
from cuda_checks import needs_clang

import egraph_simp as es
from egraph_simp import cli, interop, kernels, testing

# A default of `...` stands for any default.
SIGNATURES = {
    "egraph_simp": """
        var(name, low=None, high=None)
        parse(text, variables=None)
        to_text(expr, lets=None)
        evaluate(expr, point)
        where(condition, a, b)
        min(a, b, *more)
        max(a, b, *more)
        tdiv(a, b)
        tmod(a, b)
        ceildiv(a, b)
        gcd(a, b)
        fma(a, b, c)
        simplify(exprs, variables=None, assume=(), **settings)
        prove(fact, variables=None, assume=(), **settings)
        bounds(expr, variables=None, assume=(), **settings)
        Simplifier(variables=None, assume=(), *, fuel=..., rules=None, without=(), cost=None, \
            allow=(), no_new_overflow=None)
        Simplifier.simplify(self, exprs, *, assume=(), fuel=None)
        Simplifier.report(self, exprs, *, assume=(), fuel=None)
        Simplifier.prove(self, fact, *, assume=(), fuel=None)
        Simplifier.bounds(self, expr, *, assume=(), fuel=None)
        Report.draw(self, path)
        CostModel.weight(self, op, operands)
        CostModel.remainder_weight(self, op, operands)
        CostModel.absorbs(self, user, op, operands)
        Operand(type, constant=None, low=None, high=None)
        parse_rules(text, *, name="user", using=None)
        load_rules(path, *, using=None)
        to_cuda(exprs, variables=None, assume=(), *, allow=(), name="simplified", invariant=())
        verify(before, after, variables=None, assume=(), *, allow=(), backend=None, seed=0)
        optimize_cuda(source, variables=None, assume=(), **settings)
        cuda_report(source, variables=None, assume=(), *, fuel=..., rules=None, without=(), \
            arch="sm_90", measure=None, host_multipliers=False, filename="", include=(), \
            define=(), undefine=(), std="c++17")
        CudaReport.verify(self, launches=None, backend=None)
        CudaReport.time(self, launches=None)
    """,
    "egraph_simp.kernels": """
        Builder(name, *, preamble="")
        Builder.parameter(self, name, type="int32", low=None, high=None)
        Builder.buffer(self, name, type)
        Builder.shared(self, name, type, size)
        Builder.local(self, name, type, size, fill=None)
        Builder.mutable(self, name, type, value=None)
        Builder.let(self, name, value)
        Builder.opaque(self, name, value)
        Builder.assume(self, fact)
        Builder.loop(self, name, *bounds, unroll=False)
        Builder.if_(self, condition)
        Builder.else_(self)
        Builder.return_(self)
        Builder.break_(self)
        Builder.continue_(self)
        Builder.call(self, function, *args, returns=None)
        Builder.barrier(self)
        Builder.build(self, *, block, grid=None)
        apply(function, *operands)
        loops_of(kernel, value)
        optimize(kernel, *, fuel=..., rules=None, without=(), cost=None, allow=(), max_live=16)
        to_cuda(kernel)
        run(kernel, args, *, grid=None, backend=None)
        verify(before, after, args, *, grid=None, backend=None, tolerance=0)
    """,
    "egraph_simp.interop": """
        IndexingMap.parse(text)
        IndexingMap.parse_all(text, source="")
        IndexingMap.simplify(self, fuel=..., *, no_new_overflow=None)
        IndexingMap.compose(self, second)
        IndexingMap.unused(self, *, dims=False)
        IndexingMap.remove_unused(self, *, dims=False)
        IndexingMap.evaluate(self, dims, symbols=(), runtime=())
        IndexingMap.is_empty(self)
        IndexingMap.is_undefined(self)
        range_facts(terms)
        from_c(texts, variables=None)
        to_c(exprs, variables=None, assume=(), *, wide=False, fast=False, invariant=())
        to_triton(exprs, variables=None, assume=(), *, wide=False, fast=False, invariant=())
        to_python(exprs, variables=None, assume=())
        from_sympy(exprs, ranges=None)
        to_sympy(terms, assume=(), *, inductor=False)
        from_tvm(exprs, ranges=None)
        to_tvm(terms, assume=(), *, like=None, symbols=None)
        from_tinygrad(uops)
        to_tinygrad(terms, assume=(), *, like=None)
    """,
    "egraph_simp.testing": """
        rule_names(path, *, using=None)
        assert_proved(rules, name=None, *, using=None)
        assert_fires(rules, name, expr, **settings)
    """,
}
CALLS = [
    (module, line.strip())
    for module, text in SIGNATURES.items()
    for line in text.strip().splitlines()
]
OTHER_NAMES = {
    es: "DEFAULT_FUEL QUICK_FUEL Error Expr RuleSet",
    kernels: "Kernel",
    interop: "",
    testing: "",
}

FACTS = "--var x=0..7 --var n=1.. --assume x<n --assume x>0"
SETTINGS = "--fuel quick --rules a --rules b --without a --without b --cost sm_90 --allow no_nans"
COMMAND_LINES = [
    f"simplify x y {FACTS} {SETTINGS} --verify --explain --draw out.svg",
    *(f"simplify x --emit {language}" for language in ("text", "c", "triton", "python", "cuda")),
    *(
        f"{start} --syntax {name}"
        for start in ("simplify x", "equal x y")
        for name in ("text", "c")
    ),
    *(f"simplify x --fuel {fuel}" for fuel in ("default", "inf", "0", "250")),
    "simplify --explain x",
    "simplify x --explain-all",
    f"batch cases.jsonl {SETTINGS} --verify --jobs 2",
    f"optimize in.cu -o out.cu {FACTS} --fuel 10 --rules a --arch sm_80 --no-measure",
    "optimize in.cu --output out.cu --host-multipliers --verify --launches in.json",
    "optimize in.cu -I a -Ib -D A=1 -DB -U C --std c++20",
    "optimize a.cu b.cu --in-place --edit-launches --kernel k --kernel m --time",
    "optimize in.cu --check --diff",
    "map - --fuel 10 --compose --remove-unused",
    *(
        f"{start} {flag}"
        for start in ("simplify x", "batch -", "map -")
        for flag in ("--no-new-overflow", "--allow-overflow")
    ),
    *(
        f"{start} --backend {backend}"
        for start in ("simplify x", "batch -", "optimize in.cu")
        for backend in ("cuda", "host")
    ),
    "prove",
    "prove a.rules b.rules",
    "rules",
    "rules first second --rules a",
    f"equal x y {FACTS} --allow no_nans --rules a",
]


def incompatibilities(function, shown):
    """Lists the ways in which a call that fits the signature `shown` would break or change."""
    arguments = ast.parse(f"def f({shown.partition('(')[2]}: ...").body[0].args
    wanted = inspect.signature(eval(f"lambda {ast.unparse(arguments)}: None")).parameters
    actual = inspect.signature(function).parameters
    variadic = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    faults = []
    for place, (name, old) in enumerate(wanted.items()):
        if old.kind in variadic:
            is_kept = any(new.kind is old.kind for new in actual.values())
        elif (new := actual.get(name)) is None:
            is_kept = False
        else:
            has_default = new.default is not new.empty
            is_kept = old.default in (old.empty, new.default) or (
                old.default is ... and has_default
            )
            if old.kind is Parameter.POSITIONAL_OR_KEYWORD:
                is_kept &= new.kind is old.kind and list(actual).index(name) == place
        faults += [] if is_kept else [f"{name} has changed"]
    required = [p.name for p in actual.values() if p.default is p.empty and p.kind not in variadic]
    return faults + [f"{name} is new and required" for name in required if name not in wanted]


def assert_has(value, names):
    assert not [name for name in names.split() if not hasattr(value, name)]


@pytest.mark.parametrize(("module", "call"), CALLS, ids=[c.partition("(")[0] for _, c in CALLS])
def test_a_function_takes_what_the_manual_shows(module, call):
    name = call.partition("(")[0]
    if (peer := name.rpartition("_")[2]) in ("sympy", "tvm", "tinygrad"):
        assert name in interop.__all__
        pytest.importorskip(peer)
    assert name.partition(".")[0] in pkgutil.resolve_name(module).__all__
    assert not incompatibilities(pkgutil.resolve_name(f"{module}:{name}"), call)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, *, c=2: None,
        lambda b, a=1, *, c=2: None,
        lambda a, *, b=1, c=2: None,
        lambda a, b=1, *, c=3: None,
        lambda a, b=1, *, c=2, d: None,
    ],
)
def test_a_breaking_change_is_seen(function):
    assert incompatibilities(function, "f(a, b=1, *, c=2)")
    assert not incompatibilities(lambda a, b=1, d=0, *, c=2: None, "f(a, b=1, *, c=2)")


def test_the_modules_export_their_constants_and_types():
    for module, names in OTHER_NAMES.items():
        assert set(names.split()) <= set(module.__all__)
        assert_has(module, " ".join(module.__all__))


def test_the_members_of_terms_reports_and_explanations():
    report = es.Simplifier({"x": (0, 7)}).report("x % 8 + 1")
    assert_has(report.results[0], "args op value")
    assert_has(report.results[0].op, "name")
    assert_has(report, "inputs results cost_before cost_after fuel_spent stop_reason")
    assert_has(report, "rules_fired trusted_rules explanation _repr_html_")
    assert_has(report.explanation, "__iter__ __len__ __getitem__ _repr_html_ full costs")
    step = report.explanation[0]
    assert_has(step, "name is_rule before after conditions branch terms")
    assert_has(step, "backwards permissions trusted")
    assert_has(step.check(), "status __bool__")


def test_the_members_of_rule_sets_cost_models_builders_and_maps():
    assert_has(es.parse_rules(""), "functions __contains__ __add__")
    assert_has(es.CostModel(), "uses_ranges frequency")
    assert_has(es.Operand("int"), "type constant low high")
    assert_has(kernels.Builder("k"), "threadIdx blockIdx blockDim gridDim")
    indexing_map = interop.IndexingMap.parse("(d0) -> (d0)")
    assert_has(indexing_map, "dims symbols runtime results constraints")


@needs_clang
def test_the_members_of_a_cuda_report():
    report = es.cuda_report("__global__ void k(int* x) { x[threadIdx.x % 1024] = 1; }")
    assert_has(report, "source kernels verify")
    assert_has(report.kernels[0], "name line is_rewritten notes before after multipliers")
    if counts := report.kernels[0].before:
        assert_has(counts, "per_access instructions registers spills")


@pytest.mark.skipif(not shutil.which("g++"), reason="it needs g++")
def test_the_members_of_verdicts():
    verdict = es.verify("x", "0", {"x": (0, 1)}, backend="host")
    assert_has(verdict, "ok backend points exhaustive proved nvrtc counterexample source")
    assert_has(verdict.counterexample, "point index expected actual cause")
    k = kernels.Builder("k")
    k.buffer("out", "int32")[0] = 1
    kernel, args = k.build(grid=1, block=1), {"out": np.zeros(1, np.int32)}
    assert_has(kernels.verify(kernel, kernel, args, backend="host"), "ok backend launches mismatch")


@pytest.mark.parametrize("line", COMMAND_LINES)
def test_the_command_line_takes_what_the_manual_shows(line):
    assert callable(cli._parser().parse_args(shlex.split(line)).run)
