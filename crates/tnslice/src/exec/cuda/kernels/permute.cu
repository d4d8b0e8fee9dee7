// Moves a tensor to another layout, as permute.rs describes it. A thread moves ELEMENTS numbers of each tile.

#define TILE (THREADS * ELEMENTS)
// The numbers in one row of shared memory's banks.
#define BANK_ROW (128 / (unsigned)sizeof(Number))

// Leaves gaps, so that places a power of two apart fall in different banks.
__device__ constexpr unsigned padded(unsigned place) {
    return place + place / BANK_ROW + place / (BANK_ROW * BANK_ROW);
}

extern "C" __global__ void __launch_bounds__(THREADS) permute(const Step step) {
    __shared__ Number held[padded(TILE)];
    const Nest reads = step.nests[0], writes = step.nests[1], tiles = step.nests[2];
    const Number *source = shifted(step.left, step.left_shift);
    Offsets read[ELEMENTS], write[ELEMENTS];
    locate<ELEMENTS>(step, reads, threadIdx.x, read);
    locate<ELEMENTS>(step, writes, threadIdx.x, write);

    const unsigned first = blockIdx.x * step.tiles_per_block, end = min(first + step.tiles_per_block, tiles.turns);
    for (unsigned turn = first; turn < end; turn++) {
        const Offsets tile = locate(step, tiles, turn);
        Number numbers[ELEMENTS];
#pragma unroll
        for (int i = 0; i < ELEMENTS; i++) numbers[i] = __ldg(source + tile.left + read[i].left);
        __syncthreads();
#pragma unroll
        for (int i = 0; i < ELEMENTS; i++) held[padded(threadIdx.x + i * THREADS)] = numbers[i];
        __syncthreads();
#pragma unroll
        for (int i = 0; i < ELEMENTS; i++)
            if (threadIdx.x + i * THREADS < writes.turns)
                step.result[tile.result + write[i].result] = held[padded((unsigned)write[i].right)];
    }
}
