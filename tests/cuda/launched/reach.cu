// Each kernel reaches its divisors in another way, and none may take a plain division.
#include <initializer_list>

#include "common.cuh"

using shapes::Shape;
constexpr int kPack = 4;
#define LANES 2

__global__ void plain(long long* out, int w, int h, unsigned u, short s) {
    const int i = threadIdx.x * 37 - 400, area = w * h;  // It is negative in some threads.
    int rest = i;
    rest /= w;
    rest %= h;
    out[threadIdx.x] = i / area + i % (h * w) * 3 + rest + i / u + i % s + threadIdx.x / w;
}

__global__ void derived(long long* out, size_t n, int w, bool flag) {
    const int packs = w / kPack;  // Nothing else reads this.
    const size_t most = max(w, 3) + n;
    EACH(i, 64) {
        out[i] = i % packs + i / most + i / (flag ? w : LANES * w) + (i << 9) / (int)(n << 1);
    }
}

static __device__ int shared_helper(int i, int size, int bias = 1) { return i / size + bias; }

static __device__ void split(int i, int size, int& high, int& low) {
    high = i / size;
    low = i - high * size;
}

__global__ void helpers(long long* out, int w, int h, const int* loaded) {
    int high, low;
    split(threadIdx.x, w, high, low);
    split(high + low * 9, h, high, low);
    out[threadIdx.x] = shared_helper(high * 50, w) + shared_helper(low * 70, h, 2);
    out[threadIdx.x + 32] = shared_helper(threadIdx.x, *loaded);
}

namespace ops {

__global__ void from_header(long long* out, Shape shape, shapes::View view);

void early(long long* out) { from_header<<<1, 32>>>(out, Shape{2, 3}, shapes::View(4, 5)); }

__global__ void from_header(long long* out, Shape shape, shapes::View view) {
    const int i = threadIdx.x * 11;
    out[threadIdx.x] = shapes::wrap(i, shape) + 100 * shape.row(i) + i / view.size(1);
}

}  // namespace ops

template <typename Index, int kRank>
__global__ void offsets(long long* out, shapes::Layout<Index, kRank> layout) {
    out[threadIdx.x] = layout.offset(threadIdx.x * 5) + layout[threadIdx.x];
}

struct ByRows {
    static __device__ int at(int i, const Shape& s) { return i / s.columns; }
};
struct ByColumns {
    static __device__ int at(int i, const Shape& s) { return i % s.rows; }
};
struct Flat {
    static __device__ int at(int i, const Shape& s) { return i + s.rows; }
};

template <typename Order>
__global__ void ordered(long long* out, int rows, int columns) {
    const Shape shape = {rows, columns};
    out[threadIdx.x] = Order::at(threadIdx.x, shape);
}

class Walker {
public:
    __device__ Walker(int width, int at) : width_(width) { go(at); }
    __device__ void operator++() { go(at_ + 32); }
    __device__ int at() const { return at_; }
    __device__ int row() const { return row_; }

private:
    __device__ void go(int at) { at_ = at, row_ = at / width_; }
    int width_, at_, row_;
};

__global__ void walking(long long* out, int width) {
    for (Walker walker(width, threadIdx.x); walker.at() < 100; ++walker)
        out[walker.at()] = walker.row();
}

template <typename... Extras>
__global__ void with_pack(long long* out, int w, Extras... extras) {
    const auto row = [&](int i) { return i / w; };
    out[threadIdx.x] = row(threadIdx.x) + sizeof...(extras);
}

__global__ void by_helper(int count, long long* out, int w) {
    if (threadIdx.x < count) out[threadIdx.x] = threadIdx.x % w;
}

__global__ void by_macro(long long* out, int a, int b, int which) {
    const int sizes[2] = {a, b};
    out[threadIdx.x] = threadIdx.x / sizes[(threadIdx.x + which) % 2];
}

#define DIVMOD(i, n, high, low) high = (i) / (n), low = (i) % (n)

__global__ void in_macro(long long* out, int w) {
    int high, low;
    DIVMOD(threadIdx.x * 3, w, high, low);
    out[threadIdx.x] = high * 1000 + low;
}

__global__ void header_class(long long* out, int base) {
    const shapes::Odometer odometer(threadIdx.x, base);
    out[threadIdx.x] = odometer.digits();
}

template <typename T, int kLanes>
__global__ void vectors(long long* out, int columns) {
    constexpr int kPerLoad = 16 / sizeof(T);
    const int groups = columns / kLanes;
    out[threadIdx.x] = threadIdx.x % groups + 100 * (threadIdx.x / (columns / kPerLoad));
}

