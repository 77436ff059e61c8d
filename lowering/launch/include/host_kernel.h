// Gives a kernel on the host what it would find on a GPU, and connects it to a runtime.
// Threads take turns, so an atomic operation is a plain update.

// CUDA declares printf, malloc and memcpy without being asked.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <initializer_list>
#include <type_traits>
#include <utility>

// All fibers run on one thread, so they share such a variable. `static` could not be said twice.
#define __shared__ thread_local
#define __constant__
#define __managed__
#define __grid_constant__
#define __noinline__
#define __maxnreg__(count)
#define __cluster_dims__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
#define __builtin_assume(fact) ((fact) ? void() : es_host::fail("this does not hold: " #fact))

// As in CUDA, a vector of two or four is aligned to its size, up to 16 bytes.
#define ES_VECTOR4(name, T, alignment)                                    \
    struct alignas(alignment) name { T x, y, z, w; };                     \
    inline name make_##name(T x, T y, T z, T w) { return {x, y, z, w}; }
#define ES_VECTORS(name, T)                                               \
    struct name##1 { T x; };                                              \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                    \
    struct name##3 { T x, y, z; };                                        \
    inline name##1 make_##name##1(T x) { return {x}; }                    \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }            \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }    \
    ES_VECTOR4(name##4, T, sizeof(T) < 4 ? 4 * sizeof(T) : 16)
#define ES_WIDE_VECTORS(name, T) \
    ES_VECTORS(name, T) ES_VECTOR4(name##4_16a, T, 16) ES_VECTOR4(name##4_32a, T, 32)
ES_VECTORS(char, signed char) ES_VECTORS(uchar, unsigned char)
ES_VECTORS(short, short) ES_VECTORS(ushort, unsigned short)
ES_VECTORS(int, int) ES_VECTORS(uint, unsigned) ES_VECTORS(float, float)
ES_WIDE_VECTORS(long, long) ES_WIDE_VECTORS(ulong, unsigned long)
ES_WIDE_VECTORS(longlong, long long) ES_WIDE_VECTORS(ulonglong, unsigned long long)
ES_WIDE_VECTORS(double, double)

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};

inline uint3 threadIdx, blockIdx;
inline dim3 blockDim, gridDim;
constexpr int warpSize = 32;

namespace es_host {
// host_runtime.h and host_trials.h define these. Only the second has `side`.
[[noreturn]] void fail(const char* cause);
void wait_for_block();
void wait_for_warp(unsigned lanes);
char** configure(char** words);
void* mapped(const char* word);
int run_grid(void (*run_thread)());
bool side(int guard, bool holds);

inline unsigned thread_number;
inline unsigned long long posted[1024];  // Each thread shows a value to the others here.
inline bool finished[1024];
alignas(128) inline char dynamic_shared[256 << 10];  // No launch may ask for this much.

template <class T> T from_lane(unsigned lanes, T own, int lane) {
    __builtin_memcpy(posted + thread_number, &own, sizeof own);
    wait_for_warp(lanes);
    __builtin_memcpy(static_cast<void*>(&own), posted + (thread_number & ~31u | lane), sizeof own);
    wait_for_warp(lanes);
    return own;
}
template <class T> T modular(T x) { return x; }
inline unsigned modular(int x) { return x; }
inline int lane() { return thread_number & 31; }
}  // namespace es_host

inline void __syncthreads() { es_host::wait_for_block(); }
inline void __syncwarp(unsigned lanes = ~0u) { es_host::wait_for_warp(lanes); }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __trap() { es_host::fail("__trap() was called"); }

template <class T> T __shfl_sync(unsigned lanes, T x, int from, int width = 32) {
    return es_host::from_lane(lanes, x, es_host::lane() & -width | from & width - 1);
}
template <class T> T __shfl_up_sync(unsigned lanes, T x, unsigned by, int width = 32) {
    const unsigned own = es_host::lane();
    return es_host::from_lane(lanes, x, own % width >= by ? own - by : own);
}
template <class T> T __shfl_down_sync(unsigned lanes, T x, unsigned by, int width = 32) {
    const unsigned own = es_host::lane();
    return es_host::from_lane(lanes, x, own % width + by < width ? own + by : own);
}
template <class T> T __shfl_xor_sync(unsigned lanes, T x, int flip, int width = 32) {
    const int own = es_host::lane(), other = (own ^ flip) & 31;
    return es_host::from_lane(lanes, x, other / width <= own / width ? other : own);
}
inline unsigned __ballot_sync(unsigned lanes, int vote) {
    using namespace es_host;
    posted[thread_number] = vote != 0;
    wait_for_warp(lanes);
    unsigned votes = 0;
    for (unsigned first = thread_number & ~31u, i = 0; i < 32; ++i)
        if (!finished[first + i]) votes |= unsigned(posted[first + i] & 1) << i;
    wait_for_warp(lanes);
    return votes & lanes;
}
inline int __any_sync(unsigned lanes, int vote) { return __ballot_sync(lanes, vote) != 0; }
inline int __all_sync(unsigned lanes, int vote) { return __ballot_sync(lanes, !vote) == 0; }

#define ES_REDUCE(name, result)                                                            \
    template <class T> T __reduce_##name##_sync(unsigned lanes, T own) {                   \
        T a = __shfl_sync(lanes, own, __builtin_ctz(lanes));                               \
        for (unsigned rest = lanes & lanes - 1; rest; rest &= rest - 1) {                  \
            const T b = __shfl_sync(lanes, own, __builtin_ctz(rest));                      \
            a = result;                                                                    \
        }                                                                                  \
        return a;                                                                          \
    }
