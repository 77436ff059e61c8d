"""Supplies the includes and device functions that emitted code may need."""

from __future__ import annotations

import re

_HELPER_NAME = re.compile(r"\bes_\w+")
_INCLUDES = {
    "cuda_fp16.h": re.compile(r"\b__(?:half|\w+2half|ushort_as_half)"),
    "cuda_bf16.h": re.compile(r"\b__\w*bfloat16"),
}


def _bit_casts(
    floating: str, word: str, operand: str, to_word: str, to_float: str
) -> dict[str, tuple[str, str, str]]:
    """Returns both directions, each with a free move that the compiler cannot see through.

    Without them, NVRTC 13.0 turns a xor of the sign bit into an FADD on sm_100 and later, which
    changes a NaN's payload. Either move alone leaves some such cases.
    """
    move = f"#ifdef __CUDA_ARCH__\n    asm({operand}(n));  // keeps a NaN's payload\n#endif\n"
    return {
        f"es_{floating}_bits": (
            "",
            f"{word} {{}}({floating} x)",
            f"{word} n = {to_word}(x);\n{move}    return n;",
        ),
        f"es_{floating}_from_bits": (
            "",
            f"{floating} {{}}({word} bits)",
            f"{word} n = bits;\n{move}    return {to_float}(n);",
        ),
    }


def _rounded_alone(
    floating: str, suffix: str, register: str, fma: str
) -> dict[str, tuple[str, str, str]]:
    """Writes a quotient and an fma as PTX, which the compiler cannot make a product of and fuse.

    The intrinsics do not suffice: NVRTC 13.0 fuses `__ddiv_rn(x, 4.0) + y`, and for sm_100 and
    later also `__fmaf_rn(x, y, -0.0f) + z`.
    """

    def helper(instruction: str, names: str, on_host: str) -> tuple[str, str, str]:
        places = ", ".join(f"%{number}" for number in range(len(names) + 1))
        operands = ", ".join(f'"{register}"({name})' for name in names)
        return (
            "",
            f"{floating} {{}}({', '.join(f'{floating} {name}' for name in names)})",
            f"{floating} r;\n#ifdef __CUDA_ARCH__\n"
            f'    asm("{instruction}.rn.{suffix} {places};" : "={register}"(r) : {operands});\n'
            f"#else\n    r = {on_host};\n#endif\n    return r;",
        )

    return {
        f"es_{floating}_divide": helper("div", "ab", "a / b"),
        f"es_{floating}_fma": helper("fma", "abc", f"{fma}(a, b, c)"),
    }


_WITHOUT_BFLOAT16_FMA = "#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800"

# Each helper has template parameters, a signature and a body, and may call those before it.
_HELPERS = {
    "es_min": ("T", "T {}(T a, T b)", "return a < b ? a : b;"),
    "es_max": ("T", "T {}(T a, T b)", "return a < b ? b : a;"),
    "es_gcd": (
        "U",
        "U {}(U a, U b)",
        "while (b != 0) {\n        const U r = a % b;\n        a = b;\n        b = r;\n    }\n"
        "    return a;",
    ),
    "es_truncate": (
        "T F",
        "T {}(F x)",
        "const T most = T(~0ull >> (65 - 8 * sizeof(T)));\n"
        "    const F limit = -F(~most);\n"
        "    return x != x ? 0 : x >= limit ? most : x <= -limit ? ~most : T(x);",
    ),
    **_bit_casts(
        "float", "unsigned", '"mov.b32 %0, %0;" : "+r"', "__float_as_uint", "__uint_as_float"
    ),
    **_bit_casts(
        "double",
        "unsigned long long",
        '"mov.b64 %0, %0;" : "+l"',
        "__double_as_longlong",
        "__longlong_as_double",
    ),
    **_rounded_alone("float", "f32", "f", "fmaf"),
    **_rounded_alone("double", "f64", "d", "fma"),
    "es_bfloat16_fma": (
        "",
        "__nv_bfloat16 {}(__nv_bfloat16 a, __nv_bfloat16 b, __nv_bfloat16 c)",
        f"{_WITHOUT_BFLOAT16_FMA}\n"
        "    // An inexact sum is rounded to odd, which a second rounding cannot spoil.\n"
        "    const float x = __bfloat162float(a), y = __bfloat162float(b);\n"
        "    const float z = __bfloat162float(c);\n"
        "    const bool inexact = __fmaf_rd(x, y, z) != __fmaf_ru(x, y, z);\n"
        "    const unsigned odd = __float_as_uint(__fmaf_rz(x, y, z)) | inexact;\n"
        "    return __float2bfloat16_rn(__uint_as_float(odd));\n"
        "#else\n    return __hfma(a, b, c);\n#endif",
    ),
    "es_pair_fma": (
        "",
        "__nv_bfloat162 {}(__nv_bfloat162 a, __nv_bfloat162 b, __nv_bfloat162 c)",
        f"{_WITHOUT_BFLOAT16_FMA}\n"
        "    return __halves2bfloat162(\n"
        "        es_bfloat16_fma(a.x, b.x, c.x), es_bfloat16_fma(a.y, b.y, c.y));\n"
        "#else\n    return __hfma2(a, b, c);\n#endif",
    ),
    "es_pair_bits": (
        "",
        "unsigned {}(__nv_bfloat162 a)",
        "return reinterpret_cast<unsigned&>(a);",
    ),
    "es_pair_from_bits": (
        "",
        "__nv_bfloat162 {}(unsigned n)",
        "return reinterpret_cast<__nv_bfloat162&>(n);",
    ),
    "es_pair_divide": (
        "",
        "__nv_bfloat162 {}(__nv_bfloat162 a, __nv_bfloat162 b)",
        "return __halves2bfloat162(\n"
        "        __float2bfloat16_rn(__bfloat162float(a.x) / __bfloat162float(b.x)),\n"
        "        __float2bfloat16_rn(__bfloat162float(a.y) / __bfloat162float(b.y)));",
    ),
}


def preamble(source: str) -> str:
    """Returns what must precede `source`. Guards let several preambles stand in one file."""
    used = set(_HELPER_NAME.findall(source))
    for name in reversed(_HELPERS):
        used.update(_HELPER_NAME.findall(_HELPERS[name][2]) if name in used else ())
    definitions = "".join(_definition(name) for name in _HELPERS if name in used)
    text = definitions + source
    includes = "".join(
        f"#include <{name}>\n" for name, use in _INCLUDES.items() if use.search(text)
    )
    return includes + "\n" * bool(includes) + definitions


def _definition(name: str) -> str:
    parameters, signature, body = _HELPERS[name]
    classes = ", ".join(f"class {letter}" for letter in parameters.split())
    template = f"template <{classes}> " if classes else ""
    indent = "" if body.startswith("#") else "    "
    return (
        f"#ifndef {name.upper()}\n#define {name.upper()}\n"
        f"{template}__device__ __forceinline__ {signature.format(name)} {{\n{indent}{body}\n}}\n"
        "#endif\n\n"
    )
