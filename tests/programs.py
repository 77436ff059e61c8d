"""Runs a whole CUDA program on the host, with its launches, one thread after another."""

import re
import subprocess

RUNTIME = r"""
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __grid_constant__
struct dim3 { unsigned x, y, z; dim3(unsigned x = 1, unsigned y = 1) : x(x), y(y), z(1) {} };
static dim3 threadIdx, blockIdx, blockDim, gridDim;
template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
template <class... A> void cudaFuncSetAttribute(A...) {}
enum { cudaFuncAttributeMaxDynamicSharedMemorySize };
static int slow_divisions;
struct Grid {
    Grid(dim3 grid, dim3 block, size_t = 0, void* = 0) { gridDim = grid, blockDim = block; }
    template <class K> void run(K kernel) {
        for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x)
            for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) kernel();
    }
    template <class K, class... A> void launch(K kernel, A... a) { run([&] { kernel(a...); }); }
};
static struct Tally { ~Tally() { printf("slow %d\n", slow_divisions); } } tally;
"""
_LAUNCH = re.compile(r"([\w:]+\s*(?:<[^;(){}]*?>)?)\s*<<<(.*?)>>>\s*\(", re.DOTALL)
_FLAGS = ("-std=c++17", "-w", "-fsanitize=undefined", "-fno-sanitize-recover=all")


def build(source, output, *options, define=()):
    source = re.sub(r"(X slow_\w+\(X x, X d\) \{)", r"\1 ++slow_divisions;", source)
    macros = [f"-D{name}" for name in define]
    text = _gxx(RUNTIME + source, "-E", "-P", "-x", "c++", "-I", output.parent, *macros)
    text = _LAUNCH.sub(r"Grid(\2).launch([&](auto&... a_) { \1(a_...); }, ", text)
    _gxx(text, *options, "-x", "c++-cpp-output", "-o", output)


def run_program(source, folder, define=(), objects=()):
    """Returns the lines that it prints, and how often a prepared divisor divided plainly."""
    build(source, folder / "program", *objects, define=define)
    done = subprocess.run([folder / "program"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    *lines, tally = done.stdout.splitlines()
    return lines, int(tally.split()[1])


def _gxx(text, *options):
    command = ["g++", *_FLAGS, *options, "-"]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout
