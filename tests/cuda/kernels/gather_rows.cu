// Looks up embedding rows.
extern "C" __global__ void gather_rows(const float* table, const int* ids, float* out,
                                       size_t count, size_t dim, size_t rows)
{
    __builtin_assume(blockDim.x == 256);
    __builtin_assume(threadIdx.x <= 255);
    __builtin_assume(gridDim.x <= 4096);
    __builtin_assume(blockIdx.x <= 4095);
    __builtin_assume(count >= 1); __builtin_assume(count <= 65536);
    __builtin_assume(dim >= 1); __builtin_assume(dim <= 4096);
    __builtin_assume(rows >= 1); __builtin_assume(rows <= 50000);
    const size_t step = size_t(gridDim.x) * blockDim.x;
    for (size_t k = size_t(blockIdx.x) * blockDim.x + threadIdx.x; k < count * dim; k += step) {
        size_t id = ids[k / dim];
        if (id >= rows) continue;  // padding
        out[k] = table[id * dim + k % dim];
    }
}
