#define NX 96
#define NY 48
#define NZ 6
#define WRAP(i, n) (((i) + (n)) % (n))
#define AT(x, y, z) (((z) * NY + (y)) * NX + (x))
#define LOAD(dx, dy) u[AT(WRAP(x + (dx), NX), WRAP(y + (dy), NY), z)]

/* A five-point stencil on a torus. */
extern "C" __global__ void macro_stencil(const float* u, float* v)
{
    __builtin_assume(blockDim.x == 256);
    __builtin_assume(threadIdx.x <= 255);
    __builtin_assume(gridDim.x <= 4096);
    __builtin_assume(blockIdx.x <= 4095);
    int id = threadIdx.x + blockDim.x * blockIdx.x;
    if (id >= NX * NY * NZ) return;
    int x = id % NX, y = id / NX % NY, z = id / NX / NY;
    v[AT(x, y, z)] = LOAD(-1, 0) + LOAD(1, 0) + LOAD(0, -1) + LOAD(0, 1) - 4.0f * LOAD(0, 0);
}
