/* A deadlock between a job and one that it spawned is reported.
 * ranks: 2
 * says: deadlock: ranks 0-2 can never go on, rank 2: rank 0 of spawned job 1
 */
#include "check.h"

int main(int argc, char **argv) {
    MPI_Comm other;
    int value;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL)
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
    MPI_Recv(&value, 1, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE); /* HERE */
    return MPI_Finalize();
}
