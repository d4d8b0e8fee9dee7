/* Every rank sends to every other: short blocks, long ones, and puts. In the
 * emulated machine it runs with more ranks than each may have connections. */
#include "check.h"

enum { LONG_COUNT = 17 << 10 };

static int value(int from, int to, int index) { return (from * 64 + to) * LONG_COUNT + index; }

static void all_to_all(int rank, int size, int count) {
    int *out = malloc(size * count * sizeof *out), *in = calloc(size * count, sizeof *in);
    for (int index = 0; index < size * count; index++) out[index] = value(rank, index / count, index % count);
    MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, MPI_COMM_WORLD);
    for (int index = 0; index < size * count; index++) CHECK_EQ(in[index], value(index / count, rank, index % count));
    free(out), free(in);
}

int main(void) {
    int rank, size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    all_to_all(rank, size, 1);
    all_to_all(rank, size, 1000);
    all_to_all(rank, size, LONG_COUNT);

    int *slots = calloc(size, sizeof *slots), own = rank + 1;
    MPI_Win window;
    MPI_Win_create(slots, size * sizeof *slots, sizeof *slots, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    for (int peer = 0; peer < size; peer++) MPI_Put(&own, 1, MPI_INT, peer, rank, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    for (int peer = 0; peer < size; peer++) CHECK_EQ(slots[peer], peer + 1);
    MPI_Win_free(&window);
    free(slots);
    MPI_Finalize();
}
