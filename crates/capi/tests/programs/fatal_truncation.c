/* A message that does not fit is reported with both sizes.
 * ranks: 2
 * says: rankwire: rank 0, MPI_Recv, 96 bytes from rank 1, tag 4, buffer of 24
 */
#include "check.h"

int main(void) {
    double values[12] = {0};
    MPI_Init(NULL, NULL);
    if (world_rank() == 1) MPI_Send(values, 12, MPI_DOUBLE, 0, 4, MPI_COMM_WORLD);
    else MPI_Recv(values, 3, MPI_DOUBLE, 1, 4, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* HERE */
    return MPI_Finalize();
}
