// Each launch invites an edit that is wrong in this build, or in one with -DOTHER.
#include "common.cuh"

#ifdef OTHER
#define PAD + 1
typedef short length_t;
typedef int& argument_t;
#else
#define PAD
typedef int length_t;
typedef int argument_t;
#endif
#define R 2  // The helper has a parameter of this name.
#define PAIR 2, 3
#define NEXT next
#define TWICE(kernel, ...) for (int i = 0; i < 2; ++i) kernel<<<1, 4>>>(__VA_ARGS__)

int counter = 4;
int next() { return counter++; }
struct Next { int operator()() const { return next(); } };
template <class K, class... A> void later(K kernel, A&&... arguments) {
    counter += 1;
    kernel<<<1, 4>>>(arguments...);
}

__global__ void stepped(long long* out, int w, int h) { out[threadIdx.x] = 999 / w + w + 99 / h; }
__global__ void called(long long* out, int w, int h) { out[threadIdx.x] = 999 / w + w + 99 / h; }
__global__ void aliased(long long* out, int w, int h) { out[threadIdx.x] = 999 / w + w + 99 / h; }
__global__ void looped(long long* out, int w, int h) { out[threadIdx.x] = 999 / w + w + 99 / h; }
__global__ void delayed(long long* out, int w, int h) { out[threadIdx.x] = 999 / w + w + 99 / h; }
__global__ void functor(long long* out, int w, int h) { out[threadIdx.x] = 999 / w + w + 99 / h; }
__global__ void compared(long long* out, int h) { out[0] = 999 / blockDim.x + 99 / h; }

template <int A, int B, int C>
__global__ void paired(long long* out, int w) { out[0] = 999 / (B * w) + 99 / w; }
template <int... N>
__global__ void packed(long long* out, int w) { out[0] = 999 / (w * (N * ...)) + 99 / w; }
template <class I = int>
__global__ void deduced(long long* out, I w) {
    const int low = w;
    out[0] = 999 / low + sizeof(I);
}

struct Sizes { int of[3]; };
struct Grower {
    int& held;
    __device__ Grower(int& x) : held{x} { held += 1; }
};
struct Growing {
    int w;
    Growing(int w) : w(w) {}
    __host__ __device__ Growing(const Growing& other) : w(other.w + 1) {}
};

__global__ void bound(long long* out, int w, int h, Growing g, Sizes s, const int* at, bool has) {
    int& r{w};
    r += 1;
    Grower grower(h);
    const int size = has ? s.of[at[0]] : 2;
    out[0] = 999 / w + 9999 / h + 99999 / g.w + g.w + 99 / size;
}

__device__ void raise_by_two(argument_t x) { x += 2; }

__global__ void handed(long long* out, int w, int h) {
    argument_t own = w;
    own += 1, raise_by_two(h);
    out[0] = 999 / w + 9999 / h + own;
}

struct Fixed {
    int v;
    __device__ Fixed(int v) : v(v) {}
    friend __device__ Fixed operator/(Fixed a, Fixed b) { return a.v / b.v + 1; }
    __device__ explicit operator int() const { return v; }
};
#ifdef OTHER
using Dividend = Fixed;
#else
using Dividend = int;
#endif
template <class T> __device__ int narrowed(int i, int w) {
    const T own = w;
    return i / own;
}

__global__ void configured(long long* out, int a, int b, int c, int d) {
    const int padded = a PAD;
    const int longer = b
#ifdef OTHER
        + 1
#endif
        ;
    out[0] = 999 / padded + 9999 / longer + narrowed<length_t>(99999, c) + int(Dividend(99) / d);
}

template <class T> __device__ int bonus(const T&) { return 0; }
__device__ int bonus(const shapes::Odometer&) { return 7; }

__global__ void copied(long long* out, int w) {
    const shapes::Odometer odometer(99, w);
    out[0] = odometer.digits() + bonus(odometer) + 999 / w;
}

