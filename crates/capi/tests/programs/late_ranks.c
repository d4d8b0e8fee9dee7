/* Ranks wait out one that sleeps and one that polls in vain, long enough to fall asleep themselves. */
#include "check.h"

#include <unistd.h>

int main(void) {
    MPI_Init(NULL, NULL);
    int is_last = world_rank() == world_size() - 1, word = 0, found = 0;
    if (is_last) usleep(300000);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank() == 0) {
        double start = MPI_Wtime();
        while (!found && MPI_Wtime() - start < 0.3) {
            MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        }
        CHECK(!found);
        for (int rank = 1; rank < world_size(); rank++) MPI_Send(&rank, 1, MPI_INT, rank, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(&word, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    CHECK_EQ(word, world_rank());
    return MPI_Finalize();
}
