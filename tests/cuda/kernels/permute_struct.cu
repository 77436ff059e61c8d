#include <cstdint>

struct Shape {
    int64_t d0, d1, d2, d3;
};

__device__ inline void divmod(int64_t x, int64_t d, int64_t& q, int64_t& r) {
    q = x / d;
    r = x - q * d;
}

// Swaps the two middle axes.
extern "C" __global__ void permute_struct(const float* in, float* out, Shape s)
{
    __builtin_assume(blockDim.x == 256);
    __builtin_assume(threadIdx.x <= 255);
    __builtin_assume(gridDim.x <= 4096);
    __builtin_assume(blockIdx.x <= 4095);
    __builtin_assume(s.d0 >= 1 && s.d0 <= 32 && s.d1 >= 1 && s.d1 <= 1024);
    __builtin_assume(s.d2 >= 1 && s.d2 <= 64 && s.d3 >= 1 && s.d3 <= 256);
    const int64_t n = s.d0 * s.d1 * s.d2 * s.d3;
    for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) {
        int64_t a, b, c, d, rest, rest2;
        divmod(i, s.d3, rest, d);
        divmod(rest, s.d2, rest2, c);
        divmod(rest2, s.d1, a, b);
        out[((a * s.d2 + c) * s.d1 + b) * s.d3 + d] = in[i];
    }
}