ES_REDUCE(add, 0u + a + b) ES_REDUCE(min, b < a ? b : a) ES_REDUCE(max, a < b ? b : a)

template <class A, class B> auto min(A a, B b) -> decltype(a + b) { return b < a || a != a ? b : a; }
template <class A, class B> auto max(A a, B b) -> decltype(a + b) { return b > a || a != a ? b : a; }

// The host has no use for hints about caches, nor for the overlap of one launch with the next.
#define ES_LOAD(name) template <class T> T name(const T* address) { return *address; }
#define ES_STORE(name) template <class T, class V> void name(T* address, V x) { *address = x; }
ES_LOAD(__ldg) ES_LOAD(__ldca) ES_LOAD(__ldcg) ES_LOAD(__ldcs) ES_LOAD(__ldlu) ES_LOAD(__ldcv)
ES_STORE(__stwb) ES_STORE(__stcg) ES_STORE(__stcs) ES_STORE(__stwt)
inline void cudaGridDependencySynchronize() {}
inline void cudaTriggerProgrammaticLaunchCompletion() {}

#define ES_ATOMIC(name, result)                           \
    template <class T, class V> T name(T* cell, V given) { \
        const T old = *cell, x = given;                   \
        *cell = result;                                   \
        return old;                                       \
    }
// An atomic sum of integers wraps around.
#define ES_WRAPPING(a, sign, b) (es_host::modular(a) sign es_host::modular(b))
ES_ATOMIC(atomicAdd, ES_WRAPPING(old, +, x)) ES_ATOMIC(atomicSub, ES_WRAPPING(old, -, x))
ES_ATOMIC(atomicExch, x)
ES_ATOMIC(atomicMin, min(old, x)) ES_ATOMIC(atomicMax, max(old, x))
ES_ATOMIC(atomicAnd, old & x) ES_ATOMIC(atomicOr, old | x) ES_ATOMIC(atomicXor, old ^ x)
ES_ATOMIC(atomicInc, old >= x ? 0 : old + 1)
ES_ATOMIC(atomicDec, old == 0 || old > x ? x : old - 1)
template <class T, class A, class B> T atomicCAS(T* cell, A expected, B wanted) {
    const T old = *cell;
    if (old == T(expected)) *cell = wanted;
    return old;
}

#define ES_UNARY(name) float name##f(float) noexcept; double name(double) noexcept;
#define ES_BINARY(name) float name##f(float, float) noexcept; double name(double, double) noexcept;
extern "C" {
ES_UNARY(sqrt) ES_UNARY(exp) ES_UNARY(exp2) ES_UNARY(expm1) ES_UNARY(log) ES_UNARY(log2)
ES_UNARY(log1p) ES_UNARY(sin) ES_UNARY(cos) ES_UNARY(tan) ES_UNARY(tanh) ES_UNARY(erf)
ES_UNARY(floor) ES_UNARY(ceil) ES_UNARY(trunc) ES_UNARY(round) ES_UNARY(rint)
ES_UNARY(log10) ES_UNARY(cbrt) ES_UNARY(sinh) ES_UNARY(cosh) ES_UNARY(asin) ES_UNARY(acos)
ES_UNARY(atan) ES_UNARY(erfc) ES_UNARY(nearbyint) ES_BINARY(hypot)
ES_BINARY(fmin) ES_BINARY(fmax) ES_BINARY(pow) ES_BINARY(fmod) ES_BINARY(copysign) ES_BINARY(atan2)
}
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
#define __expf expf
#define __logf logf
#define __powf powf
#define __sinf sinf
#define __cosf cosf
template <class T> bool isnan(T x) { return x != x; }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
inline void sincosf(float x, float* sine, float* cosine) { *sine = sinf(x), *cosine = cosf(x); }

namespace es_host {
template <class T> T argument(const char* word) {
    if constexpr (std::is_pointer_v<T>) {
        return reinterpret_cast<T>(mapped(word));
    } else {
        alignas(T) unsigned char bytes[sizeof(T)];
        for (size_t i = 0; i < sizeof(T); ++i) sscanf(word + 2 * i, "%2hhx", bytes + i);
        return *reinterpret_cast<T*>(bytes);
    }
}

template <class... T, size_t... I>
int launch(void (*kernel)(T...), char** words, std::index_sequence<I...>) {
    static auto call = [kernel](T... values) { return [=] { kernel(values...); }; }(
        argument<T>(words[I])...);
    return run_grid([] { call(); });
}
}  // namespace es_host

// `main` follows the kernel's source, so it uses only names that the source's macros leave alone.
inline int es_kernel_number(char** words) { return atoi(words[1]); }
template <class... T, class Table>
int es_main(void (*kernel)(T...), const Table& table, char** words) {
    if (!words[2]) return !fwrite(&table, sizeof table, 1, stdout);
    return es_host::launch(kernel, es_host::configure(words), std::index_sequence_for<T...>());
}
