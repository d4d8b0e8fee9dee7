/* A rank that returns 0 without finalizing fails the job.
 * ranks: 3
 * says: rank 2, MPI_Finalize
 */
#include "check.h"

int main(void) {
    MPI_Init(NULL, NULL);
    if (world_rank() == 2) return 0;
    return MPI_Finalize();
}
