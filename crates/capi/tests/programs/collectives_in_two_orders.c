/* The standard forbids it, but programs for other MPIs start nonblocking collectives in any order among the blocking. */
#include "check.h"

enum { LONG = 5000 };

int main(void) {
    static int in[LONG], early[LONG], late[LONG];
    MPI_Init(NULL, NULL);
    int rank = world_rank(), size = world_size();
    for (int i = 0; i < LONG; i++) in[i] = rank + i;
    /* Enough communicators for their slots to be used again, by others that have had more rounds of either kind. */
    for (int round = 0; round < 80; round++) {
        int count = round % 4 ? 1 : LONG, is_first = round % size == rank;
        MPI_Comm comm;
        MPI_Request request;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        if (is_first) MPI_Iallreduce(in, early, count, MPI_INT, MPI_MAX, comm, &request);
        MPI_Allreduce(in, late, count, MPI_INT, MPI_MIN, comm);
        if (!is_first) MPI_Iallreduce(in, early, count, MPI_INT, MPI_MAX, comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(early[count - 1] == size + count - 2 && late[count - 1] == count - 1);
        for (int more = 0; more < round % 5; more++) {
            MPI_Iallreduce(in + more + 1, early, 1, MPI_INT, MPI_MIN, comm, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
            CHECK_EQ(early[0], more + 1);
        }
        MPI_Comm_free(&comm);
    }
    return MPI_Finalize();
}
