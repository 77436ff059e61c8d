// Divides by multiplying (Granlund and Montgomery, 1994). It is exact for all 32-bit operands.
struct FastDivisor32 {
    unsigned divisor, sign, multiplier, shift, signed_multiplier, signed_shift;

    __host__ __device__ explicit FastDivisor32(unsigned d) : divisor(d), sign(d >> 31 ? ~0u : 1u) {
        for (shift = 0; (1ull << shift) < d;) ++shift;
        for (signed_shift = 0; (2ull << signed_shift) < d * sign;) ++signed_shift;
        multiplier = d ? unsigned((((1ull << shift) - d) << 32) / d + 1) : 0;
        signed_multiplier = d ? unsigned((1ull << (32 + signed_shift)) / (d * sign) + 1) : 0;
    }
#ifdef __CUDA_ARCH__
    static __device__ unsigned high(unsigned a, unsigned b) { return __umulhi(a, b); }
    static __device__ int high(int a, int b) { return __mulhi(a, b); }
    template <typename X> static __device__ __noinline__ X slow_div(X x, X d) { return x / d; }
    template <typename X> static __device__ __noinline__ X slow_mod(X x, X d) { return x % d; }
#else
    static unsigned high(unsigned a, unsigned b) { return unsigned(1ull * a * b >> 32); }
    static int high(int a, int b) { return int(1ll * a * b >> 32); }
    template <typename X> static X slow_div(X x, X d) { return x / d; }
    template <typename X> static X slow_mod(X x, X d) { return x % d; }
#endif
    __host__ __device__ int div(int x) const {
        const int scaled = int(unsigned(high(x, int(signed_multiplier))) + unsigned(x));
        return int((unsigned(scaled >> signed_shift) + (unsigned(x) >> 31)) * sign);
    }
    template <typename X> __host__ __device__ unsigned div(X x) const {
        if (sizeof(X) == 4 && X(-1) < X(1)) return unsigned(div(int(x)));  // `long` on Windows
        return unsigned((high(unsigned(x), multiplier) + 1ull * unsigned(x)) >> shift);
    }
};

// `x / d` and `x % d` have the value and the type that they have for the plain integer. Operands
// beyond 32 bits take the plain division. The constructor is slow, so call it on the host.
template <typename T, bool kChecked = false>
struct FastDivisor {
    T value;
    FastDivisor32 low;

    template <typename U = T>
    __host__ __device__ explicit FastDivisor(U d = 1) : value(T(d)), low(unsigned(value)) {}
    __host__ __device__ FastDivisor(T d, FastDivisor32 guess) : value(d), low(guess) {}

    // This is the same divisor, with the type of `d`.
    template <typename U> __host__ __device__ FastDivisor<U> as(U d) const { return {d, low}; }
    // Divides by `d`, quickly if that equals this divisor as expected.
    template <typename U> __host__ __device__ FastDivisor<U, true> checked(U d) const {
        return {d, low};
    }
    template <typename X> __host__ __device__ bool is_slow(X x) const {
        const unsigned long long both = (unsigned long long)x | (unsigned long long)value;
        const unsigned upper = sizeof(X) > 4 ? unsigned(both >> 32) : 0;
        const unsigned mismatch = kChecked ? unsigned(value) ^ low.divisor : 0;
        return (upper | mismatch) != 0 || sizeof(X) > 8 || X(1) / 2 != 0;
    }
    template <typename X, bool kHasClass = false>
    using If = char[(__is_class(X) || __is_class(T)) == kHasClass ? 1 : -1];
    template <typename X, typename = If<X>, typename R = decltype(X() / T())>
    friend __host__ __device__ R operator/(X x, const FastDivisor& d) {
        R quotient = R(d.low.div(R(x)));
        if (d.is_slow(R(x))) quotient = FastDivisor32::slow_div(R(x), R(d.value));
        return quotient;
    }
    template <typename X, typename = If<X>, typename R = decltype(X() % T())>
    friend __host__ __device__ R operator%(X x, const FastDivisor& d) {
        R remainder = R(unsigned(x) - unsigned(d.low.div(R(x))) * unsigned(d.value));
        if (d.is_slow(R(x))) remainder = FastDivisor32::slow_mod(R(x), R(d.value));
        return remainder;
    }
    // An object of a class has operators of its own.
    template <typename X, typename = If<X, true>>
    friend __host__ __device__ auto operator/(X x, const FastDivisor& d) -> decltype(x / T(0)) {
        return x / d.value;
    }
    template <typename X, typename = If<X, true>>
    friend __host__ __device__ auto operator%(X x, const FastDivisor& d) -> decltype(x % T(0)) {
        return x % d.value;
    }
    template <typename X>
    friend __host__ __device__ X& operator/=(X& x, const FastDivisor& d) { return x = X(x / d); }
    template <typename X>
    friend __host__ __device__ X& operator%=(X& x, const FastDivisor& d) { return x = X(x % d); }
};
