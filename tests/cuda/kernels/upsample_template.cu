#include <cstdio>
#include <vector>

namespace ops {

template <typename T, int SCALE>
__global__ void upsample(const T* __restrict__ in, T* __restrict__ out, int planes, int h, int w) {
    __builtin_assume(blockDim.x == 256);
    __builtin_assume(threadIdx.x <= 255);
    __builtin_assume(gridDim.x <= 4096);
    __builtin_assume(blockIdx.x <= 4095);
    __builtin_assume(planes >= 1); __builtin_assume(planes <= 512);
    __builtin_assume(h >= 1); __builtin_assume(h <= 256);
    __builtin_assume(w >= 1); __builtin_assume(w <= 256);
    const int n = planes * h * 2 * w * 2;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        const int x = i % (w * 2), y = i / (w * 2) % (h * 2), p = i / (w * 2) / (h * 2);
        out[i] = in[(p * h + y / 2) * w + x / 2] * T(SCALE);
    }
}

}  // namespace ops

void run(const float* in, float* out, const std::vector<int>& shape) {
    ops::upsample<float, 3><<<64, 256>>>(in, out, shape[0], shape[1], shape[2]);
    std::printf("%d %% 2 == %d\n", shape[0], shape[0] % 2);
}
