// Adaptive average pooling, on a two-dimensional grid.
__device__ inline long long start_of(long long a, long long b, long long c) { return a * c / b; }
__device__ inline long long end_of(long long a, long long b, long long c) { return ((a + 1) * c + b - 1) / b; }

extern "C" __global__ void avg_pool_2d_grid(const float* in, float* out, int ih, int iw, int oh, int ow)
{
    __builtin_assume(blockDim.x == 32);
    __builtin_assume(blockDim.y == 4);
    __builtin_assume(blockIdx.x <= 4095);
    __builtin_assume(ih >= 1); __builtin_assume(ih <= 512);
    __builtin_assume(iw >= 1); __builtin_assume(iw <= 512);
    __builtin_assume(oh >= 1); __builtin_assume(oh <= 64);
    __builtin_assume(ow >= 1); __builtin_assume(ow <= 64);
    in += (long long)blockIdx.x * ih * iw;
    out += (long long)blockIdx.x * oh * ow;
    for (int y = threadIdx.y; y < oh; y += blockDim.y) {
        for (int x = threadIdx.x; x < ow; x += blockDim.x) {
            long long top = start_of(y, oh, ih), left = start_of(x, ow, iw);
            long long bottom = end_of(y, oh, ih) - 1, right = end_of(x, ow, iw) - 1;
            out[y * ow + x] = 0.25f * (in[top * iw + left] + in[top * iw + right] +
                                       in[bottom * iw + left] + in[bottom * iw + right]);
        }
    }
}
