/* Calls that find their own work done still move what else is pending.
 * ranks: 2 */
#include "check.h"

#include <unistd.h>

enum { LONG = 1 << 18 };
static int rank, from[LONG], into[LONG];

/* Rank 0 tends to come last, and so finds the other's share of each reduction already there. */
static void a_loop_of_reductions_matches_a_synchronous_send(int blocking) {
    MPI_Request message, reduction;
    int done = 0, any = 0, rounds = 0;
    if (rank == 0) MPI_Irecv(into, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &message);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) MPI_Issend(from, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &message);
    for (; !any && rounds < 50; rounds++) {
        if (rank == 0) usleep(2000);
        else MPI_Test(&message, &done, MPI_STATUS_IGNORE);
        if (blocking) MPI_Allreduce(&done, &any, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
        else {
            MPI_Iallreduce(&done, &any, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD, &reduction);
            MPI_Wait(&reduction, MPI_STATUS_IGNORE);
        }
    }
    CHECK(any);
    MPI_Wait(&message, MPI_STATUS_IGNORE);
}

static void a_buffered_send_that_was_received_frees_its_room(void) {
    static char attached[sizeof from + MPI_BSEND_OVERHEAD];
    void *detached;
    int bytes;
    MPI_Buffer_attach(attached, sizeof attached);
    for (int round = 0; round < 3; round++) {
        if (rank == 0) MPI_Bsend(from, LONG, MPI_INT, 1, 0, MPI_COMM_WORLD), usleep(50000);
        for (int i = 0; rank == 1 && i < 100; i++) MPI_Send(from, 1, MPI_INT, 0, 1, MPI_COMM_WORLD);
        if (rank == 1) MPI_Recv(into, LONG, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    for (int i = 0; rank == 0 && i < 300; i++) MPI_Recv(into, 1, MPI_INT, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Buffer_detach(&detached, &bytes);
}

int main(void) {
    MPI_Init(NULL, NULL);
    rank = world_rank();
    a_loop_of_reductions_matches_a_synchronous_send(1);
    a_loop_of_reductions_matches_a_synchronous_send(0);
    a_buffered_send_that_was_received_frees_its_room();
    return MPI_Finalize();
}
