"""Checks that this version of torch has the private parts of Inductor that we rely on."""

from __future__ import annotations

import inspect
import pkgutil

import torch

VERSIONS = ("2.11", "2.12", "2.13", "2.14")
"""The meaning of Inductor's text is part of what we rely on, and no name shows a change in that."""

_CODEGEN = "torch._inductor.codegen"
# Each function has to exist, and to start with these parameters.
_NEEDED = {
    "torch._inductor.compile_fx:compile_fx": "model_ example_inputs_ inner_compile",
    "torch._inductor.compile_fx:compile_fx_inner": "",
    "torch._inductor.sizevars:SizeVarAllocator.remove_precomputed_replacements": "self",
    "torch._inductor.sizevars:SizeVarAllocator.statically_known_multiple_of": "self",
    f"{_CODEGEN}.common:init_backend_registration": "",
    f"{_CODEGEN}.common:DeviceCodegen": "scheduling",
    f"{_CODEGEN}.cpp:CppScheduling.define_kernel": "self src_code nodes kernel_args",
    f"{_CODEGEN}.triton:TritonScheduling.kernel_type": "",
    f"{_CODEGEN}.triton:TritonKernel.codegen_kernel": "self name",
    f"{_CODEGEN}.triton:TritonKernel.codegen_body": "self",
    f"{_CODEGEN}.triton:TritonKernel.call_kernel": "self name",
    f"{_CODEGEN}.triton:TritonKernel._has_constant_mask": "self tree",
    f"{_CODEGEN}.wrapper:SubgraphPythonWrapperCodegen": "",
}


def mismatch() -> str | None:
    """Says why we cannot work with this torch, or returns None if we can."""
    version = ".".join(torch.__version__.split(".")[:2])
    if version not in VERSIONS:
        return f"it supports torch {VERSIONS[0]} to {VERSIONS[-1]}, and this is {torch.__version__}"
    for name, parameters in _NEEDED.items():
        try:
            found = list(inspect.signature(pkgutil.resolve_name(name)).parameters)
        except (ImportError, AttributeError, TypeError, ValueError):
            return f"torch {torch.__version__} has no {name}"
        if found[: len(parameters.split())] != parameters.split():
            return f"{name} has other parameters in torch {torch.__version__}"
    return None
