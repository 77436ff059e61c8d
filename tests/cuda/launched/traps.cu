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

struct Bits {
    unsigned w : 12;
};
struct Cell {
    union { int whole; short low; };
    __device__ explicit Cell(int x) : whole(x) {}
};
__device__ void bump(int* d) { d[1] += 1; }
__device__ int pick(const Sizes& s, bool second) { return s.of[second]; }
constexpr int stride = 4;
#define SQUARE(x) x * x
#define SIDE 3
#define EITHER(c, ...) if (c) { constexpr int n = 4; __VA_ARGS__ } else { const int n = w; __VA_ARGS__ }

__global__ void odd_places(long long* out, Sizes s, Bits b, int w, int stride) {
    const int t = threadIdx.x * 50 - 700;
    Cell cell(w);
    cell.low = 9;
    bump(&s.of[0]);
    long long sum = t / s.of[1] + t / b.w * 3 + (b.w / w - 900 < 0) + t / cell.whole * 5;
    sum = sum * 31 + t / (stride * ::stride) + t / (SQUARE(SIDE) * w) * 3;
    EITHER(t < 0, sum += t / n;)
    out[threadIdx.x] = sum;
}

__global__ void respelt(long long* out, const Sizes s) {
    out[threadIdx.x] = 999 / pick(s, threadIdx.x & 2);
    for (int i = 0; i < 2; ++i) {
        const int size = s.of[i];
        out[threadIdx.x] += [&](int i) { return (999 + i) / size; }(2);
    }
}

namespace one { constexpr int kScale = 2; typedef int count_t; }
namespace two { constexpr int kScale = 4; typedef unsigned char count_t; }
#ifdef OTHER
using two::count_t;
using two::kScale;
#else
using one::count_t;
using one::kScale;
#endif
#define TEMPLATE template <typename T>

TEMPLATE __global__ void renamed(long long* out, int w, T h) {
    const count_t count = w;
    out[threadIdx.x] = 99999 / count + 99999 / (w * kScale) + 99999 / h;
    out[threadIdx.x + 32] = threadIdx.x / kScale * 2 + threadIdx.x % 2;
}

#define SHIFTED
__global__ void copied(long long* out, shapes::Padded padded, int w) {
    out[threadIdx.x] = padded.row(threadIdx.x) + shapes::shifted(threadIdx.x, w);
}

__global__ void arguments(long long* out, int bias, int w) { out[threadIdx.x] = bias + 999 / w + w; }
template <typename I> __global__ void area(long long* out, I w, I h) { out[0] = 999 / (w * h); }
struct Limits { static const int kWidth = 7; };

#define WIDTH int
__global__ void overloaded(long long* out, WIDTH w, unsigned char, int d) { out[0] = 999 / w / d; }
#undef WIDTH
#define WIDTH short
__global__ void overloaded(void* out, WIDTH w, unsigned h, int d) {
    ((long long*)out)[1] = 99999 / w + 99999 / h + 999 / d;
}

int counter = 3;
int next() { return counter++; }
int reset(int* w) { return *w = 7, 32; }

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
    odd_places<<<1, 32>>>(out, Sizes{{2, 3, 5}}, Bits{7}, 3, 5);
    show("odd_places");
    respelt<<<1, 32>>>(out, Sizes{{2, 3, 5}});
    show("respelt");
    const int large = 259;
    renamed<unsigned char><<<1, 32>>>(out, large, large);
    show("renamed");
    copied<<<1, 32>>>(out, shapes::Padded{{}, 3}, 5);
    show("copied");
    area<int><<<1, 1>>>(out, 2.5f, 3.5f);
    area<<<1, 1>>>(out + 1, Limits::kWidth, 2);
    show("area");
    overloaded<<<1, 1>>>(out, 5, 3, 2);
    overloaded<<<1, 1>>>((void*)out, large + 65536, large, 2);
    show("overloaded");
    int (*pointer)() = next, w = 3;
    switch (w) {
        case 3: w = 4; arguments<<<1, 32>>>(out, 0, (*pointer)()); break;
        case 4: break;
    }
    if (w) arguments<<<1, 32>>>(out + 32, 0, w++);
    arguments<<<1, reset(&w)>>>(out + 64, counter, w);
    show("arguments");
}
