"""Counts the SASS instructions that terms take, as `to_cuda` writes them.

A probe is a kernel that loads the variables, calls the lowered function and stores its results.
Loads, stores and the address that they share are not counted.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tqdm import tqdm

from egraph_simp.lowering.launch import nvrtc, sass
from egraph_simp.lowering.text.function import lower
from egraph_simp.lowering.text.preamble import preamble
from egraph_simp.normal.ranges import Ranges
from egraph_simp.terms.expr import Expr, variable, variables_of

_NAME = "PROBE"
_BATCH = 200
_NOT_COUNTED = ("LDG", "STG", "EXIT")

# A boolean lives in a predicate register: a comparison loads it, and a guarded store uses it.
# Written as an `if`, that store would make the compiler compute the opposite comparison as well.
_ACCESS = """
template <int Bytes> struct Word;
template <> struct Word<2> { typedef unsigned short type; };
template <> struct Word<4> { typedef unsigned type; };
template <> struct Word<8> { typedef unsigned long long type; };
template <class T> __device__ __forceinline__ T load(char* p) {
    const auto word = *(volatile typename Word<sizeof(T)>::type*)p;
    T value;
    memcpy(&value, &word, sizeof(T));
    return value;
}
template <> __device__ __forceinline__ bool load<bool>(char* p) { return load<int>(p) != 0; }
template <class T> __device__ __forceinline__ void store(char* p, T value) {
    typename Word<sizeof(T)>::type word;
    memcpy(&word, &value, sizeof(T));
    *(volatile decltype(word)*)p = word;
}
__device__ __forceinline__ void store(char* p, bool value) {
    asm volatile("{ .reg .pred q; setp.ne.u32 q, %1, 0; @q st.volatile.global.u32 [%0], 0; }"
                 :: "l"(__cvta_generic_to_global(p)), "r"(unsigned(value)));
}
"""


def probe(roots: Sequence[Expr], assume: Sequence[Expr] = ()) -> str:
    """The source of a probe, for `count`."""
    parameters = variables_of(roots)
    function = lower(f"f_{_NAME}", roots, parameters, Ranges(assume))
    inputs = [f"a{i}" for i in range(len(parameters))]
    outputs = [f"r{i}" for i in range(len(roots))]
    lines = ["m += threadIdx.x * 4096;"]
    for i, (_, ctype) in enumerate(function.parameters):
        lines.append(f"const auto a{i} = load<{ctype.name}>(m + {8 * i});")
    lines += [f"{ctype.name} r{i};" for i, ctype in enumerate(function.results)]
    if len(roots) == 1:
        lines.append(f"r0 = {function.name}({', '.join(inputs)});")
    else:
        lines.append(f"{function.name}({', '.join(inputs + outputs)});")
    lines += [f"store(m + {8 * (len(inputs) + i)}, r{i});" for i in range(len(roots))]
    body = "\n    ".join(lines)
    return f'{function.text}extern "C" __global__ void {_NAME}(char* m) {{\n    {body}\n}}\n'


def _is_arithmetic(instruction: str) -> bool:
    """A guarded load is a selection between two variables."""
    opcode = sass.opcode(instruction)
    return opcode not in _NOT_COUNTED or (opcode == "LDG" and instruction.startswith("@"))


def count(probes: Iterable[str], arch: str) -> dict[str, int]:
    """The instructions of each probe, beyond those of one that copies a variable."""
    copy = probe([variable("x", low=0, high=1)])
    distinct = list(dict.fromkeys([copy, *probes]))
    named = [text.replace(_NAME, f"k{i}") for i, text in enumerate(distinct)]
    cubins = []
    for start in tqdm(range(0, len(named), _BATCH), desc=arch, disable=None, leave=False):
        source = "".join(named[start : start + _BATCH])
        cubins.append(nvrtc.compile_cubin(preamble(source) + _ACCESS + source, arch))
    counts = {
        name: sum(map(_is_arithmetic, kernel.code))
        for kernels in sass.disassemble(cubins)
        for name, kernel in kernels.items()
    }
    return {text: counts[f"k{i}"] - counts["k0"] for i, text in enumerate(distinct)}
