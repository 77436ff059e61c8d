// In each kernel, a divisor is not what the arguments of the launch suggest.
#include "common.cuh"

#ifdef OTHER
typedef short length_t;
#define ADJUST(x) x += 2
#define EXTRA 5
#else
typedef int length_t;
#define ADJUST(x)
#define EXTRA 1
#endif
#define AREA w * h

__device__ void grow(int& x) { x += 1; }
__device__ void grow_at(int* x) { *x += 1; }
__device__ void grow_slyly(const int& x) { const_cast<int&>(x) += 1; }
__device__ int& either(int& a, int& b, bool first) { return first ? a : b; }
__device__ int counted(long long* out, int x) { return ++out[200], x; }

__global__ void changed(long long* out, int a, int b, int c, int d, int e, int f, int g, int h) {
    const int t = threadIdx.x + 100;
    long long sum = t / a + t / b + t / c + t / d + t / e + t / f + t / g + t / h;
    int& alias = b;
    a *= 2, alias += 3;
    grow(c), grow_at(&d), grow_slyly(e);
    (t % 2 ? f : g) += 1;
    [&] { h += 4; }();
    sum = sum * 31 + t / a + t / b * 3 + t / c * 5 + t / d * 7 + t / e * 9;
    out[threadIdx.x] = sum * 31 + t / f + t / g * 3 + t / h * 5;
}

__global__ void looping(long long* out, int a, int b, int c, int d, shapes::Shape s) {
    for (int k = 0; k < 3; ++k) {
        out[threadIdx.x] += 1000 / a + 1000 / b + 1000 / c + 1000 / d + 1000 / s.rows;
        out[threadIdx.x] += 1000 / s.columns;
        ++a, either(b, c, k % 2) += 1, (int&)s.rows += 2;
    }
}

__global__ void configured(long long* out, int a, int b, int c, int d) {
    const length_t narrow = a;
    ADJUST(b);
#ifdef OTHER
    c += 1;
#endif
    const int t = threadIdx.x * 9999;
    out[threadIdx.x] = t / narrow + t / b + t / c + t / (d + EXTRA);
}

__global__ void converted(long long* out, long long wide, unsigned u, int w, int h) {
    const long long t = threadIdx.x * 300000007ll - 900000000;
    const int low = wide;
    const long long wrapped = u * u, negative = w - u;
    out[threadIdx.x] = t / wide + t % wide + t / low + t / wrapped + t % negative;
    out[threadIdx.x + 32] = t / (size_t)-w + t / AREA + t / counted(out, h);
}

template <typename Index, bool kHalve>
__global__ void generic(long long* out, int w, int h) {
    const Index narrow = w;
    if constexpr (kHalve) h /= 2;
    out[threadIdx.x] = 99999 / narrow + 99999 / h;
}

struct Sizes {
    int of[3];
};

__global__ void indexed(long long* out, const Sizes sizes, int rank) {
    int d = 0;
    const int first = sizes.of[d];
    d = threadIdx.x % 3;
    const int second = sizes.of[d];
    d = 2;
    out[threadIdx.x] = 999 / first + 999 / second;
    for (int k = 0; k < 5; ++k) out[threadIdx.x] += 999 / (rank > 3 ? sizes.of[k] : 2 * rank);
}

struct Base {
    int w;
};
struct Derived : Base {
    int w;
};

__global__ void hidden(long long* out, Derived both, int w) {
    const Base& base = both;
    out[threadIdx.x] = 999 / base.w + 999 / w;
    for (int w = 1; w < 4; ++w) out[threadIdx.x] += 999 / w;
}

int main() {
    changed<<<1, 32>>>(out, 1, 2, 3, 4, 5, 6, 7, 8);
    show("changed");
    looping<<<1, 32>>>(out, 1, 2, 3, 4, shapes::Shape{5, 6});
    show("looping");
    configured<<<1, 32>>>(out, 65543, 2, 3, 4);
    show("configured");
    converted<<<1, 32>>>(out, (1ll << 32) + 7, 65537, 3, 5);
    show("converted");
    generic<int, false><<<1, 32>>>(out, 65543, 10);
#ifdef OTHER
    generic<short, true><<<1, 32>>>(out, 65543, 10);
#endif
    show("generic");
    indexed<<<1, 32>>>(out, Sizes{{2, 3, 5}}, 2);
    show("indexed");
    hidden<<<1, 32>>>(out, Derived{{3}, 7}, 11);
    show("hidden");
}