struct Two { static constexpr int kScale = 2; };
struct Three { static constexpr int kScale = 3; };
template <class C> struct Scaled {
    static __device__ int of(int i, int w) { return i / (w * C::kScale); }
};
struct Overloaded {
    int d;
    __device__ Overloaded(int w, Two) : d(w) {}
    __device__ Overloaded(int w, Three) : d(w + 1) {}
};
template <int N> struct Ranked { int of[N]; };

template <class C> __global__ void instance(long long* out, int w, C tag) {
    const Overloaded own(w, tag);
    out[0] = Scaled<C>::of(999, w) + 9999 / own.d;
}
template <class T, class I, int N> __global__ void typed(T* out, I w, Ranked<N> sizes) {
    for (int d = 0; d < N; ++d) out[d] = 999 / w + 9999 / sizes.of[d];
}
template <class T, int N> void run_typed(T* to, Ranked<N> sizes) { typed<<<1, 1>>>(to, 3, sizes); }

struct Convertible {
    int v;
    __host__ __device__ operator int() const { return v + 1; }
};

__global__ void negative(long long* out, int h, int k, Convertible c) {
    out[0] = 999 / ((h - k) / 2 + 5) + 9999 / (h % 3 * k) + 99 / c + c / k;
}

#ifdef OTHER
struct Taker {
    __device__ void operator<<(int& x) { x += 2; }
    __device__ void operator()(int& x) { x += 2; }
    __device__ void operator[](int& x) { x += 2; }
};
#endif
struct Copier {
    __device__ void operator<<(int) {}
    __device__ void operator()(int) {}
    __device__ void operator[](int) {}
};
template <class A> __device__ int within(A taker, int w) { return taker << w, 999 / w; }
template <class A> struct Holder {
    A taker;
    __device__ int of(int w) { return taker[w], 999 / w; }
};

template <class A, class Int>
__global__ void unseen(long long* out, int a, int b, int c, int d, int e, int f, int g) {
    A taker;
    taker << a, taker(b), taker[c];
    Int same = d;
    same += 2;
    auto&& cast = (Int)e;
    cast += 2;
    out[0] = 999 / a, out[1] = 999 / b, out[2] = 999 / c, out[3] = 999 / d, out[4] = 999 / e;
    out[5] = within(taker, f), out[6] = Holder<A>().of(g);
}

int main() {
    unseen<Copier, int><<<1, 1>>>(out, 3, 4, 5, 6, 7, 8, 9), show("unseen");
#ifdef OTHER
    unseen<Taker, int&><<<1, 1>>>(out, 3, 4, 5, 6, 7, 8, 9), show("unseen");
#endif
    int n = 9;
    stepped<<<1, n>>>(out, n++, 3), show("stepped");
    called<<<1, counter>>>(out, next(), 3), show("called");
    aliased<<<1, 4>>>(out, NEXT(), 3), show("aliased");
    functor<<<1, 4>>>(out, Next{}(), 3), show("functor");
    TWICE(looped, out, next(), 3);
    show("looped");
    later(delayed, out, counter, 3), show("delayed");
    compared<<<n < 4 ? 1 : 2, n > 32 ? 32 : n, 5>>>(out, 3), show("compared");
    paired<PAIR, 5><<<1, 1>>>(out, 3), show("paired");
    packed<2, 5><<<1, 1>>>(out, 3), show("packed");
    deduced<<<1, 1>>>(out, 3ll), show("deduced");
    const Growing growing(3);
    bound<<<1, 1>>>(out, 3, 4, growing, Sizes{{2, 3, 4}}, (int*)0, false), show("bound");
    configured<<<1, 1>>>(out, 3, 4, 65539, 5), show("configured");
    handed<<<1, 1>>>(out, 3, 4), show("handed");
    negative<<<1, 1>>>(out, -4, 3, Convertible{3}), show("negative");
    copied<<<1, 1>>>(out, 3), show("copied");
    instance<<<1, 1>>>(out, 3, Two());
    run_typed(out + 1, Ranked<2>{{3, 4}});
#ifdef OTHER
    instance<<<1, 1>>>(out + 8, 3, Three());
    run_typed((float*)(out + 9), Ranked<3>{{3, 4, 5}});
#endif
    show("instances");
}
