// Adds a slice's result to the sums of the slices before it, which have double precision.

extern "C" __global__ void __launch_bounds__(THREADS) accumulate(const Real *root, double *sums, Offset parts) {
    for (Offset part = blockIdx.x * THREADS + threadIdx.x; part < parts; part += gridDim.x * THREADS)
        sums[part] += root[part];
}
