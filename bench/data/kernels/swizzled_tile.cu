// Transposes 32x32 tiles of a square matrix through shared memory. An xor swizzle keeps both the
// rows and the columns of a tile free of bank conflicts.
__device__ __forceinline__ int swizzle(int offset) { return offset ^ ((offset >> 5) & 31); }

// A linear layout: each bit of the thread and of the register flips some bits of the offset.
__device__ __forceinline__ int layout(int thread, int reg)
{
    return ((thread & 1) ? 1 : 0) ^ ((thread & 2) ? 2 : 0) ^ ((thread & 4) ? 4 : 0) ^ ((thread & 8) ? 8 : 0) ^
           ((thread & 16) ? 16 : 0) ^ ((thread & 32) ? 32 : 0) ^ ((thread & 64) ? 64 : 0) ^
           ((reg & 1) ? 128 : 0) ^ ((reg & 2) ? 256 : 0) ^ ((reg & 4) ? 512 : 0);
}

extern "C" __global__ void swizzled_tile(const float* __restrict__ in, float* __restrict__ out, int log_n)
{
    __builtin_assume(blockDim.x == 128);
    __builtin_assume(threadIdx.x <= 127);
    __builtin_assume(blockIdx.x <= 262143);
    __builtin_assume(log_n >= 5); __builtin_assume(log_n <= 14);
    __shared__ float tile[32 * 32];
    const int n = 1 << log_n, tiles = n / 32, block = blockIdx.x, thread = threadIdx.x;
    const int row0 = block / tiles * 32, col0 = block % tiles * 32;
#pragma unroll
    for (int reg = 0; reg < 8; ++reg) {
        const int at = layout(thread, reg);
        tile[swizzle(at)] = in[(row0 + at / 32) * n + col0 + at % 32];
    }
    __syncthreads();
#pragma unroll
    for (int reg = 0; reg < 8; ++reg) {
        const int at = layout(thread, reg);
        out[(col0 + at / 32) * n + row0 + at % 32] = tile[swizzle(at % 32 * 32 + at / 32)];
    }
}
