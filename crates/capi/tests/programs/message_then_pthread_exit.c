/* A process whose main thread leaves by pthread_exit ends only if no thread of the library is left.
 * ranks: 2 */
#include "check.h"

#include <pthread.h>

enum { BYTES = 128 << 10, ROUNDS = 4 };

int main(void) {
    MPI_Init(NULL, NULL);
    int rank = world_rank();
    char *buffer = calloc(1, BYTES);
    /* Long ones, so that a transport keeps their registration. */
    for (int round = 1; round <= ROUNDS; round++) {
        if (rank == 0) {
            buffer[BYTES - 1] = round;
            MPI_Send(buffer, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(buffer, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK_EQ(buffer[BYTES - 1], round);
        }
    }
    MPI_Finalize();
    free(buffer);
    pthread_exit(NULL);
}
