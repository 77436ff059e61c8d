// The host's stand-in for cuda_fp16.h and cuda_bf16.h: every result is rounded once, to nearest even.
#ifndef ES_HOST_HALF
#define ES_HOST_HALF

namespace es_host {
// `Self` is the type that CUDA's header names, which must be a struct in the global namespace.
template <class Self, int Fraction> struct Half {
    static constexpr int infinity = 0x7fff >> Fraction << Fraction;
    static constexpr int least = 2 - (1 << (14 - Fraction)) - Fraction;  // log2 of the least value
    unsigned short bits;

    Half() = default;
    template <class Number, class = decltype(static_cast<long double>(Number()))>
    Half(Number x) : bits(nearest(x).bits) {}
    operator float() const { return static_cast<float>(value()); }

    static Self raw(unsigned bits) { return bit_cast<Self>(static_cast<unsigned short>(bits)); }

    // A long double holds any 64-bit integer.
    static Self nearest(long double x) {
        if (x != x) return raw(0x7fff);
        const unsigned sign = __builtin_signbit(x) ? 0x8000 : 0;
        x = __builtin_fabsl(x);
        if (x == 0 || x > 1e39L) return raw(sign | (x == 0 ? 0 : infinity));
        int unit = __builtin_ilogbl(x) - Fraction;
        if (unit < least) unit = least;
        const int units = static_cast<int>(__builtin_nearbyintl(__builtin_ldexpl(x, -unit)));
        const int magnitude = ((unit - least) << Fraction) + units;
        return raw(sign | (magnitude < infinity ? magnitude : infinity));
    }

    double value() const {
        const int magnitude = bits & 0x7fff;
        const int scale = magnitude >> Fraction ? (magnitude >> Fraction) - 1 : 0;
        const double x = magnitude > infinity    ? __builtin_nan("")
                         : magnitude == infinity ? __builtin_inf()
                         : __builtin_ldexp(magnitude - (scale << Fraction), scale + least);
        return bits >> 15 ? -x : x;
    }
};

// The product is exact. An inexact sum is rounded to odd, which a second rounding cannot spoil.
inline double fused(double a, double b, double c) {
    const double product = a * b, sum = product + c, part = sum - product;
    const double lost = (product - (sum - part)) + (c - part);
    if (!__builtin_isfinite(sum) || lost == 0 || bit_cast<long long>(sum) & 1) return sum;
    return __builtin_nextafter(sum, lost * __builtin_inf());
}
}  // namespace es_host

struct __half : es_host::Half<__half, 10> { using Half::Half; };
struct __nv_bfloat16 : es_host::Half<__nv_bfloat16, 7> { using Half::Half; };
struct alignas(4) __half2 { __half x, y; };
struct alignas(4) __nv_bfloat162 { __nv_bfloat16 x, y; };

#define ES_OPERATOR(T, sign, function)                                  \
    inline T operator sign(T a, T b) { return function(a, b); }         \
    inline T& operator sign##=(T& a, T b) { return a = function(a, b); }

