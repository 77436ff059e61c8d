// What nvcc and NVRTC declare before the first line of a file.
#pragma clang system_header

// clang's own built-in variables have properties for members, and libclang does not name those.
#define __CUDA_BUILTIN_VARS_H
struct uint3;
struct dim3;
#define EGRAPH_SIMP_BUILT_IN(name)                         \
    struct __cuda_builtin_##name##_t {                     \
        unsigned x, y, z;                                  \
        __attribute__((device)) operator dim3() const;     \
        __attribute__((device)) operator uint3() const;    \
    };                                                     \
    extern const __attribute__((device)) __cuda_builtin_##name##_t name;
EGRAPH_SIMP_BUILT_IN(threadIdx)
EGRAPH_SIMP_BUILT_IN(blockIdx)
EGRAPH_SIMP_BUILT_IN(blockDim)
EGRAPH_SIMP_BUILT_IN(gridDim)
#undef EGRAPH_SIMP_BUILT_IN
__attribute__((device)) const int warpSize = 32;

#include <__clang_cuda_runtime_wrapper.h>
#include <assert.h>
#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>

// clang lacks most of the loads and stores with cache hints. Where it has one, that one is chosen.
#define EGRAPH_SIMP_LOAD(name) template <class T> __device__ T name(const T*);
#define EGRAPH_SIMP_STORE(name) template <class T, class U> __device__ void name(T*, U);
EGRAPH_SIMP_LOAD(__ldca)
EGRAPH_SIMP_LOAD(__ldcg)
EGRAPH_SIMP_LOAD(__ldcs)
EGRAPH_SIMP_LOAD(__ldcv)
EGRAPH_SIMP_LOAD(__ldlu)
EGRAPH_SIMP_STORE(__stcg)
EGRAPH_SIMP_STORE(__stcs)
EGRAPH_SIMP_STORE(__stwb)
EGRAPH_SIMP_STORE(__stwt)
#undef EGRAPH_SIMP_LOAD
#undef EGRAPH_SIMP_STORE
