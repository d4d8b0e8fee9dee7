/* The death of a spawned rank ends its parents' job too, and is named as the cause.
 * says: rank 0 of spawned job 1, SIGKILL
 */
#include "check.h"
#include <signal.h>

int main(int argc, char **argv) {
    MPI_Comm other;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) raise(SIGKILL);
    MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
    MPI_Barrier(other);
    return MPI_Finalize();
}
