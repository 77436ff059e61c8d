"""The rewriting of a Triton kernel's text, judged by Triton's interpreter."""

import ast
import math
import random
import re
import textwrap

import pytest

torch = pytest.importorskip("torch", reason="torch is not installed")
pytest.importorskip("triton", reason="triton is not installed")

from triton_host import HostKernel  # noqa: E402

import egraph_simp as es  # noqa: E402
from egraph_simp.interop.inductor.bounds import KernelBounds  # noqa: E402
from egraph_simp.interop.inductor.kernel import BlockAxis, SizeArgument, TritonSource  # noqa: E402
from egraph_simp.interop.inductor.masks import exposed_axes  # noqa: E402
from egraph_simp.interop.inductor.selection import KernelSelector  # noqa: E402
from egraph_simp.interop.inductor.sizes import Sizes  # noqa: E402
from egraph_simp.interop.inductor.triton_pass import rewrite_triton  # noqa: E402
from egraph_simp.interop.inductor.values import BlockArithmetic, Wrapped  # noqa: E402
from egraph_simp.interop.inductor.wrapper import prepared  # noqa: E402
from egraph_simp.terms.c_types import INT, LONG_LONG  # noqa: E402

A, B = (es.var(name, 1, 2**63 - 1) for name in ("s0", "s1"))
N = es.var("u0", 0, 2**63 - 1)  # This size may be zero, and nothing bounds it.
SIZES = {"ks0": A, "ks1": B, "ks2": A * B, "ks3": N}
SIDE = 256
HEAD = """\
xoffset = tl.program_id(0){0} * XBLOCK
xindex = xoffset + tl.arange(0, XBLOCK)[:]{0}
xmask = xindex < xnumel
"""
MODULE = """\
import triton
import triton.language as tl
from torch._inductor.runtime import triton_helpers
from torch._inductor.runtime.triton_helpers import math as tl_math
triton_helpers.set_driver_to_cpu()
@triton_heuristics.pointwise(triton_meta={{"signature": {types}}})
@triton.jit
def kernel({names}, XBLOCK: tl.constexpr):
{body}"""


def source_of(lines, length=A * B * 6, kind=INT, **settings):
    length = es.parse(str(length)) if isinstance(length, int) else length
    head = HEAD.format("" if kind is INT else ".to(tl.int64)")
    arguments = tuple(SizeArgument(name, size, LONG_LONG) for name, size in SIZES.items())
    return TritonSource(
        head + textwrap.dedent(lines).strip() + "\n",
        (BlockAxis("xindex", "xmask", length, ("XBLOCK",)),),
        frozenset(("in_ptr0", "out_ptr0")),
        kind,
        arguments if "ks" in lines else (),
        (length,),
        (length,),
        **settings,
    )


def rewritten(source):
    return rewrite_triton(source, es.DEFAULT_FUEL, None)


