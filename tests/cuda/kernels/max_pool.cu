// Max pooling over NCHW, in the manner of Caffe.
#define KERNEL_LOOP(i, n) \
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += blockDim.x * gridDim.x)

extern "C" __global__ void max_pool(const int count, const float* bottom, const int channels,
    const int height, const int width, const int pooled_h, const int pooled_w, float* top) {
  __builtin_assume(blockDim.x == 256);
  __builtin_assume(threadIdx.x <= 255);
  __builtin_assume(gridDim.x <= 4096);
  __builtin_assume(blockIdx.x <= 4095);
  __builtin_assume(count >= 1); __builtin_assume(count <= 268435456);
  __builtin_assume(channels >= 1); __builtin_assume(channels <= 512);
  __builtin_assume(height >= 2); __builtin_assume(height <= 256);
  __builtin_assume(width >= 2); __builtin_assume(width <= 256);
  __builtin_assume(pooled_h >= 1); __builtin_assume(pooled_h <= 128);
  __builtin_assume(pooled_w >= 1); __builtin_assume(pooled_w <= 128);
  KERNEL_LOOP(index, count) {
    const int pw = index % pooled_w;
    const int ph = (index / pooled_w) % pooled_h;
    const int c = (index / pooled_w / pooled_h) % channels;
    const int n = index / pooled_w / pooled_h / channels;
    const float* slice = bottom + (n * channels + c) * height * width;  // one image plane
    float best = slice[ph * 2 * width + pw * 2];
    best = fmaxf(best, slice[ph * 2 * width + pw * 2 + 1]);
    best = fmaxf(best, slice[(ph * 2 + 1) * width + pw * 2]);
    best = fmaxf(best, slice[(ph * 2 + 1) * width + pw * 2 + 1]);
    top[index] = best;
  }
}
