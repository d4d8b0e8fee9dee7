/* Programs for --record, --replay and --explore, on four ranks. Rank 0 prints all that timing has decided.
 * With the variable REVERSED the other ranks are late in the opposite order. */
#define LEVEL MPI_THREAD_MULTIPLE
#include "../programs/cases.h"

#include <pthread.h>
#include <signal.h>

#define ANY MPI_ANY_SOURCE

static MPI_Status status;
static int flag, found, count, indices[4];

static void be_late(void) { usleep(3000 * (getenv("REVERSED") ? size - rank : rank)); }

/* Every other rank sends one message to rank 0, and this says whether the caller is that. */
static int gathers(int tag) {
    MPI_Barrier(W);
    if (rank) be_late(), MPI_Send(&rank, 1, MPI_INT, 0, tag, W);
    else printf("\n%d:", tag);
    return rank == 0;
}

static int gathers_by_name(int tag) {
    if (!gathers(tag)) return 0;
    for (int i = 0; i < 3; i++) MPI_Irecv(in + i, 1, MPI_INT, i + 1, tag, W, requests + i);
    return 1;
}

static int receive(int source, int tag) {
    MPI_Recv(in, 1, MPI_INT, source, tag, W, &status);
    return status.MPI_SOURCE;
}

#define THRICE for (int i = 0; i < 3; i++)
#define POLL(call) \
    do { \
        long polls = 0; \
        for (flag = 0; !flag; polls++) call; \
        printf(" (%ld)", polls); \
    } while (0)

static void receives(void) {
    if (gathers(1)) THRICE printf(" %d", receive(ANY, MPI_ANY_TAG));
    if (gathers(2)) {
        THRICE MPI_Irecv(in + i, 1, MPI_INT, ANY, 2, W, requests + i);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        THRICE printf(" %d", in[i]);
    }
    if (gathers(3)) {
        MPI_Recv_init(in, 1, MPI_INT, ANY, 3, W, requests);
        THRICE MPI_Start(requests), MPI_Wait(requests, NO_STATUS), printf(" %d", *in);
        MPI_Request_free(requests);
    }
    if (gathers(4)) THRICE MPI_Sendrecv(out, 0, MPI_INT, MPI_PROC_NULL, 0, in, 1, MPI_INT, ANY, 4, W, NO_STATUS), printf(" %d", *in);
}

static void probes(void) {
    MPI_Message message;
    if (gathers(5)) THRICE MPI_Probe(ANY, 5, W, &status), printf(" %d", receive(status.MPI_SOURCE, 5));
    if (gathers(6)) THRICE {
        POLL(MPI_Iprobe(ANY, 6, W, &flag, &status));
        printf(" %d", receive(status.MPI_SOURCE, 6));
    }
    if (gathers(7)) THRICE {
        if (i) MPI_Mprobe(ANY, 7, W, &message, NO_STATUS);
        else POLL(MPI_Improbe(ANY, 7, W, &flag, &message, NO_STATUS));
        MPI_Mrecv(in, 1, MPI_INT, &message, NO_STATUS), printf(" %d", *in);
    }
}

static void lists(void) {
    if (gathers_by_name(8)) THRICE MPI_Waitany(3, requests, &found, NO_STATUS), printf(" %d", found);
    if (gathers_by_name(9)) THRICE {
        POLL(MPI_Testany(3, requests, &found, &flag, NO_STATUS));
        printf(" %d", found);
    }
    for (int tag = 10; tag <= 11; tag++)
        if (gathers_by_name(tag))
            for (int left = 3; left; left -= count) {
                if (tag == 10) MPI_Waitsome(3, requests, &count, indices, MPI_STATUSES_IGNORE);
                else POLL((MPI_Testsome(3, requests, &count, indices, MPI_STATUSES_IGNORE), flag = count));
                for (int i = 0; i < count; i++) printf("%c%d", i ? '+' : ' ', indices[i]);
            }
    if (gathers_by_name(12)) {
        POLL(MPI_Request_get_status(requests[1], &flag, NO_STATUS));
        POLL(MPI_Test(requests + 2, &flag, NO_STATUS));
        POLL(MPI_Testall(3, requests, &flag, MPI_STATUSES_IGNORE));
    }
}

static int cancels(MPI_Request *request) {
    MPI_Cancel(request), MPI_Wait(request, &status), MPI_Test_cancelled(&status, &flag);
    return flag;
}

/* Rank 0 gives up between the first rank's message and the last one's. */
static void cancellations(void) {
    if (gathers_by_name(13)) {
        for (double until = MPI_Wtime() + 0.006; MPI_Wtime() < until;) MPI_Iprobe(MPI_PROC_NULL, 0, W, &flag, NO_STATUS);
        THRICE printf(" %d", cancels(requests + i) ? -receive(i + 1, 13) : in[i]);
    }
    MPI_Barrier(W);
    if (rank) {
        usleep((rank == 3) == !getenv("REVERSED") ? 200000 : 0);
        THRICE MPI_Iprobe(0, 99, W, &flag, NO_STATUS);
        receive(0, 14);
        return;
    }
    THRICE MPI_Issend(out, 1, MPI_INT, i + 1, 14, W, requests + i);
    usleep(6000);
    THRICE {
        printf(" %d", cancels(requests + i));
        if (flag) MPI_Send(out, 1, MPI_INT, i + 1, 14, W);
    }
}

