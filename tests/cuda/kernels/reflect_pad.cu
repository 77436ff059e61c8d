// Pads the rows and columns of each plane by reflection.
typedef unsigned long long index_t;

__device__ __forceinline__ int reflect(int x, int size) {
    if (x < 0) return -x;
    if (x >= size) return 2 * (size - 1) - x;
    return x;
}

extern "C" __global__ void reflect_pad(const float* __restrict__ src, float* __restrict__ dst,
                                       int planes, int rows, int cols, int pad)
{
    __builtin_assume(blockDim.x == 256);
    __builtin_assume(threadIdx.x <= 255);
    __builtin_assume(gridDim.x <= 4096);
    __builtin_assume(blockIdx.x <= 4095);
    __builtin_assume(planes >= 1); __builtin_assume(planes <= 256);
    __builtin_assume(rows >= 4); __builtin_assume(rows <= 512);
    __builtin_assume(cols >= 4); __builtin_assume(cols <= 512);
    __builtin_assume(pad >= 0); __builtin_assume(pad <= 3);
    const index_t out_rows = rows + 2 * pad, out_cols = cols + 2 * pad;
    const index_t total = planes * out_rows * out_cols;
    index_t i = (index_t)blockIdx.x * blockDim.x + threadIdx.x;
    while (i < total) {
        const int x = static_cast<int>(i % out_cols) - pad;
        const int y = static_cast<int>(i / out_cols % out_rows) - pad;
        const index_t plane = i / (out_cols * out_rows);
        dst[i] = src[(plane * rows + reflect(y, rows)) * cols + reflect(x, cols)];
        i += (index_t)gridDim.x * blockDim.x;
    }
}
