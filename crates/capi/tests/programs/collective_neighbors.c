/* Neighbourhood collectives in every form, on a ring and on a line, whose ends leave a block alone. */
#include "forms.h"

enum { UNTOUCHED = -1 };

static int in[2], below, above;

/* A rank sends 10 times its rank downwards, and `step` more upwards. */
static void expect(int from_below, int from_above, int step) {
    CHECK_EQ(in[from_below], below == MPI_PROC_NULL ? UNTOUCHED : 10 * below + step);
    CHECK_EQ(in[from_above], above == MPI_PROC_NULL ? UNTOUCHED : 10 * above);
    in[0] = in[1] = UNTOUCHED;
}

int main(void) {
    MPI_Init(NULL, NULL);
    int size = world_size(), out[] = {10 * world_rank(), 10 * world_rank() + 1};
    MPI_Aint forward_bytes[] = {0, sizeof(int)}, backward_bytes[] = {sizeof(int), 0};
    MPI_Datatype types[] = {MPI_INT, MPI_INT};
    in[0] = in[1] = UNTOUCHED;
    for (int periodic = 0; periodic < 2; periodic++) {
        MPI_Comm grid;
        MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &periodic, 0, &grid);
        MPI_Cart_shift(grid, 0, 1, &below, &above);
        for (form = 0; form < FORMS; form++) {
            Integers counts, forward, backward;
            for (int i = 0; i < 2; i++) put(&counts, i, 1), put(&forward, i, i), put(&backward, i, 1 - i);
            void *ones = ARRAY(counts);
            COLLECTIVE(Neighbor_allgather, Ineighbor_allgather, out, 1, MPI_INT, in, 1, MPI_INT, grid);
            expect(0, 1, 0);
            COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv, out, 1, MPI_INT, in, ones, ARRAY(backward), MPI_INT,
                       grid);
            expect(1, 0, 0);
            COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall, out, 1, MPI_INT, in, 1, MPI_INT, grid);
            expect(0, 1, 1);
            COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv, out, ones, ARRAY(forward), MPI_INT, in, ones,
                       ARRAY(backward), MPI_INT, grid);
            expect(1, 0, 1);
            COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw, out, ones, forward_bytes, types, in, ones,
                       backward_bytes, types, grid);
            expect(1, 0, 1);
        }
        MPI_Comm_free(&grid);
    }
    return MPI_Finalize();
}
