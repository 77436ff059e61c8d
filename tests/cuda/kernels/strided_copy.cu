// Copies a broadcast view, with a loop over its axes.
extern "C" __global__ void strided_copy(const float* in, float* out, long long n, long long s0,
                                        long long s1, long long s2, long long t0, long long t1, long long t2)
{
    __builtin_assume(blockDim.x == 256);
    __builtin_assume(threadIdx.x <= 255);
    __builtin_assume(gridDim.x <= 4096);
    __builtin_assume(blockIdx.x <= 4095);
    __builtin_assume(n >= 1); __builtin_assume(n <= 67108864);
    __builtin_assume(s0 >= 1); __builtin_assume(s0 <= 1024);
    __builtin_assume(s1 >= 1); __builtin_assume(s1 <= 1024);
    __builtin_assume(s2 >= 1); __builtin_assume(s2 <= 1024);
    __builtin_assume(t0 >= 0); __builtin_assume(t0 <= 1048576);
    __builtin_assume(t1 >= 0); __builtin_assume(t1 <= 1024);
    __builtin_assume(t2 >= 0); __builtin_assume(t2 <= 16);
    const long long sizes[3] = {s0, s1, s2}, strides[3] = {t0, t1, t2};
    for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        long long rest = i, offset = 0;
        #pragma unroll
        for (int axis = 2; axis >= 0; --axis) {
            offset += rest % sizes[axis] * strides[axis];
            rest /= sizes[axis];
        }
        out[i] = in[offset];
    }
}
