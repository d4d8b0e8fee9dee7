/* A connection that a session makes after MPI_Finalize is ended in good order when the process exits.
 * ranks: 1 */
#include "session.h"

int main(int argc, char **argv) {
    char port[MPI_MAX_PORT_NAME] = "";
    int word = 0;
    MPI_Comm first, second;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&first);
    if (first != MPI_COMM_NULL) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Send(port, sizeof port, MPI_CHAR, 0, 0, first);
        MPI_Comm_disconnect(&first);
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &second);
        MPI_Recv(&word, 1, MPI_INT, 0, 0, second, MPI_STATUS_IGNORE);
        CHECK_EQ(word, 42);
        return MPI_Finalize();
    }
    MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &first, MPI_ERRCODES_IGNORE);
    MPI_Recv(port, sizeof port, MPI_CHAR, 0, 0, first, MPI_STATUS_IGNORE);
    MPI_Comm_disconnect(&first);
    MPI_Finalize();

    MPI_Session session = open_session();
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, comm_of(session, "mpi://SELF", "late"), &second);
    word = 42;
    MPI_Send(&word, 1, MPI_INT, 0, 0, second);
    return MPI_Session_finalize(&session);
}
