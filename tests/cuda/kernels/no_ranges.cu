// As most kernels are written: nothing is said about any range.
extern "C" __global__ void no_ranges(const float* in, float* out, int n, int rows, int cols, int shift)
{
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) {
        int col = i % cols;
        int row = i / cols % rows;
        int batch = i / cols / rows;
        out[(batch * cols + col) * rows + row] = in[i] + (i - shift) / cols;
    }
}
