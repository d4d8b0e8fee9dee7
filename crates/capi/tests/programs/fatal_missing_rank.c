/* A send to the rank after the last.
 * ranks: 2
 * says: rankwire: rank 0, MPI_Send, no rank 2
 */
#include "check.h"

int main(void) {
    MPI_Init(NULL, NULL);
    if (world_rank() == 0) MPI_Send("x", 1, MPI_CHAR, world_size(), 0, MPI_COMM_WORLD); /* HERE */
    return MPI_Finalize();
}
