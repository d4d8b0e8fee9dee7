/* Long messages from MPI_Alloc_mem's memory, which a receiver on the same host reads directly: at any offset, into any
 * kind of receive, and while the memory is freed and allocated again. */
#include "check.h"

enum { MOST = 5 << 18, ROUNDS = 12 };

static int value(int rank, int round, int index) { return rank * 7919 + round * 104729 + index; }

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int rank = world_rank(), size = world_size(), next = (rank + 1) % size, before = (rank + size - 1) % size;
    int *in = malloc(2 * MOST * sizeof *in);
    for (int round = 0; round < ROUNDS; round++) {
        int *all, skipped = round * 1237, count = 20000 + round * (MOST / ROUNDS - 2000), stride = 1 + (round % 3 == 1);
        int room = round % 3 == 2 ? count - 1001 : count;
        /* Every fourth is too large to be kept once it is freed. */
        MPI_Alloc_mem(round % 4 ? (skipped + count) * (MPI_Aint)sizeof *all : 40 << 20, MPI_INFO_NULL, &all);
        int *out = all + skipped;
        for (int i = 0; i < count; i++) out[i] = value(rank, round, i);
        MPI_Datatype type;
        MPI_Request send;
        MPI_Type_vector(room, 1, stride, MPI_INT, &type), MPI_Type_commit(&type);
        in[room * stride] = -1;
        MPI_Isend(out, count, MPI_INT, next, 0, MPI_COMM_WORLD, &send);
        if (round % 2) MPI_Probe(before, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_FAILS(MPI_Recv(in, 1, type, before, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                    room < count ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
        CHECK_EQ(MPI_Wait(&send, MPI_STATUS_IGNORE), MPI_SUCCESS);
        for (int i = 0; i < room; i++) CHECK_EQ(in[i * stride], value(before, round, i));
        CHECK_EQ(in[room * stride], -1);

        MPI_Reduce(out, in, count, MPI_INT, MPI_MAX, round % size, MPI_COMM_WORLD);
        for (int i = 0; i < count && rank == round % size; i++) CHECK_EQ(in[i], value(size - 1, round, i));
        MPI_Type_free(&type), MPI_Free_mem(all);
    }
    free(in);
    return MPI_Finalize();
}
