/* The handler of each kind of object throws, from a call that fails and from one that asks for it. MPI goes on. */
#include "../programs/check.h"

template <typename Object> static void raise_it(Object *, int *code, ...) { throw *code; }

#define CHECK_THROWS(call, expected) \
    try { \
        call; \
        CHECK(!"it threw"); \
    } catch (int code) { \
        CHECK_FAILS(code, expected); \
    }

int main() {
    int provided, sent[2] = {7, 8}, got = 0;
    MPI_Errhandler handler;
    MPI_Request request;
    MPI_Session session;
    MPI_Group group;
    MPI_File file;
    MPI_Win window;
    /* At this level a lock that an exception left held would stop the next call. */
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);

    MPI_Comm_create_errhandler(raise_it<MPI_Comm>, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    CHECK_THROWS(MPI_Send(sent, 1, MPI_INT, 99, 0, MPI_COMM_WORLD), MPI_ERR_RANK);
    CHECK_THROWS(MPI_Bcast(sent, 1, MPI_INT, 99, MPI_COMM_WORLD), MPI_ERR_ROOT);
    CHECK_THROWS(MPI_Comm_call_errhandler(MPI_COMM_WORLD, MPI_ERR_OTHER), MPI_ERR_OTHER);
    MPI_Irecv(&got, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
    MPI_Send(sent, 2, MPI_INT, 0, 0, MPI_COMM_WORLD);
    CHECK_THROWS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);

    MPI_Win_create_errhandler(raise_it<MPI_Win>, &handler);
    MPI_Win_create(&got, sizeof got, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_set_errhandler(window, handler);
    CHECK_THROWS(MPI_Put(sent, 1, MPI_INT, 0, 0, 1, MPI_INT, window), MPI_ERR_RMA_SYNC);
    CHECK_THROWS(MPI_Win_call_errhandler(window, MPI_ERR_OTHER), MPI_ERR_OTHER);
    MPI_Win_free(&window);

    MPI_File_create_errhandler(raise_it<MPI_File>, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    CHECK_THROWS(MPI_File_open(MPI_COMM_WORLD, "/no/file", MPI_MODE_RDONLY, MPI_INFO_NULL, &file), MPI_ERR_NO_SUCH_FILE);
    CHECK_THROWS(MPI_File_call_errhandler(MPI_FILE_NULL, MPI_ERR_OTHER), MPI_ERR_OTHER);

    MPI_Session_create_errhandler(raise_it<MPI_Session>, &handler);
    MPI_Session_init(MPI_INFO_NULL, handler, &session);
    CHECK_THROWS(MPI_Group_from_session_pset(session, "no set", &group), MPI_ERR_ARG);
    CHECK_THROWS(MPI_Session_call_errhandler(session, MPI_ERR_OTHER), MPI_ERR_OTHER);
    MPI_Session_finalize(&session);

    MPI_Sendrecv(sent + 1, 1, MPI_INT, 0, 0, &got, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQ(got, 8);
    return MPI_Finalize();
}
