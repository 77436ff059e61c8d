// The transposed convolution's gather, for one output pixel a thread.
extern "C" __global__ void col2im(const float* __restrict__ col, float* __restrict__ im, int C,
                                  int H, int W, int K, int stride, int OH, int OW)
{
    __builtin_assume(blockDim.x == 256);
    __builtin_assume(threadIdx.x <= 255);
    __builtin_assume(gridDim.x <= 4096);
    __builtin_assume(blockIdx.x <= 4095);
    __builtin_assume(C >= 1); __builtin_assume(C <= 64);
    __builtin_assume(H >= 1); __builtin_assume(H <= 128);
    __builtin_assume(W >= 1); __builtin_assume(W <= 128);
    __builtin_assume(K >= 1); __builtin_assume(K <= 7);
    __builtin_assume(stride >= 1); __builtin_assume(stride <= 4);
    __builtin_assume(OH >= 1); __builtin_assume(OH <= 128);
    __builtin_assume(OW >= 1); __builtin_assume(OW <= 128);
    const int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < C * H * W) {
        float sum = 0;
        for (int k = 0; k < K * K; k++) {
            int h = index / W % H - k / K;
            int w = index % W - k % K;
            if (h < 0 || w < 0 || h % stride != 0 || w % stride != 0) continue;
            h /= stride;
            w /= stride;
            if (h < OH && w < OW)
                sum += col[((index / (W * H) * K * K + k) * OH + h) * OW + w];
        }
        im[index] = sum;
    }
}
