"""Bridges to other compilers' expressions. Each is imported when it is first used."""

from __future__ import annotations

import functools
import importlib
from typing import TYPE_CHECKING, NoReturn

from egraph_simp.errors import Error

if TYPE_CHECKING:
    from egraph_simp.interop.maps.indexing_map import IndexingMap
    from egraph_simp.interop.objects.origins import range_facts
    from egraph_simp.interop.objects.sympy_reader import from_sympy
    from egraph_simp.interop.objects.sympy_writer import to_sympy
    from egraph_simp.interop.objects.tinygrad import from_tinygrad, to_tinygrad
    from egraph_simp.interop.objects.tvm import from_tvm, to_tvm
    from egraph_simp.interop.text.c_reader import from_c
    from egraph_simp.interop.text.printers import to_c, to_python, to_triton

__all__ = [
    "IndexingMap",
    "from_c",
    "from_sympy",
    "from_tinygrad",
    "from_tvm",
    "range_facts",
    "to_c",
    "to_python",
    "to_sympy",
    "to_tinygrad",
    "to_triton",
    "to_tvm",
]

_MODULES = {
    "maps.indexing_map": ("IndexingMap",),
    "objects.origins": ("range_facts",),
    "objects.sympy_reader": ("from_sympy",),
    "objects.sympy_writer": ("to_sympy",),
    "objects.tinygrad": ("from_tinygrad", "to_tinygrad"),
    "objects.tvm": ("from_tvm", "to_tvm"),
    "text.c_reader": ("from_c",),
    "text.printers": ("to_c", "to_python", "to_triton"),
}
_PACKAGES = {"sympy": "sympy", "tvm": "apache-tvm", "tinygrad": "tinygrad"}


def _missing(name: str, package: str, /, *args: object, **keywords: object) -> NoReturn:
    raise Error(f"{name} needs a package: pip install {package}")


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names:
            try:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
            except ModuleNotFoundError as error:
                if error.name not in _PACKAGES:
                    raise
                # Looking a name up must not fail, or `help` and `import *` would.
                return functools.partial(_missing, name, _PACKAGES[error.name])
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
