/* Opening a session and using mpi://SELF need no other rank. Each rank here does both before the next has called MPI.
 * Then the odd ranks make no call until the even ones have used a communicator of their own. Last, they spawn a job
 * that does the same. */
#include "session.h"

#include <fcntl.h>
#include <unistd.h>

enum { CHILDREN = 2 };

/* The ranks signal each other through files, which are named after the launcher's random key. */
static const char *key;

static const char *file_of(const char *event, int rank) {
    static char name[128];
    snprintf(name, sizeof name, "/tmp/rankwire-test-%s-%s-%d", key, event, rank);
    return name;
}

static void tell(const char *event, int rank) { CHECK_EQ(close(creat(file_of(event, rank), 0600)), 0); }

static void await(const char *event, int rank) {
    while (unlink(file_of(event, rank))) usleep(1000);
}

static void use_self(MPI_Session session) {
    int sent = 7, received = 0;
    MPI_Comm self = comm_of(session, "mpi://SELF", "self");
    MPI_Sendrecv(&sent, 1, MPI_INT, 0, 0, &received, 1, MPI_INT, 0, 0, self, MPI_STATUS_IGNORE);
    CHECK_EQ(sum_over(self, received), sent);
    MPI_Comm_free(&self);
}

static void sum_over_even_ranks(MPI_Session session, int size) {
    MPI_Group world, even;
    MPI_Comm comm;
    int range[1][3] = {{0, size - 1, 2}};
    MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
    MPI_Group_range_incl(world, 1, range, &even);
    MPI_Comm_create_from_group(even, "even", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    CHECK_EQ(sum_over(comm, 1), (size + 1) / 2);
    MPI_Comm_free(&comm);
    MPI_Group_free(&even);
    MPI_Group_free(&world);
}

/* A parent's call returns while the last child has only opened its session. */
static void spawn_children(MPI_Session session, char *program) {
    char own_key[64], *arguments[] = {own_key, NULL};
    MPI_Comm all = comm_of(session, "mpi://WORLD", "parents"), children;
    snprintf(own_key, sizeof own_key, "%s-child", key);
    MPI_Comm_spawn(program, arguments, CHILDREN, MPI_INFO_NULL, 0, all, &children, MPI_ERRCODES_IGNORE);
    key = own_key;
    if (rank_in(all) == 0) tell("spawned", CHILDREN - 1);
    CHECK_EQ(sum_over(children, 0), CHILDREN);
    MPI_Comm_disconnect(&children);
    MPI_Comm_free(&all);
}

static void answer_parents(void) {
    MPI_Comm parents;
    MPI_Comm_get_parent(&parents);
    CHECK_EQ(sum_over(parents, 1), 0);
    MPI_Comm_disconnect(&parents);
}

int main(int argc, char **argv) {
    int is_child = argc > 1;
    key = is_child ? argv[1] : getenv("RANKWIRE_KEY");
    /* Another launcher's variables are not known here. */
    if (!key) return use_a_session("mpi://SELF", "self");
    int rank = atoi(getenv("RANKWIRE_RANK")), size = atoi(getenv("RANKWIRE_SIZE"));
    if (rank > 0) await("start", rank);
    MPI_Session session = open_session();
    use_self(session);
    if (rank + 1 < size) tell("start", rank + 1);
    if (is_child && rank + 1 == size) await("spawned", rank);

    if (rank % 2) {
        await("resume", rank);
    } else {
        sum_over_even_ranks(session, size);
        if (rank + 1 < size) tell("resume", rank + 1);
    }
    CHECK_EQ(use_a_session("mpi://WORLD", "all"), rank);
    if (is_child) answer_parents();
    else spawn_children(session, argv[0]);
    return MPI_Session_finalize(&session);
}
