// Older versions of clang's wrapper include this header, which CUDA 13 no longer has.
