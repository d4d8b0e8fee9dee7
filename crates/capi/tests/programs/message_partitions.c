/* A partition arrives before the others are ready, though the two sides cut the buffer differently. */
#include "check.h"

enum { PARTS = 6, EACH = 5000 };

/* The sender's first half ends inside the receiver's, which therefore has not arrived until the whole message has. */
static void unequal_lengths_do_not_arrive_early(void) {
    int out[4] = {0}, in[6], arrived;
    MPI_Request send, receive;
    return_errors();
    MPI_Psend_init(out, 2, 2, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, &send);
    MPI_Precv_init(in, 2, 3, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, &receive);
    MPI_Start(&send), MPI_Start(&receive), MPI_Pready(0, send);
    for (int look = 0; look < 10; look++) {
        CHECK_EQ(MPI_Parrived(receive, 0, &arrived), MPI_SUCCESS);
        CHECK(!arrived);
    }
    CHECK_FAILS(MPI_Parrived(receive, 2, &arrived), MPI_ERR_ARG);
    CHECK_FAILS(MPI_Parrived(send, 0, &arrived), MPI_ERR_REQUEST);
    MPI_Pready(1, send), MPI_Wait(&send, MPI_STATUS_IGNORE);
    CHECK_FAILS(MPI_Wait(&receive, MPI_STATUS_IGNORE), MPI_ERR_COUNT);
    MPI_Parrived(receive, 0, &arrived);
    CHECK(arrived);
    MPI_Request_free(&send), MPI_Request_free(&receive);
}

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
    unequal_lengths_do_not_arrive_early();
    return MPI_Finalize();
}
