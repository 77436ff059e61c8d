#define TILE 32
#define ROWS 8

// Transposes a batch of matrices through shared memory. Blocks are numbered in one dimension.
extern "C" __global__ void __launch_bounds__(TILE * ROWS)
tiled_transpose(const float* __restrict__ in, float* __restrict__ out, long long height, long long width)
{
    __builtin_assume(blockDim.x == 256);
    __builtin_assume(gridDim.x <= 65535);
    __builtin_assume(height >= 1); __builtin_assume(height <= 2048);
    __builtin_assume(width >= 1); __builtin_assume(width <= 2048);
    __shared__ float tile[TILE][TILE + 1];
    const long long across = (width + TILE - 1) / TILE, down = (height + TILE - 1) / TILE;
    const long long x0 = blockIdx.x % across * TILE;
    const long long y0 = blockIdx.x / across % down * TILE;
    const long long base = blockIdx.x / (across * down) * height * width;
    const int tx = threadIdx.x % TILE, ty = threadIdx.x / TILE;

    #pragma unroll
    for (int j = 0; j < TILE; j += ROWS)
        if (x0 + tx < width && y0 + ty + j < height)
            tile[ty + j][tx] = in[base + (y0 + ty + j) * width + x0 + tx];
    __syncthreads();

    #pragma unroll
    for (int j = 0; j < TILE; j += ROWS)
        if (y0 + tx < height && x0 + ty + j < width)
            out[base + (x0 + ty + j) * height + y0 + tx] = tile[tx][ty + j];
}