// As on a GPU, __hneg and __habs do not keep a NaN's payload.
#define ES_HALF(T, word)                                                                     \
    inline T __hadd_rn(T a, T b) { return T::nearest(a.value() + b.value()); }               \
    inline T __hsub_rn(T a, T b) { return T::nearest(a.value() - b.value()); }               \
    inline T __hmul_rn(T a, T b) { return T::nearest(a.value() * b.value()); }               \
    inline T __hadd(T a, T b) { return __hadd_rn(a, b); }                                    \
    inline T __hsub(T a, T b) { return __hsub_rn(a, b); }                                    \
    inline T __hmul(T a, T b) { return __hmul_rn(a, b); }                                    \
    inline T __hfma(T a, T b, T c) {                                                         \
        return T::nearest(es_host::fused(a.value(), b.value(), c.value()));                  \
    }                                                                                        \
    inline T __hneg(T a) { return T::nearest(-a.value()); }                                  \
    inline T __habs(T a) { return T::nearest(__builtin_fabs(a.value())); }                   \
    inline T __hmax(T a, T b) { return T::nearest(__builtin_fmax(a.value(), b.value())); }   \
    inline T __hmin(T a, T b) { return T::nearest(__builtin_fmin(a.value(), b.value())); }   \
    inline bool __hlt(T a, T b) { return a.value() < b.value(); }                            \
    inline bool __hle(T a, T b) { return a.value() <= b.value(); }                           \
    inline bool __hgt(T a, T b) { return a.value() > b.value(); }                            \
    inline bool __hge(T a, T b) { return a.value() >= b.value(); }                           \
    inline bool __heq(T a, T b) { return a.value() == b.value(); }                           \
    inline bool __hneu(T a, T b) { return a.value() != b.value(); }                          \
    inline float __##word##2float(T a) { return static_cast<float>(a.value()); }             \
    inline T __float2##word##_rn(float x) { return T::nearest(x); }                          \
    inline T __float2##word(float x) { return T::nearest(x); }                               \
    inline T __double2##word(double x) { return T::nearest(x); }                             \
    inline T __int2##word##_rn(int n) { return T::nearest(n); }                              \
    inline T __uint2##word##_rn(unsigned n) { return T::nearest(n); }                        \
    inline T __ll2##word##_rn(long long n) { return T::nearest(n); }                         \
    inline T __ull2##word##_rn(unsigned long long n) { return T::nearest(n); }               \
    inline unsigned short __##word##_as_ushort(T a) { return a.bits; }                       \
    inline T __ushort_as_##word(unsigned short bits) { return T::raw(bits); }                \
    inline T __hdiv(T a, T b) { return T::nearest(a.value() / b.value()); }                  \
    inline T operator-(T a) { return __hneg(a); }                                            \
    ES_OPERATOR(T, +, __hadd) ES_OPERATOR(T, -, __hsub)                                      \
    ES_OPERATOR(T, *, __hmul) ES_OPERATOR(T, /, __hdiv)
ES_HALF(__half, half)
ES_HALF(__nv_bfloat16, bfloat16)
#undef ES_HALF

#define ES_LANEWISE(P, name)                                                         \
    inline P name##2(P a, P b) { return {name(a.x, b.x), name(a.y, b.y)}; }          \
    inline P name##2_rn(P a, P b) { return name##2(a, b); }
#define ES_PAIR(P, T, word)                                                          \
    inline P __halves2##word##2(T x, T y) { return {x, y}; }                         \
    inline P make_##word##2(T x, T y) { return {x, y}; }                             \
    inline P __##word##2##word##2(T x) { return {x, x}; }                            \
    inline P __floats2##word##2_rn(float x, float y) { return {T(x), T(y)}; }        \
    inline P __float2##word##2_rn(float x) { return {T(x), T(x)}; }                  \
    inline T __low2##word(P a) { return a.x; }                                       \
    inline T __high2##word(P a) { return a.y; }                                      \
    inline float __low2float(P a) { return a.x; }                                    \
    inline float __high2float(P a) { return a.y; }                                   \
    inline P __hneg2(P a) { return {__hneg(a.x), __hneg(a.y)}; }                     \
    inline P __habs2(P a) { return {__habs(a.x), __habs(a.y)}; }                     \
    inline P __hfma2(P a, P b, P c) {                                                \
        return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)};                       \
    }                                                                                \
    ES_LANEWISE(P, __hadd) ES_LANEWISE(P, __hsub) ES_LANEWISE(P, __hmul)             \
    ES_LANEWISE(P, __hmax) ES_LANEWISE(P, __hmin)                                    \
    ES_OPERATOR(P, +, __hadd2) ES_OPERATOR(P, -, __hsub2) ES_OPERATOR(P, *, __hmul2) \
    inline P operator-(P a) { return __hneg2(a); }
ES_PAIR(__half2, __half, half)
ES_PAIR(__nv_bfloat162, __nv_bfloat16, bfloat16)
#undef ES_PAIR
#undef ES_LANEWISE
#undef ES_OPERATOR

#ifdef ES_VECTORS  // A kernel has float2, and a lone device function does not.
inline float2 __half22float2(__half2 a) { return {a.x, a.y}; }
inline float2 __bfloat1622float2(__nv_bfloat162 a) { return {a.x, a.y}; }
inline __half2 __float22half2_rn(float2 a) { return {a.x, a.y}; }
inline __nv_bfloat162 __float22bfloat162_rn(float2 a) { return {a.x, a.y}; }
#endif

using half = __half;
using half2 = __half2;
using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;

#endif
