/* MPI_COMM_WORLD is not part of a session.
 * ranks: 2
 * says: MPI_Barrier, needs MPI_Init */
#include "session.h"

int main(void) {
    MPI_Session session = open_session();
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Session_finalize(&session);
}
