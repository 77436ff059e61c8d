// What the programs beside this header share.
#pragma once

#include <utility>

#define CHECKED(call) do { call; } while (0)
#define EACH(i, n) for (int i = threadIdx.x; i < (n); i += blockDim.x)
#define START(kernel, ...) kernel<<<1, 32>>>(__VA_ARGS__)

static long long out[256];

// Prints a digest of `out`, and clears it.
inline void show(const char* name) {
    unsigned long long digest = 0;
    for (long long& value : out) digest = digest * 1000003 + value, value = 0;
    printf("%s %llx\n", name, digest);
}

template <typename Kernel, typename... Arguments>
void start(Kernel kernel, int count, Arguments&&... arguments) {
    kernel<<<1, 32>>>(count, std::forward<Arguments>(arguments)...);
}

namespace shapes {

struct Shape {
    int rows, columns;

    __device__ int row(int i) const { return i / columns % rows; }
};

static __device__ inline int wrap(int i, const Shape& shape) {
    return i % (shape.rows * shape.columns);
}

template <typename Index, int kRank = 3>
struct Layout {
    using Offset = long long;
    static constexpr int kLast = kRank - 1;
    Index sizes[kRank], strides[kRank];

    __device__ Offset operator[](Index i) const { return this->offset(i) + 1; }
    __device__ Offset offset(Index i) const {
        Offset sum = 0;
        for (int d = kLast; d >= 0; --d) {
            sum += i % sizes[d] * strides[d];
            i /= sizes[d];
        }
        return sum;
    }
};

constexpr int kPad = 0;
struct Padding {
    static constexpr int kPad = 3;
};
struct Padded : Padding {
    int w;
    __device__ int row(int i) const { return i / w + kPad; }
};

__device__ inline int shifted(int i, int w) {
#ifdef SHIFTED
    i += 100;
#endif
    return i / w;
}

template <int kRank>
struct Offsets {
    static __device__ int get(int i, const int* sizes) { return i / sizes[0] % sizes[kRank - 1]; }
};
template <>
struct Offsets<1> {
    static __device__ int get(int i, const int* sizes) { return i % sizes[0]; }
};
template <>
struct Offsets<0> {
    static __device__ int get(int i, const int*) { return i; }
};

class Odometer {
public:
    __device__ Odometer(int at, int base) : low_(at % base), base_(base), at_(at) {}
    __device__ int digits() const { return low_ + 10 * (at_ / base_); }

private:
    int low_, base_, at_;
};

class View {
    int sizes_[2];

public:
    View(int a, int b) : sizes_{a, b} {}
    __host__ __device__ int size(int d) const { return sizes_[d]; }
};

}  // namespace shapes
