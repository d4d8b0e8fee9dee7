/* A program that has only sessions: their process sets, buffers, error handlers and threads. */
#include "session.h"

#include <pthread.h>

enum { LONG = 100000, THREADS = 3 };
static int in[LONG], out[LONG];

static void every_process_set_gives_a_communicator(MPI_Session session, MPI_Comm all) {
    int count;
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count);
    CHECK_EQ(count, 3);
    for (int n = 0; n < count; n++) {
        char name[MPI_MAX_PSET_NAME_LEN], size[16];
        int needed = 0, room = 4, likeness;
        MPI_Info info;
        MPI_Comm comm, part;
        MPI_Session_get_nth_pset(session, MPI_INFO_NULL, n, &needed, NULL);
        MPI_Session_get_nth_pset(session, MPI_INFO_NULL, n, &room, name);
        CHECK(strlen(name) == 3 && room == needed);
        MPI_Session_get_nth_pset(session, MPI_INFO_NULL, n, &room, name);
        CHECK_EQ(strlen(name) + 1, needed);

        comm = comm_of(session, name, "set");
        sprintf(size, "%d", sum_over(comm, 1));
        MPI_Session_get_pset_info(session, name, &info);
        check_key(info, "mpi_size", size);

        MPI_Info_create(&info);
        MPI_Info_set(info, "mpi_pset_name", name);
        MPI_Comm_split_type(all, MPI_COMM_TYPE_RESOURCE_GUIDED, 0, info, &part);
        MPI_Comm_compare(comm, part, &likeness);
        CHECK_EQ(likeness, MPI_CONGRUENT);
        MPI_Info_free(&info), MPI_Comm_free(&part), MPI_Comm_free(&comm);
    }
}

static void two_groups_are_connected(MPI_Comm all) {
    MPI_Group everyone, sides[2];
    MPI_Comm inter;
    int side = rank_in(all) > 0;
    MPI_Comm_group(all, &everyone);
    MPI_Group_incl(everyone, 1, (int[]){0}, &sides[0]);
    MPI_Group_difference(everyone, sides[0], &sides[1]);
    MPI_Intercomm_create_from_groups(sides[side], 0, sides[!side], 0, "two", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &inter);
    if (size_of(all) > 1) {
        CHECK_EQ(sum_over(inter, 1), side ? 1 : size_of(all) - 1);
        MPI_Comm_free(&inter);
    }
    CHECK(inter == MPI_COMM_NULL);
    MPI_Group_free(&everyone), MPI_Group_free(&sides[0]), MPI_Group_free(&sides[1]);
}

static void a_buffer_serves_only_its_own_session(MPI_Session session, MPI_Comm all) {
    static char room[sizeof out + MPI_BSEND_OVERHEAD];
    MPI_Session other = open_session();
    MPI_Comm foreign = comm_of(other, "mpi://SELF", "foreign"), copy;
    int rank = rank_in(all), size = size_of(all), bytes;
    void *address;
    MPI_Request flush;
    MPI_Session_attach_buffer(session, room, sizeof room);
    MPI_Comm_set_errhandler(foreign, MPI_ERRORS_RETURN);
    CHECK_FAILS(MPI_Bsend(out, 1, MPI_INT, 0, 0, foreign), MPI_ERR_BUFFER);

    MPI_Comm_dup(all, &copy);
    out[LONG - 1] = rank;
    MPI_Bsend(out, LONG, MPI_INT, (rank + 1) % size, 0, copy);
    MPI_Session_iflush_buffer(session, &flush);
    MPI_Recv(in, LONG, MPI_INT, MPI_ANY_SOURCE, 0, copy, MPI_STATUS_IGNORE);
    CHECK_EQ(in[LONG - 1], (rank + size - 1) % size);
    MPI_Wait(&flush, MPI_STATUS_IGNORE);
    MPI_Session_flush_buffer(session);
    MPI_Session_detach_buffer(session, &address, &bytes);
    CHECK(address == room && bytes == sizeof room);
    MPI_Comm_free(&copy), MPI_Comm_free(&foreign), MPI_Session_finalize(&other);
}

static MPI_Session blamed;
static int heard;

static void hear(MPI_Session *session, int *code, ...) {
    blamed = *session, heard = *code;
}

static void errors_go_to_the_handler_of_the_session(void) {
    MPI_Errhandler handler, found;
    MPI_Session session;
    MPI_Group group;
    MPI_Info info;
    MPI_Session_create_errhandler(hear, &handler);
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "many");
    CHECK_FAILS(MPI_Session_init(info, handler, &session), MPI_ERR_INFO_VALUE);
    CHECK(blamed == MPI_SESSION_NULL && heard == MPI_ERR_INFO_VALUE);
    MPI_Info_free(&info);

    MPI_Session_init(MPI_INFO_NULL, handler, &session);
    MPI_Session_get_errhandler(session, &found);
    CHECK(found == handler);
    MPI_Errhandler_free(&found), MPI_Errhandler_free(&handler);
    CHECK_FAILS(MPI_Group_from_session_pset(session, "mpi://NOTHING", &group), MPI_ERR_ARG);
    CHECK(blamed == session && heard == MPI_ERR_ARG && group == MPI_GROUP_NULL);
    MPI_Session_call_errhandler(session, MPI_ERR_OTHER);
    MPI_Session_set_errhandler(session, MPI_ERRORS_RETURN);
    CHECK_FAILS(MPI_Session_get_num_psets(session, MPI_INFO_NULL, NULL), MPI_ERR_ARG);
    CHECK_EQ(heard, MPI_ERR_OTHER);
    MPI_Session_finalize(&session);
}

static void *library(void *label) {
    use_a_session("mpi://WORLD", label);
    use_a_session("mpi://WORLD", label);
    return NULL;
}

/* The memory of a send whose request was freed is the program's again once MPI no longer runs. */
static void the_last_session_finishes_its_sends(void) {
    MPI_Session session = open_session();
    MPI_Comm all = comm_of(session, "mpi://WORLD", "last");
    MPI_Request request;
    int rank = rank_in(all);
    out[LONG - 1] = 42;
    if (rank + 1 < size_of(all)) {
        MPI_Isend(out, LONG, MPI_INT, rank + 1, 0, all, &request);
        MPI_Request_free(&request);
    }
    if (rank > 0) {
        MPI_Recv(in, LONG, MPI_INT, rank - 1, 0, all, MPI_STATUS_IGNORE);
        CHECK_EQ(in[LONG - 1], 42);
    }
    MPI_Comm_free(&all), MPI_Session_finalize(&session);
    out[LONG - 1] = 0;
}

int main(void) {
    static char labels[THREADS][2] = {"a", "b", "c"};
    pthread_t threads[THREADS];
    MPI_Session session;
    MPI_Comm all;
    MPI_Info info;
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, library, labels[i]);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);

    session = open_session();
    all = comm_of(session, "mpi://WORLD", "all");
    check_world_model(0, 0);
    MPI_Session_get_info(session, &info);
    check_key(info, "thread_level", "MPI_THREAD_MULTIPLE");
    every_process_set_gives_a_communicator(session, all);
    two_groups_are_connected(all);
    a_buffer_serves_only_its_own_session(session, all);
    errors_go_to_the_handler_of_the_session();
    MPI_Comm_free(&all), MPI_Session_finalize(&session);
    the_last_session_finishes_its_sends();

    /* No other rank need open a session for this one to. */
    if (use_a_session("mpi://WORLD", "again") % 2) use_a_session("mpi://SELF", "odd");
    check_world_model(0, 0);
    return 0;
}
