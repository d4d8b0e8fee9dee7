/* 100,000 communicators live at once, and keep their messages apart. Most are of one rank, to keep the test short
 * where ranks outnumber cores. */
#include "check.h"

enum { COUNT = 100000, SHARED_EVERY = 100 };

static MPI_Comm comms[COUNT];

int main(void) {
    MPI_Init(NULL, NULL);
    for (int i = 0; i < COUNT; i++) {
        CHECK_EQ(MPI_Comm_dup(i % SHARED_EVERY ? MPI_COMM_SELF : MPI_COMM_WORLD, &comms[i]), MPI_SUCCESS);
    }
    static int numbers[COUNT / SHARED_EVERY];
    static MPI_Request requests[COUNT / SHARED_EVERY];
    for (int i = 0; i < COUNT / SHARED_EVERY; i++) {
        numbers[i] = i;
        MPI_Isend(&numbers[i], 1, MPI_INT, (world_rank() + 1) % world_size(), 0, comms[i * SHARED_EVERY], &requests[i]);
    }
    for (int i = COUNT / SHARED_EVERY; i--;) {
        int number = -1;
        MPI_Recv(&number, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i * SHARED_EVERY], MPI_STATUS_IGNORE);
        CHECK_EQ(number, i);
    }
    CHECK_EQ(MPI_Waitall(COUNT / SHARED_EVERY, requests, MPI_STATUSES_IGNORE), MPI_SUCCESS);
    for (int i = 0; i < COUNT; i++) CHECK_EQ(MPI_Comm_free(&comms[i]), MPI_SUCCESS);
    return MPI_Finalize();
}
