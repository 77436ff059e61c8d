#include <shape.cuh>

__global__ void bias(float* x, const float* b, int n, int pixels, int channels) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] += b[i / pixels % channels];
}

void add_bias(float* x, const float* b, Shape s) {
    bias<<<blocks_for(s.size()), THREADS>>>(x, b, s.size(), s.height * s.width, s.channels);
}
