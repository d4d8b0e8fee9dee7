/* Long transfers and nonblocking collectives end while a rank that takes part makes no calls. That rank waits outside MPI,
 * for a file that the other makes once it is done.
 * ranks: 2 */
#include "scratch.h"

enum { LONG = 3 << 20, PATIENCE_IN_MS = 60000 };
#define W MPI_COMM_WORLD
static int rank, from[LONG], into[LONG];

/* Rank 0 starts its part and stays away, and rank 1 waits for its own. */
static void while_rank_0_is_away(MPI_Request *request) {
    if (rank == 0) {
        for (int waited = 0; unlink(path) != 0; waited++) {
            CHECK(waited < PATIENCE_IN_MS);
            usleep(1000);
        }
    }
    MPI_Wait(request, MPI_STATUS_IGNORE);
    if (rank == 1) close(creat(path, 0600));
    MPI_Barrier(W);
}

static void check_and_clear(int times, int plus) {
    for (int i = 0; i < LONG; i++) CHECK_EQ(into[i], times * i + plus);
    memset(into, 0, sizeof into);
}

int main(int argc, char **argv) {
    MPI_Request request;
    MPI_Datatype every_other;
    MPI_Init(&argc, &argv);
    rank = world_rank();
    make_scratch();
    for (int i = 0; i < LONG; i++) from[i] = i + rank;

    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender) MPI_Isend(from, LONG, MPI_INT, !rank, 0, W, &request);
        else MPI_Irecv(into, LONG, MPI_INT, sender, 0, W, &request);
        while_rank_0_is_away(&request);
        if (rank != sender) check_and_clear(1, sender);
    }

    /* Only its sender can pack this. */
    MPI_Type_vector(LONG / 2, 1, 2, MPI_INT, &every_other), MPI_Type_commit(&every_other);
    if (rank == 0) MPI_Send_init(from, 1, every_other, 1, 0, W, &request);
    else MPI_Recv_init(into, LONG / 2, MPI_INT, 0, 0, W, &request);
    MPI_Start(&request);
    while_rank_0_is_away(&request);
    for (int i = 0; i < LONG / 2 && rank == 1; i++) CHECK_EQ(into[i], 2 * i);
    MPI_Request_free(&request), MPI_Type_free(&every_other);

    /* By now the thread has had nothing to do for so long that it sleeps. */
    usleep(1300000);
    MPI_Iallreduce(from, into, LONG, MPI_INT, MPI_SUM, W, &request);
    while_rank_0_is_away(&request);
    check_and_clear(2, 1);

    remove_scratch();
    return MPI_Finalize();
}
