// NHWC depth-to-space that peels one coordinate at a time.
extern "C" __global__ void depth_to_space(const float* __restrict__ in, float* __restrict__ out,
                                          unsigned total, unsigned oh, unsigned ow, unsigned oc,
                                          unsigned block)
{
    __builtin_assume(blockDim.x == 256);
    __builtin_assume(threadIdx.x <= 255);
    __builtin_assume(gridDim.x <= 4096);
    __builtin_assume(blockIdx.x <= 4095);
    __builtin_assume(total >= 1); __builtin_assume(total <= 1073741824);
    __builtin_assume(oh >= 1); __builtin_assume(oh <= 1024);
    __builtin_assume(ow >= 1); __builtin_assume(ow <= 1024);
    __builtin_assume(oc >= 1); __builtin_assume(oc <= 256);
    __builtin_assume(block >= 1); __builtin_assume(block <= 4);
    for (unsigned o = blockIdx.x * blockDim.x + threadIdx.x; o < total; o += gridDim.x * blockDim.x) {
        unsigned rest = o;
        unsigned d = rest % oc;
        rest /= oc;
        unsigned w = rest % ow;
        rest /= ow;
        unsigned h = rest % oh;
        rest /= oh;
        unsigned depth = (h % block * block + w % block) * oc + d;
        out[o] = in[((rest * (oh / block) + h / block) * (ow / block) + w / block) * (oc * block * block) + depth];
    }
}
