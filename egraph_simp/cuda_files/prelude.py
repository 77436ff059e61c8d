"""Gives an excerpt the little that kernels use of the standard headers, which NVRTC lacks."""

from __future__ import annotations

from collections.abc import Iterator

from egraph_simp.terms import c_types

_CONSTANTS = {
    "INT_MAX": "2147483647",
    "INT_MIN": "(-2147483647 - 1)",
    "UINT_MAX": "4294967295u",
    "FLT_MAX": "0x1.fffffep127f",
    "FLT_MIN": "0x1p-126f",
    "FLT_EPSILON": "0x1p-23f",
    "DBL_MAX": "0x1.fffffffffffffp1023",
    "INFINITY": "__int_as_float(0x7f800000)",
    "M_PI": "3.14159265358979323846",
}
_GRID_CONTROL = {
    "cudaGridDependencySynchronize": "wait",
    "cudaTriggerProgrammaticLaunchCompletion": "launch_dependents",
}
_MACROS = {
    "__extension__": "__extension__",
    **{
        name: f'{name}() asm volatile("griddepcontrol.{operation};" ::: "memory")'
        for name, operation in _GRID_CONTROL.items()
    },
}
# CUDA's own `cuda/std/type_traits` is slow to compile, and declares another `int64_t`.
_TRAITS = {
    "is_same": """
template <class A, class B> struct is_same { static constexpr bool value = false; };
template <class A> struct is_same<A, A> { static constexpr bool value = true; };
template <class A, class B> constexpr bool is_same_v = is_same<A, B>::value;""",
    "conditional": """
template <bool, class A, class B> struct conditional { using type = A; };
template <class A, class B> struct conditional<false, A, B> { using type = B; };
template <bool If, class A, class B> using conditional_t = typename conditional<If, A, B>::type;""",
    "enable_if": """
template <bool, class A = void> struct enable_if {};
template <class A> struct enable_if<true, A> { using type = A; };
template <bool If, class A = void> using enable_if_t = typename enable_if<If, A>::type;""",
}


def prelude(names: set[str], has_library: bool) -> Iterator[str]:
    """Yields declarations for these names, which the excerpt uses and does not declare.

    With `has_library`, they must agree with those that CUDA's C++ library makes under NVRTC.
    """
    for name, kind in c_types.TYPEDEFS.items():
        if name in names:
            plain, longer = f"typedef {kind.name} {name};", f"typedef {kind.name} long {name};"
            is_longer = has_library and name.removeprefix("u") in ("int64_t", "intptr_t")
            yield f"#ifdef __CUDACC_RTC__\n{longer}\n#else\n{plain}\n#endif" if is_longer else plain
            yield f"namespace std {{ using ::{name}; }}"
    for name, header in (("assert", "assert.h"), ("numeric_limits", "limits")):
        if name in names:
            yield f"#ifndef __CUDACC_RTC__\n#include <{header}>\n#endif"
    for name, value in _CONSTANTS.items():
        if name in names:
            yield f"#ifndef {name}\n#define {name} {value}\n#endif"
    for name, text in _MACROS.items():
        if name in names:
            yield f"#ifdef __CUDACC_RTC__\n#define {text}\n#endif"
    for name, text in _TRAITS.items():
        if "std" in names and not names.isdisjoint((name, f"{name}_v", f"{name}_t")):
            yield f"#ifdef __CUDACC_RTC__\nnamespace std {{{text}\n}}\n#endif"
