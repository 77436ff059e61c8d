// What emitted CUDA needs in order to compile as plain C++. It includes no library header, which
// keeps a compile short.
#pragma once

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)

namespace es_host {
template <class To, class From> inline To bit_cast(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    __builtin_memcpy(static_cast<void*>(&to), &from, sizeof to);
    return to;
}
}  // namespace es_host

inline unsigned __float_as_uint(float x) { return es_host::bit_cast<unsigned>(x); }
inline int __float_as_int(float x) { return es_host::bit_cast<int>(x); }
inline float __uint_as_float(unsigned n) { return es_host::bit_cast<float>(n); }
inline float __int_as_float(int n) { return es_host::bit_cast<float>(n); }
inline long long __double_as_longlong(double x) { return es_host::bit_cast<long long>(x); }
inline double __longlong_as_double(long long n) { return es_host::bit_cast<double>(n); }

inline int __float2int_rz(float x) {
    return x != x ? 0 : x >= 0x1p31f ? 0x7fffffff : x <= -0x1p31f ? ~0x7fffffff : int(x);
}
inline float __fmul_rn(float a, float b) { return a * b; }
inline double __dmul_rn(double a, double b) { return a * b; }
extern "C" {
float fmaf(float, float, float) noexcept;
double fma(double, double, double) noexcept;
float fabsf(float) noexcept;
double fabs(double) noexcept;
}

// Integer intrinsics, for the CUDA spellings of users' operators.
inline unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }
inline int __mulhi(int a, int b) { return 1ll * a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}
inline long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline unsigned __sad(int a, int b, unsigned c) { return (a < b ? 0u + b - a : 0u + a - b) + c; }
inline unsigned __usad(unsigned a, unsigned b, unsigned c) { return (a < b ? b - a : a - b) + c; }
inline int __popc(unsigned n) { return __builtin_popcount(n); }
inline int __popcll(unsigned long long n) { return __builtin_popcountll(n); }
inline int __clz(int n) { return n ? __builtin_clz(n) : 32; }
inline int __clzll(long long n) { return n ? __builtin_clzll(n) : 64; }
inline int __ffs(int n) { return __builtin_ffs(n); }
inline int __ffsll(long long n) { return __builtin_ffsll(n); }
inline unsigned __brev(unsigned n) {
    unsigned reversed = 0;
    for (int bit = 0; bit < 32; ++bit) reversed = reversed << 1 | (n >> bit & 1);
    return reversed;
}
