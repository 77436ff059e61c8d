constexpr int kHeads = 12;
constexpr int kHeadDim = 80;
using idx_t = long;

// [tokens, 3, heads, dim] to three of [heads, tokens, dim].
extern "C" __global__ void split_qkv(const float* qkv, float* q, float* k, float* v, idx_t tokens)
{
    __builtin_assume(blockDim.x == 256);
    __builtin_assume(threadIdx.x <= 255);
    __builtin_assume(gridDim.x <= 4096);
    __builtin_assume(blockIdx.x <= 4095);
    __builtin_assume(tokens >= 1); __builtin_assume(tokens <= 65536);
    for (idx_t i = (idx_t)(blockIdx.x) * blockDim.x + threadIdx.x; i < tokens * kHeads * kHeadDim;
         i += (idx_t)(gridDim.x) * blockDim.x) {
        const idx_t d = i % kHeadDim, t = i / kHeadDim % tokens, h = i / kHeadDim / tokens;
        const float* row = qkv + t * 3 * kHeads * kHeadDim + h * kHeadDim;
        q[i] = row[d];
        k[i] = row[kHeads * kHeadDim + d];
        v[i] = row[2 * kHeads * kHeadDim + d];
    }
}

// There is nothing to gain here.
extern "C" __global__ void scale(float* x, float by, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= by;
}
