#pragma once

// The sizes of a batch of images, stored in the order batch, channel, row, column.
struct Shape {
    int batch, channels, height, width;

    __host__ __device__ int size() const { return batch * channels * height * width; }
};

constexpr int THREADS = 256;

inline int blocks_for(int elements) { return (elements + THREADS - 1) / THREADS; }
