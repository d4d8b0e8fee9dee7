/* Threads fence different windows at once. One that has left its fence does not hold up one that is still in its own.
 * ranks: 2 */
#include "check.h"

#include <pthread.h>
#include <unistd.h>

static int rank;

static void *put_and_read_back(void *window) {
    MPI_Win win = *(MPI_Win *)window;
    int sent = 7 + rank, got = 0;
    MPI_Put(&sent, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    MPI_Get(&got, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK_EQ(got, sent);
    return NULL;
}

int main(void) {
    int level, *cell;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    rank = world_rank();
    for (int round = 0; round < 4; round++) {
        MPI_Win wins[2];
        pthread_t early;
        for (int which = 0; which < 2; which++) {
            MPI_Win_allocate(sizeof *cell, sizeof *cell, MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &wins[which]);
            MPI_Win_fence(0, wins[which]);
        }
        /* Each window has one rank dozing in the fence when the other comes. */
        pthread_create(&early, NULL, put_and_read_back, &wins[rank]);
        usleep(50000);
        MPI_Barrier(MPI_COMM_WORLD);
        put_and_read_back(&wins[1 - rank]);
        pthread_join(early, NULL);
        MPI_Win_free(&wins[0]), MPI_Win_free(&wins[1]);
    }
    return MPI_Finalize();
}
