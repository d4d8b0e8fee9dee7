/* A partition arrives before the others are ready, though the two sides cut the buffer differently. */
#include "check.h"

enum { PARTS = 6, EACH = 5000 };

int main(void) {
    static int out[PARTS * EACH], in[PARTS * EACH];
    MPI_Request requests[2];
    MPI_Init(NULL, NULL);
    int rank = world_rank(), right = (rank + 1) % world_size(), left = (rank + world_size() - 1) % world_size();
    MPI_Psend_init(out, PARTS, EACH, MPI_INT, right, 3, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(in, PARTS / 2, 2 * EACH, MPI_INT, left, 3, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
    for (int round = 0; round < 3; round++) {
        int arrived = 0;
        for (int i = 0; i < PARTS * EACH; i++) out[i] = i + rank + round;
        MPI_Startall(2, requests), MPI_Pready_range(4, 5, requests[0]), MPI_Pready(0, requests[0]);
        while (!arrived) MPI_Parrived(requests[1], 2, &arrived);
        CHECK_EQ(in[4 * EACH], 4 * EACH + left + round);
        MPI_Parrived(requests[1], 0, &arrived);
        CHECK(!arrived);
        MPI_Barrier(MPI_COMM_WORLD), MPI_Pready_list(3, (int[]){3, 1, 2}, requests[0]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < PARTS * EACH; i++) CHECK_EQ(in[i], i + left + round);
    }
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
    return MPI_Finalize();
}
