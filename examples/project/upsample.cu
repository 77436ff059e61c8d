#include <shape.cuh>

// Repeats each pixel `scale` times in both directions. `s` is the shape of the output.
__global__ void upsample(const float* in, float* out, Shape s, int scale) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= s.size()) return;
    const int column = i % s.width;
    const int row = i / s.width % s.height;
    const int plane = i / s.width / s.height;
    out[i] = in[(plane * (s.height / scale) + row / scale) * (s.width / scale) + column / scale];
}

void upsample_nearest(const float* in, float* out, Shape s, int scale) {
    upsample<<<blocks_for(s.size()), THREADS>>>(in, out, s, scale);
}
