/* Uses each kind of shared memory: inboxes, rings, the buffers of long messages, and slots. */
#include "../programs/check.h"

#define W MPI_COMM_WORLD

enum { MOST_RANKS = 32, LONG = 1 << 16, SUMS = 100, ROUNDS = 20 };
static int out[LONG], in[LONG];

int main(void) {
    MPI_Request requests[2 * MOST_RANKS];
    MPI_Init(NULL, NULL);
    int rank = world_rank(), size = world_size(), next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int i = 0; i < LONG; i++) out[i] = i + rank;

    for (int peer = 0; peer < size; peer++) {
        MPI_Irecv(in + peer, 1, MPI_INT, peer, 0, W, requests + peer);
        MPI_Isend(out + peer, 1, MPI_INT, peer, 0, W, requests + size + peer);
    }
    MPI_Waitall(2 * size, requests, MPI_STATUSES_IGNORE);
    for (int peer = 0; peer < size; peer++) CHECK_EQ(in[peer], rank + peer);

    for (int round = 0; round < ROUNDS; round++) {
        in[LONG - 1] = 0;
        MPI_Sendrecv(out, LONG, MPI_INT, next, 0, in, LONG, MPI_INT, previous, 0, W, MPI_STATUS_IGNORE);
        CHECK_EQ(in[LONG - 1], LONG - 1 + previous);
    }

    MPI_Allreduce(out, in, SUMS, MPI_INT, MPI_SUM, W);
    for (int i = 0; i < SUMS; i++) CHECK_EQ(in[i], i * size + size * (size - 1) / 2);
    return MPI_Finalize();
}
