#include <cuda_fp16.h>

// Adds a bias for each channel, in half precision.
extern "C" __global__ void half_bias(const __half* x, const __half* bias, __half* y,
                                     long long n, long long channels, long long inner)
{
    __builtin_assume(blockDim.x == 256);
    __builtin_assume(threadIdx.x <= 255);
    __builtin_assume(gridDim.x <= 4096);
    __builtin_assume(blockIdx.x <= 4095);
    __builtin_assume(n >= 1); __builtin_assume(n <= 1073741824);
    __builtin_assume(channels >= 1); __builtin_assume(channels <= 4096);
    __builtin_assume(inner >= 1); __builtin_assume(inner <= 65536);
    for (long long i = blockIdx.x * 256LL + threadIdx.x; i < n; i += gridDim.x * 256LL)
        y[i] = __float2half(__half2float(x[i]) + __half2float(bias[(i / inner) % channels]));
}
