/* Sessions before, beside, across the end of, and after the world model. */
#include "session.h"

#include <pthread.h>
#include <unistd.h>

static MPI_Comm lasting;

static void *answer(void *unused) {
    int asked;
    MPI_Recv(&asked, 1, MPI_INT, 1, 0, lasting, MPI_STATUS_IGNORE);
    MPI_Send(&asked, 1, MPI_INT, 1, 0, lasting);
    return unused;
}

/* Rank 1 finalizes only once a thread of rank 0, which is finalizing, has answered it. */
static void finalize_while_a_session_works(int rank, int size) {
    pthread_t thread;
    int word = 5;
    if (rank == 0 && size > 1) pthread_create(&thread, NULL, answer, NULL);
    if (rank == 1) {
        usleep(20000);
        MPI_Sendrecv_replace(&word, 1, MPI_INT, 0, 0, 0, 0, lasting, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
    if (rank == 0 && size > 1) pthread_join(thread, NULL);
}

/* A rank that has done its part does not take its link away from one that still receives from any source. */
static void gather_at_leisure(void) {
    MPI_Session session = open_session();
    MPI_Comm all = comm_of(session, "mpi://WORLD", "after");
    int rank = rank_in(all), size = size_of(all), word = 1;
    if (rank == size - 1) usleep(120000);
    if (rank > 0) MPI_Send(&word, 1, MPI_INT, 0, 0, all);
    for (int i = 1; rank == 0 && i < size; i++) MPI_Recv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, all, MPI_STATUS_IGNORE);
    MPI_Comm_free(&all), MPI_Session_finalize(&session);
}

int main(void) {
    int rank = use_a_session("mpi://WORLD", "before"), level;
    MPI_Session session;
    MPI_Init(NULL, NULL);
    MPI_Query_thread(&level);
    CHECK(level == MPI_THREAD_SINGLE && rank == world_rank());
    if (rank == 0) use_a_session("mpi://SELF", "beside");
    check_world_model(1, 0);

    session = open_session();
    lasting = comm_of(session, "mpi://WORLD", "across");
    finalize_while_a_session_works(rank, world_size());
    check_world_model(1, 1);
    CHECK_EQ(sum_over(lasting, 1), size_of(lasting));
    MPI_Comm_free(&lasting), MPI_Session_finalize(&session);
    gather_at_leisure();
    return 0;
}
