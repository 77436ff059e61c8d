"""Where kernels run: on a GPU ("cuda"), or compiled as C++ for this machine ("host")."""

from __future__ import annotations

from egraph_simp.errors import Error
from egraph_simp.lowering.launch import gpu, host


def choose(backend: str | None = None) -> str:
    """The backend that was asked for, or for None the GPU if there is one."""
    if backend is not None and str(backend) not in ("cuda", "host"):
        raise Error(f"unknown backend {backend!r}; known: cuda, host")
    if backend != "host":
        if (reason := gpu.missing()) is None:
            return "cuda"
        if backend == "cuda":
            raise Error(f"the cuda backend is not available: {reason}")
    host.compiler()
    return "host"
