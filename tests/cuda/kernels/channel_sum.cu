// Sums an NCHW tensor over all but its channels: one block a channel, with a warp reduction.
extern "C" __global__ void channel_sum(const float* x, float* sums, int N, int C, int HW)
{
    __builtin_assume(blockDim.x == 64);
    __builtin_assume(gridDim.x <= 2048);
    __builtin_assume(N >= 1); __builtin_assume(N <= 256);
    __builtin_assume(C >= 1); __builtin_assume(C <= 2048);
    __builtin_assume(HW >= 1); __builtin_assume(HW <= 4096);
    __shared__ float partial[2];
    float sum = 0.f;
    for (int i = threadIdx.x; i < N * HW; i += blockDim.x)
        sum += x[(i / HW * C + blockIdx.x) * HW + i % HW];
    for (int offset = warpSize / 2; offset > 0; offset >>= 1)
        sum += __shfl_down_sync(0xffffffff, sum, offset);
    if (threadIdx.x % warpSize == 0) partial[threadIdx.x / warpSize] = sum;
    __syncthreads();
    if (threadIdx.x == 0) sums[blockIdx.x] = partial[0] + partial[1];
}