def stored(source, body, preparation, sizes, folder):
    """Returns what some blocks write to `out_ptr0 + xindex % 256`."""
    length = es.evaluate(source.axes[0].length, sizes)
    output = torch.zeros(SIDE * 4, dtype=torch.int64)
    arguments = {"in_ptr0": torch.arange(4096), "out_ptr0": output}
    arguments |= {size.name: es.evaluate(size.value, sizes) for size in source.arguments}
    if preparation:
        names = dict(sizes)
        exec(preparation.definition + preparation.call, names)
        arguments |= {new.name: names[new.variable] * new.scale for new in preparation.arguments}
    types = {name: "*i64" if "ptr" in name else "i64" for name in arguments}
    arguments["xnumel"], types["xnumel"] = length, f"i{source.index_type.bits}"
    text = MODULE.format(types=types, names=", ".join(arguments), body=textwrap.indent(body, " "))
    kernel, blocks, found = HostKernel("kernel", text, folder, None), -(-length // SIDE), []
    for block in sorted({0, blocks // 3, blocks - 1}):
        kernel.interpret(arguments, {"XBLOCK": SIDE}, [blocks, 1, 1], [(block, 0, 0)])
        found += output.tolist()
    return found


def check(source, folder, *points):
    new = rewritten(source)
    for sizes in points if new.body else ():
        before = stored(source, source.body, None, sizes, folder)
        assert stored(source, new.body, new.preparation, sizes, folder) == before, (sizes, new.body)
    return new


def random_body(chance, is_dynamic):
    """Mixes what Inductor prints for an index with what a user computes from `arange`."""

    def divisor():
        constants = [2, 3, 7, 12, 16, 49, 96, 641, 4096, 100_003, -5]
        sizes = [
            "ks0",
            "ks1",
            "ks2",
            "(16*ks0)",
            "(1 + ks3)",
            "(ks0*ks1)",
            "(1 + ks1 // 3)",
            "(2*ks0 + (-2)*ks1 + 1)",
        ]
        return f"({chance.choice(sizes if is_dynamic and chance.random() < 0.6 else constants)})"

    def number(depth):
        if depth == 0:
            return chance.choice(names)
        a, b, c = number(depth - 1), number(chance.randrange(depth)), chance.choice(constants)
        return chance.choice(
            [
                *[f"({a} // {divisor()})", f"({a} % {divisor()})"] * 3,
                *[f"({a} + {divisor()}*{b})", f"({c} + {a})", f"({a} + (-1)*{b})", f"({c}*{a})"],
                f"triton_helpers.div_floor_integer({a}, {divisor()})",
                f"triton_helpers.remainder_integer({a}, {divisor()})",
                f"({a} * ({a} <= {b}) + {b} * ({b} < {a}))",
                f"tl.where(({a} < {c}) & ({b} >= {divisor()}), {a}, {b})",
                *[f"tl_math.abs({a})", f"({a}).to(tl.int32)", f"({a}).to(tl.int64)", f"({a} ^ 5)"],
            ]
        )

    names, lines = ["xindex"], []
    constants = ["1", "(-3)", "5", "64", "(-1000)", "1103515245", "2147483647"]
    for n in range(4):
        lines.append(f"tmp{n} = {number(chance.randint(1, 2))}")
        names.append(f"tmp{n}")
    for n in range(4):
        place = f"{n * SIDE} + xindex % {SIDE}"
        lines.append(f"tl.store(out_ptr0 + ({place}), {number(chance.randrange(3))}, xmask)")
    return "\n".join(lines)


def check_random(seed, folder):
    chance = random.Random(seed)
    kind, is_dynamic = chance.choice([INT, INT, LONG_LONG]), seed % 2
    most = 2**31 - 1 if kind is INT else 2**38
    length = A * B * 6 if is_dynamic else chance.choice([100, 7056, 1 << 20, most])
    settings = {"has_wrapper": seed % 8 != 1, "has_small_buffers": kind is INT}
    source = source_of(random_body(chance, is_dynamic), length, kind, **settings)
    sides = [(1, 1), (7, 12), (most // 6, 1), (3, most // 18), (18917, 18919)]
    points = [{"s0": a, "s1": b, "u0": chance.choice([0, 9, 2**31, 2**62])} for a, b in sides]
    return check(source, folder, *(points if is_dynamic else points[:1]))


def test_random_kernels_store_the_same_values(tmp_path):
    assert sum(check_random(seed, tmp_path).body is not None for seed in range(24)) >= 16


def test_a_dynamic_divisor_gets_a_multiplier_from_the_wrapper(tmp_path):
    source = source_of("tl.store(out_ptr0 + xindex % 256, xindex // ks0 % ks1, xmask)")
    sides = (1, 1), (7, 3), (2**31 // 6, 1), (1, 2**31 // 6)
    new = check(source, tmp_path, *({"s0": a, "s1": b, "u0": 0} for a, b in sides))
    assert "tl.umulhi" in new.body and "// ks" not in new.body and "uint64" not in new.body


def test_the_wrapper_survives_an_empty_launch():
    length = (A // 14) * B
    source = source_of("tl.store(out_ptr0, xindex // (ks0 // (ks0 // 14)), xmask)", length)
    preparation, names = rewritten(source).preparation, {"s0": 5, "s1": 0, "u0": 0}
    exec(preparation.definition + preparation.call, names)
    assert all(LONG_LONG.holds((names[new.variable],) * 2) for new in preparation.arguments)


def test_a_multiplier_fits_its_argument_before_an_empty_launch():
    sizes = Sizes([A - 2], (), LONG_LONG.high)
    multiplier = sizes.variable((2**64 - 1) // sizes.convert(A))
    preparation = prepared(sizes, {"ks9": (multiplier, False)})
    exec(preparation.definition + preparation.call, names := {"s0": 1})
    assert multiplier.high < 2**63 and names["es_ks9"] == -1


def test_a_size_of_zero_behind_a_mask_spoils_no_other_value(tmp_path):
    lines = """
        tmp0 = xindex < ks3
        tmp1 = tl.load(in_ptr0 + (xindex % ks3), tmp0 & xmask, other=0)
        tl.store(out_ptr0 + xindex % 256, tmp1 + tl.where(tmp0, 1, xindex // ks0), xmask)
        tl.store(out_ptr0 + (256 + xindex % 256), (xindex % ks3 >= 0) & (0 < ks3), xmask)
    """
    points = ({"s0": 5, "s1": 9, "u0": n} for n in (0, 1, 100))
    assert check(source_of(lines), tmp_path, *points).body


def test_a_mask_shows_that_a_padded_dividend_is_not_negative(tmp_path):
    lines = """
        x0 = xindex % 100
        tmp0 = (x0 + (-3) >= 0)
        tmp1 = tl.load(in_ptr0 + (40*((x0 + (-3)) % 7) + (x0 + (-3)) // 7), tmp0 & xmask, other=0)
        tl.store(out_ptr0 + xindex % 256, tmp1, xmask)
    """
    assert check(source_of(lines, 3000), tmp_path, {}).body


@pytest.mark.parametrize(
    ("access", "is_masked"),
    [
        ("tl.load(in_ptr0 + (x0), xmask)", True),
        ("tl.load(in_ptr0 + (x0), None)", False),
        ("tl.load(in_ptr0 + (x0), xmask | (x0 < 5))", False),
        ("tl.load(in_ptr0 + (x0.to(tl.float32).to(tl.int32)), None)", False),
        ("triton_helpers.bucketize_binary_search(1, in_ptr0, 9, 9, 1, x0)", False),
        ("triton_helpers.rand4x(1, x0, XBLOCK)", False),
    ],
)
def test_a_remainder_stays_if_it_keeps_a_lane_beyond_the_end_in_bounds(access, is_masked):
    source = source_of(f"x0 = xindex % 100\ntl.store(out_ptr0 + (xindex), {access}, xmask)", 100)
    body = rewritten(source).body or source.body
    assert ("100" not in body) == is_masked


def test_a_name_that_a_loop_changes_is_not_taken_for_its_first_value(tmp_path):
    lines = """
        total = xindex // 7 % 3
        for step in tl.range(0, 3, 1):
            part = xindex // 21
            total = total * 2 + xindex // 7 % 3 + part
        tl.store(out_ptr0 + xindex % 256, total + xindex // 21, xmask)
    """
    assert check(source_of(lines, 5000), tmp_path, {}).body


def test_a_kernel_that_steps_its_index_is_refused():
    store = "tl.store(out_ptr0 + (xindex // 7), 1, xmask)"
    with pytest.raises(es.Error, match="changes xindex"):
        rewritten(source_of(f"{store}\nxindex += 1\n{store}", 5000))


def test_neighbouring_loads_share_one_address(tmp_path):
    loads = (f"tl.load(in_ptr0 + ({n} + xindex // 5), xmask & (xindex > 9))" for n in (-2, 0, 70))
    lines = f"tl.store(out_ptr0 + xindex % 256, {' * '.join(loads)}, xmask)"
    body = check(source_of(lines, 5000, has_small_buffers=True), tmp_path, {}).body
    assert len(set(re.findall(r"in_ptr0 \+ (tl.cast\(\w+)", body))) == 1 and "+ 72," in body


def test_a_kernel_without_a_gain_stays_as_it_is():
    new = rewritten(source_of("tl.store(out_ptr0 + (xindex), 2*xindex + 1, xmask)", 5000))
    assert new.body is None and new.cost_after == new.cost_before


def test_a_mask_after_a_reduction_does_not_hide_the_lanes_that_went_into_it():
    body = """\
        r0_index = tl.arange(0, R0_BLOCK)[:]
        r0_mask = r0_index < r0_numel
        tmp0 = r0_index % 100 + r0_index // 7
        tmp1 = tl.sum({}, 0)
        tl.store(out_ptr0 + (r0_index), tmp1, r0_mask)
    """
    axis = BlockAxis("r0_index", "r0_mask", es.parse("100"), ("R0_BLOCK",), is_reduction=True)
    for summed, is_masked in (("tmp0", False), ("tl.where(r0_mask, tmp0, 0)", True)):
        source = TritonSource(textwrap.dedent(body.format(summed)), (axis,), frozenset())
        assert exposed_axes(ast.parse(source.body), source) == (set() if is_masked else {axis.name})


def test_a_long_polynomial_is_not_subtracted_as_its_largest_value():
    sides = [es.var(f"s{n}", 1, 30) for n in range(6)]
    x, volume = es.var("x", 0, 2**32), math.prod(side + 1 for side in sides)
    sizes = Sizes((), (*sides, A), INT.high)
    assert KernelBounds(sizes, {}).of(x - sizes.convert(volume))[1] == 2**32 - 2**6


def test_a_divisor_that_differs_between_lanes_gets_no_multiplier_from_the_wrapper():
    axes = (
        BlockAxis("xindex", None, es.parse("4096"), ("XBLOCK", "1")),
        BlockAxis("r0_index", None, es.parse("4096"), ("1", "R0_BLOCK"), True, True),
    )
    selector = KernelSelector(
        values := BlockArithmetic(TritonSource("", axes, frozenset()), ()), False
    )
    x, r = values.indices
    (value,) = selector.select({}, [Wrapped(r // es.where(x < 9, 7, 12), INT)])
    assert not selector.sizes and [
        es.evaluate(value, {x.value: n, r.value: 99}) for n in (8, 9)
    ] == [14, 8]
