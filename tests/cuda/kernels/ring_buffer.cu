// A causal filter over a circular history, four channels a thread.
extern "C" __global__ void ring_buffer(const float4* history, const float* taps, float4* out,
                                       int head, int length, int count, int width)
{
    __builtin_assume(blockDim.x == 32);
    __builtin_assume(gridDim.x <= 32);
    __builtin_assume(length >= 1); __builtin_assume(length <= 8192);
    __builtin_assume(width >= 1); __builtin_assume(width <= 1024);
    __builtin_assume(head >= 0 && head < length);
    __builtin_assume(count >= 1 && count <= length);
    const int lane = blockIdx.x * blockDim.x + threadIdx.x;
    if (lane >= width) return;
    float4 sum = make_float4(0, 0, 0, 0);
    int t = 0;
    do {
        const float4 x = history[(head + t) % length * width + lane];
        sum.x += x.x * taps[t];
        sum.w += x.w * taps[t];
    } while (++t < count);
    for (int u = 0; u < count; ++u) sum.y += history[(head + u) % length * width + lane].y;
    out[lane] = sum;
}
