/* What the programs that use sessions share. */
#ifndef SESSION_H
#define SESSION_H

#include "check.h"

static inline MPI_Session open_session(void) {
    MPI_Session session;
    CHECK_EQ(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session), MPI_SUCCESS);
    return session;
}

static inline MPI_Comm comm_of(MPI_Session session, const char *set, const char *label) {
    MPI_Group group;
    MPI_Comm comm;
    MPI_Group_from_session_pset(session, set, &group);
    MPI_Comm_create_from_group(group, label, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    return comm;
}

static inline int rank_in(MPI_Comm comm) {
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static inline int size_of(MPI_Comm comm) {
    int size;
    MPI_Comm_size(comm, &size);
    return size;
}

static inline int sum_over(MPI_Comm comm, int term) {
    int sum;
    MPI_Allreduce(&term, &sum, 1, MPI_INT, MPI_SUM, comm);
    return sum;
}

/* A whole use of MPI, as a library would make it. Gives the caller's rank. */
static inline int use_a_session(const char *set, const char *label) {
    MPI_Session session = open_session();
    MPI_Comm comm = comm_of(session, set, label);
    int rank = rank_in(comm), size = size_of(comm);
    CHECK_EQ(sum_over(comm, rank), size * (size - 1) / 2);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    CHECK(session == MPI_SESSION_NULL);
    return rank;
}

static inline void check_world_model(int initialized, int finalized) {
    int flag;
    MPI_Initialized(&flag);
    CHECK_EQ(flag, initialized);
    MPI_Finalized(&flag);
    CHECK_EQ(flag, finalized);
}

/* Frees `info`. */
static inline void check_key(MPI_Info info, const char *key, const char *expected) {
    char value[64];
    int room = sizeof value, flag;
    MPI_Info_get_string(info, key, &room, value, &flag);
    CHECK(flag && !strcmp(value, expected));
    MPI_Info_free(&info);
}

#endif
