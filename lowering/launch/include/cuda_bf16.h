// On the host, one header stands in for both of CUDA's headers for 16-bit floats.
#include "cuda_fp16.h"
