/* A crash ends the ranks that wait for the crashed one, and is named as the cause.
 * ranks: 3
 * says: rank 2, SIGSEGV
 */
#include "check.h"

#include <signal.h>

int main(void) {
    int word = 0;
    MPI_Init(NULL, NULL);
    if (world_rank() == 2) raise(SIGSEGV);
    MPI_Bcast(&word, 1, MPI_INT, 2, MPI_COMM_WORLD);
    return MPI_Finalize();
}
