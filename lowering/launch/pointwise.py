"""Builds and runs kernels that call device functions at many points, one thread for each."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from egraph_simp.lowering.launch import launcher
from egraph_simp.lowering.launch.faults import ThreadFault
from egraph_simp.lowering.launch.interface import Array, Launch
from egraph_simp.lowering.text import floats
from egraph_simp.lowering.text.code import Code
from egraph_simp.lowering.text.function import Function
from egraph_simp.lowering.text.preamble import preamble
from egraph_simp.terms.c_types import UNSIGNED_LONG_LONG, CType, FloatType, Integer

_BLOCK = 128


@dataclass(frozen=True)
class Job:
    """Functions of the same parameters, and a column of `count` values for each parameter."""

    name: str
    functions: Sequence[Function]
    columns: Sequence[Sequence[int]]
    count: int

    @property
    def inputs(self) -> list[CType]:
        return [ctype for _, ctype in self.functions[0].parameters]

    @property
    def outputs(self) -> list[CType]:
        return [ctype for function in self.functions for ctype in function.results]


@dataclass(frozen=True)
class Trap:
    """Undefined behaviour or a crash, at the point with this index."""

    point: int
    message: str


def source(jobs: Sequence[Job]) -> str:
    text = "\n".join(
        part for job in jobs for part in (*(f.text for f in job.functions), _kernel(job))
    )
    return preamble(text) + text


def _words(ctypes: Sequence[CType]) -> int:
    return sum(1 + (ctype.bits > 64) for ctype in ctypes)


def _slots(buffer: str) -> Iterator[str]:
    """Yields one thread's 64-bit words in a buffer, which holds a column for each of them."""
    return (f"{buffer}[{number} * n + i]" for number in itertools.count())


def _kernel(job: Job) -> str:
    lines = ["const long long i = blockIdx.x * blockDim.x + threadIdx.x;", "if (i >= n) return;"]
    inputs, outputs = _slots("in"), _slots("out")
    args = [f"a{k}" for k in range(len(job.inputs))]
    for arg, ctype in zip(args, job.inputs, strict=True):
        word = next(inputs)
        if isinstance(ctype, FloatType):
            word = floats.from_bits(ctype.kind, Code(word, UNSIGNED_LONG_LONG)).text
        elif ctype.bits > 64:
            word += f" | (unsigned __int128){next(inputs)} << 64"
        lines.append(f"const {ctype.name} {arg} = {word};")
    for number, function in enumerate(job.functions):
        results = {f"r{number}_{k}": ctype for k, ctype in enumerate(function.results)}
        lines += [f"{ctype.name} {name};" for name, ctype in results.items()]
        if len(results) == 1:
            lines.append(f"r{number}_0 = {function.name}({', '.join(args)});")
        else:
            lines.append(f"{function.name}({', '.join([*args, *results])});")
        for name, ctype in results.items():
            kind = ctype.kind if isinstance(ctype, FloatType) else None
            word = floats.to_bits(kind, Code(name, ctype)).text if kind else name
            lines.append(f"{next(outputs)} = {word};")
            if ctype.bits > 64:
                lines.append(f"{next(outputs)} = {name} >> 64;")
    return (
        f'extern "C" __global__ void {job.name}(\n'
        "    const unsigned long long* in, unsigned long long* out, long long n) {\n"
        + "".join(f"    {line}\n" for line in lines)
        + "}\n"
    )


def _pack(job: Job) -> Array:
    rows = []
    for column, ctype in zip(job.columns, job.inputs, strict=True):
        # A value outside its type means a wrong bound. It wraps, and the comparison shows that.
        for shift in range(0, ctype.bits, 64):
            rows.append([value >> shift & UNSIGNED_LONG_LONG.high for value in column])
    return np.array(rows, np.uint64).reshape(-1)


def _unpack(job: Job, words: Array) -> list[list[int]]:
    rows = iter(words.reshape(_words(job.outputs), job.count))
    columns = []
    for ctype in job.outputs:
        low = next(rows).tolist() if ctype.bits > 64 else None
        is_signed = isinstance(ctype, Integer) and ctype.is_signed
        column = next(rows).view(np.int64 if is_signed else np.uint64).tolist()
        columns.append([b << 64 | a for a, b in zip(low, column, strict=True)] if low else column)
    return columns


def run(jobs: Sequence[Job], backend: str) -> list[list[list[int]] | Trap]:
    """Returns, for each job, a column for each result of each function. All share one compile."""
    kernels = dict.fromkeys([job.name for job in jobs], ())
    with launcher.load(source(jobs), kernels, backend, must_suit_nvrtc=True) as module:
        return [_run_job(module, job) for job in jobs]


def _run_job(module: launcher.LoadedModule, job: Job) -> list[list[int]] | Trap:
    args = [_pack(job), np.zeros(_words(job.outputs) * job.count, np.uint64), job.count]
    # The functions under test never see a pointer, so the arrays need no guard.
    launch = Launch([job.count // _BLOCK + 1], [_BLOCK], args, guards_arrays=False)
    try:
        _, out = launcher.run(module, job.name, launch)
    except ThreadFault as fault:
        point = fault.block[0] * _BLOCK + fault.thread[0]
        return Trap(point, fault.cause.rpartition("runtime error: ")[2])
    return _unpack(job, out)
