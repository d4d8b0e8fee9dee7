/* In a job of more than 32 ranks, a rank looks up an address when it first needs it.
 * ranks: 2 */
#include "cases.h"

static void shift(MPI_Comm comm, int distance) {
    int from = (rank + size - distance) % size, word = -1;
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + distance) % size, 0, &word, 1, MPI_INT, from, 0, comm, NO_STATUS);
    CHECK_EQ(word, from);
}

static MPI_Session session;

/* It runs before the library's own exit handler, which was registered earlier. */
static void talk_after_finalize(void) {
    MPI_Group group;
    MPI_Comm comm;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "after", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    shift(comm, 13);
    MPI_Group_free(&group);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
}

CASE(messages_windows_and_a_late_session, 35, "") {
    int word = -1;
    MPI_Win window;
    shift(W, 5);

    MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, W, &window);
    MPI_Win_fence(0, window);
    MPI_Put(&rank, 1, MPI_INT, (rank + 11) % size, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    CHECK_EQ((word + 11) % size, rank);
    MPI_Win_free(&window);

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    atexit(talk_after_finalize);
}
