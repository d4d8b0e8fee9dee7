/* Long transfers and nonblocking collectives end while a rank that takes part makes no calls. That rank waits outside MPI,
 * for a file that the other makes once it is done.
 * ranks: 2 */
#include "scratch.h"

#include <signal.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

enum { LONG = 3 << 20, PATIENCE_IN_MS = 60000 };
#define W MPI_COMM_WORLD
static int rank, from[LONG], into[LONG];

static void await_file(void) {
    for (int waited = 0; unlink(path) != 0; waited++) {
        CHECK(waited < PATIENCE_IN_MS);
        usleep(1000);
    }
}

static void tell_rank_1(int number) {
    if (number == SIGALRM && world_rank() == 0) close(creat(path, 0600));
}

/* Rank 0 starts its part and stays away, and rank 1 waits for its own. */
static void while_rank_0_is_away(MPI_Request *request) {
    if (rank == 0) await_file();
    MPI_Wait(request, MPI_STATUS_IGNORE);
    if (rank == 1) close(creat(path, 0600));
    MPI_Barrier(W);
}

static void check_and_clear(int times, int plus) {
    for (int i = 0; i < LONG; i++) CHECK_EQ(into[i], times * i + plus);
    memset(into, 0, sizeof into);
}

int main(int argc, char **argv) {
    MPI_Request request;
    MPI_Datatype every_other;
    MPI_Init(&argc, &argv);
    rank = world_rank();
    make_scratch();
    for (int i = 0; i < LONG; i++) from[i] = i + rank;

    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender) MPI_Isend(from, LONG, MPI_INT, !rank, 0, W, &request);
        else MPI_Irecv(into, LONG, MPI_INT, sender, 0, W, &request);
        while_rank_0_is_away(&request);
        if (rank != sender) check_and_clear(1, sender);
    }

    /* Only its sender can pack this. */
    MPI_Type_vector(LONG / 2, 1, 2, MPI_INT, &every_other), MPI_Type_commit(&every_other);
    if (rank == 0) MPI_Send_init(from, 1, every_other, 1, 0, W, &request);
    else MPI_Recv_init(into, LONG / 2, MPI_INT, 0, 0, W, &request);
    MPI_Start(&request);
    while_rank_0_is_away(&request);
    for (int i = 0; i < LONG / 2 && rank == 1; i++) CHECK_EQ(into[i], 2 * i);
    MPI_Request_free(&request), MPI_Type_free(&every_other);

    MPI_Message message;
    if (rank == 0) MPI_Mprobe(1, 0, W, &message, MPI_STATUS_IGNORE), MPI_Imrecv(into, LONG, MPI_INT, &message, &request);
    else MPI_Isend(from, LONG, MPI_INT, 0, 0, W, &request);
    while_rank_0_is_away(&request);
    if (rank == 0) check_and_clear(1, 1);

    int room = sizeof from + MPI_BSEND_OVERHEAD;
    void *attached = malloc(room);
    MPI_Buffer_attach(attached, room);
    if (rank == 0) MPI_Bsend(from, LONG, MPI_INT, 1, 0, W), request = MPI_REQUEST_NULL;
    else MPI_Irecv(into, LONG, MPI_INT, 0, 0, W, &request);
    while_rank_0_is_away(&request);
    if (rank == 1) check_and_clear(1, 0);
    MPI_Buffer_detach(&attached, &room), free(attached);

#ifdef __x86_64__
    /* The thread rounds as the program has come to. */
    float *terms = malloc(sizeof from), *sums = malloc(sizeof from);
    for (int i = 0; i < LONG; i++) terms[i] = rank ? 1 : 1e-30f;
    _MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
    MPI_Iallreduce(terms, sums, LONG, MPI_FLOAT, MPI_SUM, W, &request);
    while_rank_0_is_away(&request);
    _MM_SET_ROUNDING_MODE(_MM_ROUND_NEAREST);
    for (int i = 0; i < LONG; i++) CHECK(sums[i] > 1);
    free(terms), free(sums);
#endif

    /* A signal handler may still ask for its rank in the middle of a call. */
    if (rank == 0) {
        signal(SIGALRM, tell_rank_1);
        MPI_Irecv(into, LONG, MPI_INT, 1, 0, W, &request);
        ualarm(50000, 0);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        await_file();
        MPI_Send(from, LONG, MPI_INT, 0, 0, W);
    }

    /* By now the thread has had nothing to do for so long that it sleeps. */
    usleep(1300000);
    MPI_Iallreduce(from, into, LONG, MPI_INT, MPI_SUM, W, &request);
    while_rank_0_is_away(&request);
    check_and_clear(2, 1);

    remove_scratch();
    return MPI_Finalize();
}
