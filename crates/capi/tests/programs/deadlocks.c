/* Deadlocks are reported with no flag.
 * ranks: 2
 * slow: yes
 */
#include "cases.h"

#include <signal.h>

CASE(both_receive, 2, "deadlock, rank 0 waits for rank 1 in MPI_Recv, 3 MPI_INT from rank 0, 0 -> 1 -> 0") {
    MPI_Recv(in, 3, MPI_INT, other, 0, W, NO_STATUS); /* HERE */
}

static void take(int from) { MPI_Recv(in, 1, MPI_INT, from, 0, W, NO_STATUS); }

CASE(in_a_wrapper, 2, "deadlock, MPI_Recv, called from") {
    take(other); /* HERE */
}

CASE(both_send_much, 2, "deadlock, MPI_Send, a send of 1048576 MPI_INT to rank 1") {
    MPI_Send(out, MANY, MPI_INT, other, 0, W); /* HERE */
}

CASE(a_ring_is_one_line, 12, "ranks 0-11 wait for each other, from rank r-1") {
    MPI_Recv(in, 1, MPI_INT, (rank + size - 1) % size, 0, W, NO_STATUS); /* HERE */
}

CASE(barrier_skipped, 5, "ranks 0-3 wait for rank 4 in MPI_Barrier, rank 4 is in MPI_Finalize") {
    if (rank < 4) MPI_Barrier(W); /* HERE */
}

CASE(barrier_on_what_the_other_frees, 2, "rank 0 waits for rank 1 in MPI_Barrier") {
    MPI_Comm copy;
    MPI_Comm_dup(W, &copy);
    if (rank == 0) MPI_Barrier(copy); /* HERE */
    MPI_Comm_free(&copy);
}

CASE(wildcard_without_sender, 3, "rank 0 waits for ranks 1-2, MPI_ANY_SOURCE") {
    if (rank > 0) MPI_Send(out, 1, MPI_INT, 0, 0, W);
    for (int n = 0; rank == 0 && n < size; n++) MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, 0, W, NO_STATUS); /* HERE */
}

CASE(other_tag, 2, "tag 8, matches but for its tag: 4 bytes from rank 0, tag 7") {
    if (rank == 0) MPI_Send(out, 1, MPI_INT, 1, 7, W);
    else MPI_Recv(in, 1, MPI_INT, 0, 8, W, NO_STATUS); /* HERE */
}

CASE(probe_on_other_communicator, 2, "MPI_Probe, on halo, matches but for its communicator") {
    MPI_Comm copy;
    MPI_Comm_dup(W, &copy);
    MPI_Comm_set_name(copy, "halo");
    if (rank == 0) MPI_Send(out, 1, MPI_INT, 1, 0, W);
    else MPI_Probe(0, 0, copy, NO_STATUS); /* HERE */
}

CASE(wait_all_while_another_computes, 3, "ranks 0-1 can never go on, MPI_Waitall, rank 2 is running") {
    if (rank == 2) pause();
    MPI_Irecv(in, 1, MPI_INT, other, 0, W, &requests[0]);
    MPI_Irecv(in + 1, 1, MPI_INT, 2, 0, W, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE); /* HERE */
}

CASE(while_another_keeps_sending, 3, "ranks 0-1 can never go on") {
    while (rank == 2) MPI_Send(out, 1, MPI_INT, 0, 1, W), usleep(5000);
    MPI_Recv(in, 1, MPI_INT, other, 0, W, NO_STATUS); /* HERE */
}

CASE(barrier_with_a_late_third, 4, "rank 0 waits for rank 2 in MPI_Barrier, rank 2 waits for rank 0") {
    if (rank % 2) pause();
    if (rank == 0) MPI_Barrier(W); /* HERE */
    else MPI_Recv(in, 1, MPI_INT, 0, 0, W, NO_STATUS);
}

CASE(wait_any, 2, "MPI_Waitany, tag 1, or a send") {
    int index;
    requests[0] = MPI_REQUEST_NULL;
    MPI_Irecv(in, 1, MPI_INT, other, 1, W, &requests[1]);
    MPI_Issend(out, 1, MPI_INT, other, 2, W, &requests[2]);
    MPI_Waitany(3, requests, &index, NO_STATUS); /* HERE */
}

CASE(collectives_on_two_communicators, 2, "MPI_Iallreduce of 2 MPI_INT with MPI_MAX, MPI_Barrier_init") {
    MPI_Comm copy;
    MPI_Comm_dup(W, &copy);
    MPI_Barrier_init(copy, MPI_INFO_NULL, requests);
    if (rank == 0) MPI_Iallreduce(out, in, 2, MPI_INT, MPI_MAX, W, requests);
    else MPI_Start(requests);
    MPI_Wait(requests, NO_STATUS); /* HERE */
}

CASE(split_by_one, 2, "MPI_Comm_split, the making of a communicator") {
    MPI_Comm part;
    if (rank == 0) MPI_Comm_split(W, 0, 0, &part); /* HERE */
}

CASE(partition_never_ready, 2, "1 partitions not ready, a partitioned receive") {
    if (rank == 0) MPI_Psend_init(out, 2, 4, MPI_INT, 1, 0, W, MPI_INFO_NULL, requests);
    else MPI_Precv_init(in, 2, 4, MPI_INT, 0, 0, W, MPI_INFO_NULL, requests);
    MPI_Start(requests);
    if (rank == 0) MPI_Pready(0, requests[0]);
    MPI_Wait(requests, NO_STATUS); /* HERE */
}

CASE(generalized_never_completed, 1, "waits for itself, a generalized request") {
    MPI_Grequest_start(NULL, NULL, NULL, NULL, requests);
    MPI_Wait(requests, NO_STATUS); /* HERE */
}

CASE(detach_before_receiving, 2, "deadlock, MPI_Buffer_detach") {
    void *buffer;
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Bsend(out, MANY, MPI_INT, other, 0, W);
    MPI_Buffer_detach(&buffer, in); /* HERE */
}

/* Rank 0 has told of its wait when it is stopped, and is let go only well after rank 1 has closed the cycle. */
CASE(stopped_rank_counts_as_running, 3, "deadlock, let go") {
    int process = getpid();
    MPI_Bcast(&process, 1, MPI_INT, 0, W);
    if (rank == 2) usleep(1300000), kill(process, SIGSTOP), sleep(3), fputs("let go\n", stderr), kill(process, SIGCONT);
    if (rank == 1) usleep(1400000);
    if (rank < 2) MPI_Recv(in, 1, MPI_INT, other, 0, W, NO_STATUS);
}
