/* Receives into memory that nothing has written, in each way that data arrives. `valgrind.rs` runs it under memcheck,
 * which must see that the memory has been written. */
#include "check.h"

static void exchange(int count, int rank, int next, int previous) {
    int *out = malloc(count * sizeof *out), *in = malloc(count * sizeof *in), *least = malloc(count * sizeof *least);
    MPI_Status status;
    for (int index = 0; index < count; index++) out[index] = index + rank;
    MPI_Sendrecv(out, count, MPI_INT, next, 0, in, count, MPI_INT, previous, 0, MPI_COMM_WORLD, &status);
    CHECK_EQ(status.MPI_SOURCE, previous);
    for (int index = 0; index < count; index++) CHECK_EQ(in[index], index + previous);
    MPI_Allreduce(out, least, count, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    for (int index = 0; index < count; index++) CHECK_EQ(least[index], index);
    free(out), free(in), free(least);
}

static void fetch(int rank, int next) {
    int *fetched = malloc(sizeof *fetched);
    MPI_Win window;
    MPI_Win_create(&rank, sizeof rank, sizeof rank, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Get(fetched, 1, MPI_INT, next, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    CHECK_EQ(*fetched, next);
    MPI_Win_free(&window);
    free(fetched);
}

int main(void) {
    MPI_Init(NULL, NULL);
    int rank = world_rank(), next = (rank + 1) % world_size(), previous = (rank + world_size() - 1) % world_size();
    for (int count = 1; count <= 1 << 15; count <<= 5) exchange(count, rank, next, previous);
    fetch(rank, next);
    return MPI_Finalize();
}
