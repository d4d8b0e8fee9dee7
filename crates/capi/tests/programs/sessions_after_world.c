/* A world model without locks gives a session the thread level that it asks for, and leaves MPI fit for later ones. */
#include "session.h"

static void check_level(const char *wanted, const char *expected) {
    MPI_Session session;
    MPI_Info info;
    MPI_Info_create(&info);
    if (wanted) MPI_Info_set(info, "thread_level", wanted);
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Info_free(&info);
    MPI_Session_get_info(session, &info);
    check_key(info, "thread_level", expected);
    MPI_Session_finalize(&session);
}

int main(void) {
    MPI_Init(NULL, NULL);
    int rank = world_rank(), count;
    return_errors();
    CHECK_FAILS(MPI_Session_get_num_psets(MPI_SESSION_NULL, MPI_INFO_NULL, &count), MPI_ERR_SESSION);
    if (rank == 1) {
        check_level(NULL, "MPI_THREAD_SINGLE");
        check_level("MPI_THREAD_MULTIPLE", "MPI_THREAD_MULTIPLE");
    }
    MPI_Finalize();
    CHECK_EQ(use_a_session("mpi://WORLD", "after"), rank);
    if (rank == 0) use_a_session("mpi://SELF", "alone");
    return 0;
}
