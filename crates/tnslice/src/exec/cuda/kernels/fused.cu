// The product of two strided tensors, as fused.rs describes it. A thread sums ROWS by COLUMNS results.

// The terms whose offsets, and staged numbers, a block holds at a time.
#define CHUNK 64

// The tables hold bytes, which saves a multiplication for each load and store.
template <class Element> __device__ inline Element *past(Element *element, Offset bytes) {
    return (Element *)((const char *)element + bytes);
}

extern "C" __global__ void __launch_bounds__(THREADS, 4) fused(const Step step) {
    __shared__ __align__(16) Number staged[IS_STAGED ? CHUNK : 1][COLUMNS];
    __shared__ __align__(16) Offset left_terms[CHUNK], right_terms[CHUNK];
    __shared__ __align__(16) Offset right_columns[COLUMNS], result_columns[COLUMNS];
    const Nest rows = step.nests[0], columns = step.nests[1], terms = step.nests[2], blocks = step.nests[3];

    // Blocks with the same rows are neighbours, so that all but the first find those in the cache.
    const unsigned group_rows = THREADS * ROWS * step.tiles_per_block;
    const unsigned column_tiles = (columns.turns + COLUMNS - 1) / COLUMNS;
    const unsigned row_groups = (rows.turns + group_rows - 1) / group_rows;
    const unsigned first_column = blockIdx.x % column_tiles * COLUMNS;
    const unsigned first_row = blockIdx.x / column_tiles % row_groups * group_rows;
    const unsigned end_row = min(first_row + group_rows, rows.turns);
    const Offsets block = locate(step, blocks, blockIdx.x / column_tiles / row_groups);
    const Number *left = shifted(step.left, step.left_shift) + block.left;
    const Number *right = shifted(step.right, step.right_shift) + block.right;
    Number *result = step.result + block.result;

    if (threadIdx.x < COLUMNS) {
        const Offsets column = locate(step, columns, first_column + threadIdx.x);
        right_columns[threadIdx.x] = column.right * sizeof(Number);
        result_columns[threadIdx.x] = column.result * sizeof(Number);
    }

    for (unsigned tile = first_row; tile < end_row; tile += THREADS * ROWS) {
        Offsets row[ROWS];
        locate<ROWS>(step, rows, tile + threadIdx.x, row);
        Number sums[ROWS][COLUMNS] = {};

        for (unsigned chunk = 0; chunk < terms.turns; chunk += CHUNK) {
            const unsigned count = min(terms.turns - chunk, (unsigned)CHUNK);
            // A lone chunk serves all tiles.
            if (tile == first_row || terms.turns > CHUNK) {
                __syncthreads();
                if (threadIdx.x < CHUNK) {
                    const Offsets term = locate(step, terms, chunk + threadIdx.x);
                    left_terms[threadIdx.x] = term.left * sizeof(Number);
                    right_terms[threadIdx.x] = term.right * sizeof(Number);
                }
                __syncthreads();
                if (IS_STAGED) {
                    const unsigned c = threadIdx.x % COLUMNS;
                    for (unsigned t = threadIdx.x / COLUMNS; t < count; t += THREADS / COLUMNS)
                        staged[t][c] = __ldg(past(right, right_terms[t] + right_columns[c]));
                    __syncthreads();
                }
            }

#pragma unroll 1
            for (unsigned first = 0; first < count; first += TERMS) {
                // All loads come before any use, so that they wait for memory together.
                Number lefts[TERMS][ROWS] = {}, rights[TERMS][ROWS] = {};
#pragma unroll
                for (int t = 0; t < TERMS; t++)
#pragma unroll
                    for (int r = 0; r < ROWS; r++)
                        if (first + t < count) {
                            lefts[t][r] = __ldg(past(left + row[r].left, left_terms[first + t]));
                            if (!IS_STAGED) rights[t][r] = __ldg(past(right + row[r].right, right_terms[first + t]));
                        }
#pragma unroll
                for (int t = 0; t < TERMS; t++)
                    if (first + t < count)
#pragma unroll
                        for (int c = 0; c < COLUMNS; c++)
#pragma unroll
                            for (int r = 0; r < ROWS; r++)
                                multiply_add(sums[r][c], lefts[t][r], IS_STAGED ? staged[first + t][c] : rights[t][r]);
            }
        }

        // A thread past the last row has summed that row again, and may as well store the same numbers.
#pragma unroll
        for (int c = 0; c < COLUMNS; c++) {
            const Offset column = result_columns[c];
            if (first_column + c < columns.turns)
#pragma unroll
                for (int r = 0; r < ROWS; r++) *past(result + row[r].result, column) = sums[r][c];
        }
    }
}
