import sys

import pytest

from egraph_simp.errors import Error
from egraph_simp.lowering.launch import nvrtc

needs_nvrtc = pytest.mark.skipif(not nvrtc.available(), reason="needs the cuda extra")
EMPTY = 'extern "C" __global__ void k() {}'


@needs_nvrtc
def test_finds_the_half_precision_headers():
    source = """#include <cuda_fp16.h>
    #include <cuda_bf16.h>
    __global__ void k(__half* a, __nv_bfloat16* b) { *a = -*a; *b = -*b; }"""
    assert nvrtc.compile_cubin(source, "sm_80").image.startswith(b"\x7fELF")


@needs_nvrtc
def test_diagnostics_name_the_file_and_line():
    with pytest.raises(nvrtc.CompileError, match=r"mine\.cu\(2\).*nothing"):
        nvrtc.compile_cubin("\n__global__ void k() { nothing(); }", name="mine.cu")


@needs_nvrtc
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((EMPTY, "sm_9"), "unknown architecture 'sm_9'.*sm_90"),
        ((EMPTY, "sm_35"), "unknown architecture"),
        ((EMPTY, "compute_90"), "unknown architecture"),
        ((EMPTY, "sm_90", ["--no-such-flag"]), "no-such-flag"),
        ((EMPTY, "sm_90", ["-dlto"]), "no cubin"),
        ((EMPTY + "\0" + EMPTY,), "NUL"),
    ],
)
def test_bad_requests(arguments, message):
    with pytest.raises(Error, match=message):
        nvrtc.compile_cubin(*arguments)


def test_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    assert not nvrtc.available()
    with pytest.raises(Error, match=r"NVRTC is missing.*egraph-simp\[cuda\]"):
        nvrtc.compile_cubin(EMPTY)
