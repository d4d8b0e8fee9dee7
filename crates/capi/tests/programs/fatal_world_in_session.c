/* MPI_COMM_WORLD is not part of a session. That is noticed until the job is connected, so one rank never joins it.
 * ranks: 2
 * says: MPI_Barrier, needs MPI_Init */
#include "session.h"

#include <unistd.h>

int main(void) {
    if (atoi(getenv("RANKWIRE_RANK")) == 1) pause();
    MPI_Session session = open_session();
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Session_finalize(&session);
}
