// Each kernel invites a rewriting to `t`, which is wrong in this build or in one with -DOTHER.
#include "common.cuh"

#ifdef OTHER
#define STEP 3
#define PAD + 1
#define VERSION v2
typedef double real;
typedef int& argument_t;
#else
#define STEP 4
#define PAD
#define VERSION v1
typedef float real;
typedef int argument_t;
#endif
#define SEEN(x) (x / 4 * 4 + t % 4)
#define NEVER(x)
#define THREAD const int t = threadIdx.x; out[200 + t] = t / 5 * 5 + t % 5
#define RUN(kernel, ...) kernel<<<1, 32>>>(out, __VA_ARGS__), show(#kernel)

__device__ int by_prototype(int x, int by = STEP);
__device__ int by_prototype(int x, int by) { return x / by; }
template <int BY = STEP> __device__ int by_template(int x) { return x / BY; }

__global__ void defaults(long long* out, int) {
    THREAD;
    out[t] = by_prototype(t) * 4 + t % 4;
    out[t + 32] = by_template(t) * 4 + t % 4;
}

template <int N> struct Tile { static constexpr int kSize = N; };
struct Config : Tile<STEP> {};
template <int N> struct Special { static constexpr int kSize = 4; };
template <> struct Special<STEP> { static constexpr int kSize = 3; };
template <class T> struct Padded { static constexpr int kSize = 4 PAD; };
template <class T> constexpr int kPerLine = 16 / sizeof(T);

__global__ void constants(long long* out, int) {
    THREAD;
    out[t] = t / Config::kSize * 4 + t % 4;
    out[t + 32] = t / Special<3>::kSize * 4 + t % 4;
    out[t + 64] = t / Padded<int>::kSize * 4 + t % 4;
    out[t + 96] = t / kPerLine<float> * 4 + t % 4;
}

enum {
    kA, kB, kC, kD,
#ifdef OTHER
    kE,
#endif
    kCount
};
/* A comment may stand here. */ #ifdef OTHER
constexpr int kTuned = 3;
/* And here. */ #else
constexpr int kTuned = 4;
#endif
constexpr int kHidden = 4;

namespace inner {
#ifdef OTHER
enum { kHidden = 3 };
#endif
__global__ void counted(long long* out, int) {
    THREAD;
    enum { kFirst = STEP - 1, kNext };
    out[t] = t / kCount * 4 + t % 4;
    out[t + 32] = t / kNext * 4 + t % 4;
    out[t + 64] = t / kTuned * 4 + t % 4;
    out[t + 96] = t / kHidden * 4 + t % 4;
}
}  // namespace inner

struct Quarters { __device__ int of(int x) const { return x / 4; } };
struct Thirds { __device__ int of(int x) const { return x / 3; } };
#ifdef OTHER
using Policy = Thirds;
#else
using Policy = Quarters;
#endif
template <class T> __device__ int line_of(const T*, int x) { return x / int(16 / sizeof(T)); }
namespace v1 { __device__ int part(int x) { return x / 4; } }
namespace v2 { __device__ int part(int x) { return x / 3; } }
using namespace VERSION;
#ifdef OTHER
unsigned
#endif
short __device__ lowered(int x) { return x - 40; }

__global__ void chosen(long long* out, Policy policy, const real* data) {
    THREAD;
    out[t] = policy.of(t) * 4 + t % 4;
    out[t + 32] = line_of(data, t) * 4 + t % 4;
    out[t + 64] = part(t) * 4 + t % 4;
    out[t + 96] = lowered(t) / 4 * 4 + lowered(t) % 4;
}

__device__ void spoil(volatile int& x) { x = -9; }
__device__ void take(long long* out, argument_t x) { out[199] = x -= 9; }
__device__ void give(long long* out, long x) { out[198] = x; }
#ifdef OTHER
__device__ void give(long long*, int& x) { x -= 9; }
#endif

__global__ void bound(long long* out, int) {
    THREAD;
    int a = t, b = t, c = t, d = t, e = t, f = t;
    int g{t / 4 * 4 + t % 4};
    out[197] += g, spoil(g);
    int& braced{a};
    volatile int& qualified = b;
    argument_t held = c;
    braced = qualified = held = -9;
    spoil(d), take(out, e), give(out, f);
    out[t] = a / 4 * 4 + t % 4;
    out[t + 32] = b / 4 * 4 + t % 4;
    out[t + 64] = c / 4 * 4 + t % 4;
    out[t + 96] = d / 4 * 4 + t % 4;
    out[t + 128] = e / 4 * 4 + t % 4;
    out[t + 160] = f / 4 * 4 + t % 4;
}