static void partitions_and_windows(void) {
    if (rank == 0) MPI_Precv_init(in, 1, 1, MPI_INT, 1, 15, W, MPI_INFO_NULL, requests), MPI_Start(requests);
    if (rank == 1) MPI_Psend_init(out, 1, 1, MPI_INT, 0, 15, W, MPI_INFO_NULL, requests), MPI_Start(requests);
    if (rank == 0) POLL(MPI_Parrived(*requests, 0, &flag));
    if (rank == 1) be_late(), MPI_Pready(0, *requests);
    if (rank < 2) MPI_Wait(requests, NO_STATUS), MPI_Request_free(requests);

    MPI_Win window;
    MPI_Group all, partner;
    MPI_Win_create(in, 4, 1, MPI_INFO_NULL, W, &window);
    MPI_Comm_group(W, &all), MPI_Group_incl(all, 1, &other, &partner);
    if (rank == 0) MPI_Win_post(partner, 0, window);
    if (rank == 0) POLL(MPI_Win_test(window, &flag));
    if (rank == 1) be_late(), MPI_Win_start(partner, 0, window), MPI_Win_complete(window);
    MPI_Win_free(&window);
}

CASE(everything, 4, "") { receives(), probes(), lists(), cancellations(), partitions_and_windows(); }

/* Long messages match while rank 0 is outside MPI, so on the progress thread. */
CASE(between_calls, 4, "") {
    enum { LONG = 100000 };
    static int blocks[3][LONG];
    if (rank == 0) THRICE MPI_Irecv(blocks[i], LONG, MPI_INT, ANY, 1, W, requests + i);
    MPI_Barrier(W);
    if (rank) {
        be_late(), blocks[0][LONG - 1] = rank;
        MPI_Isend(blocks[0], LONG, MPI_INT, 0, 1, W, requests), usleep(20000), MPI_Wait(requests, NO_STATUS);
        return;
    }
    usleep(50000);
    THRICE {
        POLL(MPI_Testany(3, requests, &found, &flag, NO_STATUS));
        printf(" %d from %d", found, blocks[found][LONG - 1]);
    }
}

/* The last thing that rank 0 does is a test that fails, unless the variable is set. */
CASE(killed, 4, "") {
    if (gathers(1)) THRICE printf(" %d", receive(ANY, 1));
    if (rank == 1) usleep(getenv("REVERSED") ? 0 : 1000000), MPI_Send(out, 1, MPI_INT, 0, 2, W);
    if (rank) return;
    MPI_Irecv(in, 1, MPI_INT, 1, 2, W, requests), usleep(20000);
    MPI_Test(requests, &flag, NO_STATUS), printf(" %d", flag), fflush(stdout), raise(SIGKILL);
}

CASE(diverges, 4, "") {
    int tag = getenv("REVERSED") ? MPI_ANY_TAG : 1;
    if (gathers(1)) THRICE MPI_Recv(in, 1, MPI_INT, ANY, tag, W, NO_STATUS); /* DIVERGES */
}

CASE(other_sender, 4, "") {
    if (rank == (getenv("REVERSED") ? 2 : 1)) MPI_Send(out, 1, MPI_INT, 0, 0, W);
    if (rank == 0) MPI_Recv(in, 1, MPI_INT, ANY, 0, W, NO_STATUS); /* STARVES */
}

CASE(polls_by_the_clock, 4, "") {
    for (double until = MPI_Wtime() + (getenv("REVERSED") ? 0.05 : 0.001); MPI_Wtime() < until;)
        MPI_Iprobe(ANY, 9, W, &flag, NO_STATUS);
    if (gathers(1)) THRICE printf(" %d", receive(ANY, 1));
}

static void *receive_from_any(void *buffer) {
    MPI_Recv(buffer, 1, MPI_INT, ANY, 1, W, NO_STATUS);
    return NULL;
}

CASE(threads, 4, "") {
    pthread_t threads[3];
    if (!gathers(1)) return;
    THRICE pthread_create(threads + i, NULL, receive_from_any, in + i);
    THRICE pthread_join(threads[i], NULL);
}

/* One of the six orders fails, and it is the least likely. */
CASE(rare_order, 4, "") {
    if (!gathers(1)) return;
    THRICE count = 10 * count + receive(ANY, 1);
    CHECK(count != 321);
}

/* The wildcard is posted before any message is sent, and may take the one that the second receive needs. */
CASE(stolen_message, 4, "") {
    if (rank == 0) MPI_Irecv(in, 1, MPI_INT, ANY, 1, W, requests);
    MPI_Barrier(W);
    if (rank == 1 || rank == 2) usleep(rank == 2 ? 50000 : 0), MPI_Send(out, 1, MPI_INT, 0, 1, W);
    if (rank == 0) MPI_Recv(in + 1, 1, MPI_INT, 2, 1, W, NO_STATUS), MPI_Wait(requests, NO_STATUS); /* ROBBED */
}

/* Rank 2's message looks like a rival for the wildcard, but is sent only once a later receive has matched. */
CASE(no_race, 4, "") {
    if (rank == 1) MPI_Send(out, 1, MPI_INT, 0, 1, W), MPI_Ssend(out, 1, MPI_INT, 0, 1, W), MPI_Send(out, 1, MPI_INT, 2, 1, W);
    if (rank == 2) receive(1, 1), MPI_Send(out, 1, MPI_INT, 0, 1, W);
    if (rank) return;
    MPI_Irecv(in + 1, 1, MPI_INT, ANY, 1, W, requests), receive(1, 1), receive(2, 1), MPI_Wait(requests, &status);
    CHECK_EQ(status.MPI_SOURCE, 1);
}