__global__ void popping(long long* out, int w, int h) {
    int rest = threadIdx.x;
    const auto pop = [&](int size) {
        const int digit = rest % size;
        rest /= size;
        return digit;
    };
    const int x = pop(w), y = pop(h);
    out[threadIdx.x] = x + 100 * y + 10000 * rest;
}

template <bool kNegate>
__global__ void chosen(long long* out, int w) {
    out[threadIdx.x] = (kNegate ? -1 : 1) * (int)(threadIdx.x / w);
}

struct Pair {
    int sizes[2];
};

template <int kRank>
__global__ void specialised(long long* out, const Pair pair) {
    out[threadIdx.x] = shapes::Offsets<kRank>::get(threadIdx.x, pair.sizes);
}
template __global__ void specialised<2>(long long*, const Pair);

class Secret {
    int w_;

public:
    explicit Secret(int w) : w_(w) {}
    __device__ int row(int i) const { return i / w_; }
};

__global__ void befriended(long long* out, Secret secret, Shape shape) {
    const auto [rows, columns] = shape;
    out[threadIdx.x] = secret.row(threadIdx.x) + 100 * (threadIdx.x % columns) + rows;
}

template <typename Index>
__global__ void any_index(long long* out, Index w, Index h) {
    const Index area = w * h;
    out[threadIdx.x] = threadIdx.x * 9 / area + 100 * (threadIdx.x % (blockDim.x / 8));
}

template <typename T>
__global__ void overloaded(long long* out, T bias, int w) { out[threadIdx.x] = bias + threadIdx.x / w; }
template <>
__global__ void overloaded<char>(long long* out, char, int width) { out[threadIdx.x] = threadIdx.x % width; }
__global__ void overloaded(long long* out, double, int w) { out[threadIdx.x] = w; }
#ifdef OTHER
__global__ void overloaded(long long* out, float by, int w) { out[threadIdx.x] = by / w; }
#endif

static int calls = 0;
int next_size() { return 3 + calls++; }

#define ORDERED(Order) \
    ordered<Order><<<1, 32>>>(out, rows, columns)

int main() {
    for (int w : {7, -7, 1, 46340}) {
        plain<<<1, 32>>>(out, w, 5, 4000000000u / w + 1, -3);
        show("plain");
    }
    cudaFuncSetAttribute(derived, cudaFuncAttributeMaxDynamicSharedMemorySize, 0);
    CHECKED((derived<<<1, 32>>>(out, 6, 13, false)));
    derived<<<0, 32>>>(out, ~size_t(0), 2147483647, false);  // The host must not overflow.
    show("derived");
    const int loaded = 6, rows = 3, columns = 5;
    helpers<<<1, 32>>>(out, next_size(), 4, &loaded);
    printf("%d\n", calls);
    show("helpers");
    ops::early(out);
    show("early");
    ops::from_header<<<1, 32>>>(out, Shape{7, 4}, shapes::View(2, 9));
    show("from_header");
    offsets<<<1, 32>>>(out, shapes::Layout<int>{{2, 3, 5}, {1, 7, 50}});
    show("offsets");
    offsets<<<1, 32>>>(out, shapes::Layout<long long, 2>{{9, 4}, {1000, -1}});
    show("offsets");
    ORDERED(ByRows);
    show("rows");
    ORDERED(ByColumns);
    show("columns");
    ORDERED(Flat);
    show("flat");
    walking<<<1, 32>>>(out, 7);
    show("walking");
    with_pack<<<1, 32>>>(out, 3, 1.0f, 'x');
    show("with_pack");
    start(by_helper, 20, out, 6);
    show("by_helper");
    START(by_macro, out, 3, 7, 1);
    show("by_macro");
    in_macro<<<1, 32>>>(out, 7);
    show("in_macro");
    header_class<<<1, 32>>>(out, 7);
    show("header_class");
    vectors<float, 2><<<1, 32>>>(out, 24);
    show("vectors");
    vectors<double, 4><<<1, 32>>>(out, 24);
    show("vectors");
    popping<<<1, 32>>>(out, 3, 5);
    show("popping");
    const auto kernel = calls ? chosen<true> : chosen<false>;
    kernel<<<1, 32>>>(out, 3);
    show("chosen");
    specialised<2><<<1, 32>>>(out, Pair{{3, 4}});
    specialised<1><<<1, 32>>>(out + 32, Pair{{5, 0}});
    show("specialised");
    befriended<<<1, 32>>>(out, Secret(3), Shape{2, 5});
    show("befriended");
    any_index<<<1, 32>>>(out, 3, 4);
    any_index<long long><<<1, 32>>>(out + 32, 2, 5);
    show("any_index");
    overloaded<<<1, 32>>>(out, 1, 3);
    overloaded<<<1, 32>>>(out + 32, 'x', 5);
    overloaded<<<1, 32>>>(out + 64, 1.0, 7);
    show("overloaded");
}