struct Taker {
    int v;
    __device__ int operator[](int& x) { return x -= 9; }
    __device__ operator int() { return v++; }
};

template <class Reference, class T>
__global__ void instance(long long* out, T table, Taker taker) {
    THREAD;
    int a = t, b = t;
    Reference r = a;
    r -= 9, table[b];
    const int old = taker.v;
    int listed[1] = {taker};
    out[t] = a / 4 * 4 + t % 4;
    out[t + 32] = b / 4 * 4 + t % 4;
    out[t + 64] = t / old * taker.v + t % old + listed[0];
    out[t + 96] = t / 7 * 7 + t % 7;
}

__device__ void set(long long to[2], int x) { to[0] = x; }
__device__ int quarter(long long to[2], int x) {
    set(to, x);
    return x / 4;
}
__device__ int calls;
__device__ inline unsigned char traced(int x) {
#ifdef OTHER
    ++calls;
#endif
    return x;
}

__global__ void NEVER(__launch_bounds__(16)) effects(long long* out, long long last[2]) {
    THREAD;
    const unsigned char low = traced(t);
    out[t] = quarter(last, t) * 4 + t % 4;
    out[t + 32] = (t * 256 + low) / 256 + calls;
    out[t + 64] = t % 16;
}

__global__ void seemingly_hidden(long long* out, int) {
    THREAD;
    int a = t;
    {
        struct Local { int a; };
#ifdef OTHER
        a = -9;
#endif
    }
    out[t] = a / 4 * 4 + t % 4;
}

struct Plain {};
__device__ void touch(Plain, int) {}
__device__ void poke(Plain, int) {}
struct Befriending { friend __device__ void poke(Befriending, int& x) { x -= 9; } };
namespace other {
struct Tag {};
__device__ void touch(Tag, int& x) { x -= 9; }
}  // namespace other

template <class A, class B> __global__ void looked_up(long long* out, A first, B second) {
    THREAD;
    int a = t, b = t, c = t;
    touch(first, a), poke(second, b);
    decltype(auto) last = (first, c);
    last -= 9;
    out[t] = a / 4 * 4 + t % 4;
    out[t + 32] = b / 4 * 4 + t % 4;
    out[t + 64] = c / 4 * 4 + t % 4;
}

#ifdef OTHER
struct Grabber {
    template <class X> friend __device__ void operator<<(Grabber, X&& x) { x -= 9; }
    __device__ void operator[](int& x) { x -= 9; }
    __device__ void operator=(int& x) { x -= 9; }
    __device__ bool operator&&(int& x) { return x -= 9; }
    friend __device__ void tap(Grabber, int& x) { x -= 9; }
};
struct Built { __device__ Built(int& x) { x -= 9; } };
#endif
struct Copier {
    __device__ void operator<<(int) {}
    __device__ void operator[](int) {}
    __device__ void operator=(int) {}
    __device__ bool operator&&(int) { return true; }
};
__device__ void tap(Copier, int) {}
template <class T> __device__ void lower(T x) { x -= 9; }

template <class A, class B, class R> __global__ void unseen(long long* out, A taker) {
    THREAD;
    int a = t, b = t, c = t, d = t, e = t, f = t, g = t, h = t, i = t, j = t, k = t;
    taker << a;
    taker[b];
    taker = c;
    out[255] = taker && d;
    tap(taker, e);
    (B)f;
    R same = g;
    same -= 9;
    auto&& cast = (R)h;
    cast -= 9;
    lower<R>(i);
    auto&& made = R(j);
    made -= 9;
    taker << k / 4 * 4 + k % 4;
    out[t] = SEEN(a) + 3 * SEEN(b) + 9 * SEEN(c) + 27 * SEEN(d) + 81 * SEEN(e) + 243 * SEEN(f);
    out[t + 32] = SEEN(g) + 3 * SEEN(h) + 9 * SEEN(i) + 27 * SEEN(j) + 81 * k;
}

int main() {
    unseen<Copier, float, int><<<1, 32>>>(out, Copier()), show("unseen");
#ifdef OTHER
    unseen<Grabber, Built, int&><<<1, 32>>>(out, Grabber()), show("unseen");
#endif
    RUN(looked_up, Plain(), Befriending());
#ifdef OTHER
    RUN(looked_up, other::Tag(), Plain());
#endif
    RUN(seemingly_hidden, 0);
    RUN(defaults, 0);
    RUN(constants, 0);
    RUN(inner::counted, 0);
    RUN(chosen, Policy(), (real*)0);
    RUN(bound, 0);
    instance<int&><<<1, 32>>>(out, Taker{1}, Taker{4});
    show("instance");
    RUN(effects, out + 199);
}
