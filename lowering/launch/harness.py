"""Kernels that call device functions at many points, a thread a point, and their launch."""

from __future__ import annotations

import bisect
import itertools
import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from egraph_simp.errors import Error
from egraph_simp.lowering.launch import gpu, host, nvrtc
from egraph_simp.lowering.machine.widths import OTHER_TYPES, U64, CType
from egraph_simp.lowering.text import floats
from egraph_simp.lowering.text.code import Code
from egraph_simp.lowering.text.function import Function
from egraph_simp.lowering.text.preamble import preamble

_BLOCK = 128
_FLOAT_TYPES = {ctype: kind for kind, ctype in OTHER_TYPES.items() if kind.is_float}
_HOST_BUILT_INS = """
static struct { unsigned x; } threadIdx, blockIdx, blockDim;
// The CUDA spelling of a user's operator may call these.
template <class A, class B> auto min(A a, B b) { return b < a || a != a ? b : a; }
template <class A, class B> auto max(A a, B b) { return b > a || a != a ? b : a; }
template <class T> T abs(T a) { return a <= 0 ? 0 - a : a; }
"""
_HOST_MAIN = """
extern "C" {
long read(int, void*, unsigned long);
long write(int, const void*, unsigned long);
int atoi(const char*);
}

// Arguments: the kernel's number, the threads to run, the points, and the words in and out.
int main(int, char** argv) {
    void (*const kernels[])(const unsigned long long*, unsigned long long*, long long) = {%s};
    const long threads = atoi(argv[2]), n = atoi(argv[3]);
    const long in_words = n * atoi(argv[4]), out_words = n * atoi(argv[5]);
    auto *in = new unsigned long long[in_words], *out = new unsigned long long[out_words]();
    for (long at = 0, got; at < 8 * in_words; at += got)
        if ((got = read(0, (char*)in + at, 8 * in_words - at)) <= 0) return 3;
    blockDim.x = %d;
    for (long i = 0; i < threads; ++i) {
        blockIdx.x = i / blockDim.x, threadIdx.x = i %% blockDim.x;
        kernels[atoi(argv[1])](in, out, n);
    }
    for (long at = 0, put; at < 8 * out_words; at += put)
        if ((put = write(1, (char*)out + at, 8 * out_words - at)) <= 0) return 3;
}
"""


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
class Fault:
    """Undefined behaviour or a crash, at this point."""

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
    return (f"{buffer}[{number} * n + i]" for number in itertools.count())


def _kernel(job: Job) -> str:
    lines = ["const long long i = blockIdx.x * blockDim.x + threadIdx.x;", "if (i >= n) return;"]
    inputs, outputs = _slots("in"), _slots("out")
    args = [f"a{k}" for k in range(len(job.inputs))]
    for arg, ctype in zip(args, job.inputs, strict=True):
        word = next(inputs)
        if ctype in _FLOAT_TYPES:
            word = floats.from_bits(_FLOAT_TYPES[ctype], Code(word, U64)).text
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
            kind = _FLOAT_TYPES.get(ctype)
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


def _pack(job: Job) -> Any:
    rows = []
    for column, ctype in zip(job.columns, job.inputs, strict=True):
        # A value outside its type means a wrong bound. It wraps, and the comparison shows that.
        for shift in range(0, max(ctype.bits, 1), 64):
            rows.append([value >> shift & U64.high for value in column])
    return np.array(rows, np.uint64).reshape(-1)


def _unpack(job: Job, words: Any) -> list[list[int]]:
    rows = iter(words.reshape(_words(job.outputs), job.count))
    columns = []
    for ctype in job.outputs:
        low = next(rows).tolist() if ctype.bits > 64 else None
        column = next(rows).view(np.int64 if ctype.is_signed else np.uint64).tolist()
        columns.append([b << 64 | a for a, b in zip(low, column, strict=True)] if low else column)
    return columns


def run(jobs: Sequence[Job], backend: str) -> list[list[list[int]] | Fault]:
    """For each job, a column for each result of each function. All share one compile."""
    text = source(jobs)
    if backend == "cuda":
        module = gpu.load(text)
        return [_on_gpu(module, job) for job in jobs]
    if nvrtc.available():
        nvrtc.compile_cubin(text, options=gpu.OPTIONS)
    main = _HOST_MAIN % (", ".join(job.name for job in jobs), _BLOCK)
    with host.program(_HOST_BUILT_INS + text + main) as program:
        return [_on_host(program, number, job) for number, job in enumerate(jobs)]


def _on_gpu(module: gpu.Module, job: Job) -> list[list[int]]:
    out = np.zeros(_words(job.outputs) * job.count, np.uint64)
    grid = (job.count // _BLOCK + 1,)
    _, out = gpu.launch(module, job.name, grid, (_BLOCK,), [_pack(job), out, np.int64(job.count)])
    return _unpack(job, out)


def _on_host(program: Path, number: int, job: Job) -> list[list[int]] | Fault:
    data = _pack(job).tobytes()

    def attempt(threads: int) -> subprocess.CompletedProcess[bytes]:
        sizes = (number, threads, job.count, _words(job.inputs), _words(job.outputs))
        return host.run(program, [*map(str, sizes)], data)

    done = attempt(job.count)
    if not done.returncode:
        return _unpack(job, np.frombuffer(done.stdout, np.uint64))
    report = done.stderr.decode(errors="replace").strip() or f"exit status {done.returncode}"
    threads = bisect.bisect_left(range(job.count), True, key=lambda k: attempt(k).returncode != 0)
    if not threads:
        raise Error(f"the host program does not start: {report}")
    if threads == job.count and not attempt(threads).returncode:
        raise Error(f"the host backend failed once, and not again at the same points: {report}")
    return Fault(threads - 1, re.sub(r"^.*runtime error: ", "", report.splitlines()[0]))
