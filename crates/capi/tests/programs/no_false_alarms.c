/* Correct programs that look like mistakes.
 * ranks: 2
 * slow: yes
 * flags:
 * flags: --check
 */
#include "cases.h"

CASE(one_rank_is_slow, 4, "") {
    if (rank == 0) sleep(2);
    if (rank == 1) MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, 0, W, NO_STATUS);
    if (rank == 0) MPI_Send(out, 1, MPI_INT, 1, 0, W);
    MPI_Barrier(W);
}

CASE(one_buffer_for_both_halves_at_the_end_of_a_pipeline, 2, "") {
    MPI_Request request;
    int to = rank == 0 ? 1 : MPI_PROC_NULL, from = rank == 0 ? MPI_PROC_NULL : 0, value = rank;
    MPI_Sendrecv(&value, 1, MPI_INT, to, 0, &value, 1, MPI_INT, from, 0, W, NO_STATUS);
    value += rank + 1;
    MPI_Isendrecv(&value, 1, MPI_INT, to, 0, &value, 1, MPI_INT, from, 0, W, &request);
    MPI_Wait(&request, NO_STATUS);
    if (value != 1) MPI_Abort(W, 1);
}

CASE(polls_and_then_sends, 2, "") {
    int found;
    for (double end = MPI_Wtime() + 2; rank == 0 && MPI_Wtime() < end; usleep(1000))
        MPI_Iprobe(1, 0, W, &found, NO_STATUS);
    if (rank == 0) MPI_Send(out, 1, MPI_INT, 1, 0, W);
    else MPI_Recv(in, 1, MPI_INT, 0, 0, W, NO_STATUS);
}

/* These four rely on buffering, but a rank that polls cannot be accused, so they must finish. */
CASE(polls_for_a_later_message, 2, "") {
    for (int round = 0; round < 100; round++) {
        for (int found = 0; rank == 1 && !found; usleep(100)) MPI_Iprobe(0, 2, W, &found, NO_STATUS);
        for (int tag = 1; tag <= 2; tag++) {
            if (rank == 0) MPI_Send(out, 1, MPI_INT, 1, tag, W);
            else MPI_Recv(in, 1, MPI_INT, 0, tag, W, NO_STATUS);
        }
    }
}

CASE(polls_for_a_rank_that_sends_to_another, 3, "") {
    for (int found = 0; rank == 2 && !found; usleep(100)) MPI_Iprobe(0, 0, W, &found, NO_STATUS);
    for (int to = 1; rank == 0 && to < 3; to++) MPI_Send(out, 1, MPI_INT, to, 0, W);
    if (rank == 1) MPI_Recv(in, 1, MPI_INT, 2, 0, W, NO_STATUS);
    if (rank == 2) MPI_Send(out, 1, MPI_INT, 1, 0, W);
    if (rank > 0) MPI_Recv(in, 1, MPI_INT, 0, 0, W, NO_STATUS);
}

static void poll_until_complete(void) {
    for (int done = 0; !done; usleep(100)) MPI_Test(requests, &done, NO_STATUS);
}

CASE(polls_broadcasts_that_the_peer_joins_later, 2, "") {
    MPI_Bcast_init(in, 1, MPI_INT, 0, W, MPI_INFO_NULL, requests);
    if (rank == 1) MPI_Recv(out, 1, MPI_INT, 0, 0, W, NO_STATUS);
    for (int round = 1; round <= 3; round++) {
        in[0] = rank ? 0 : round;
        MPI_Start(requests), poll_until_complete();
        CHECK_EQ(in[0], round);
    }
    if (rank == 0) MPI_Send(out, 1, MPI_INT, 1, 0, W);
    MPI_Request_free(requests);
}

CASE(polls_a_send_to_itself, 1, "") {
    out[8] = 7;
    MPI_Isend(out, 9, MPI_INT, 0, 0, W, requests), poll_until_complete();
    out[8] = 0;
    MPI_Recv(in, 9, MPI_INT, 0, 0, W, NO_STATUS);
    CHECK_EQ(in[8], 7);
}

CASE(both_neighbors_are_one_rank, 2, "") {
    MPI_Comm ring;
    MPI_Datatype given[] = {MPI_INT, MPI_FLOAT}, taken[] = {MPI_FLOAT, MPI_INT};
    int ones[] = {1, 1};
    MPI_Aint places[] = {0, 4};
    MPI_Cart_create(W, 1, &size, ones, 0, &ring);
    MPI_Neighbor_alltoallw(out, ones, places, given, in, ones, places, taken, ring);
}

/* Rank 3 gets the broadcast through ranks that are blocked until it has. */
CASE(blocked_ranks_pass_a_broadcast_on, 4, "") {
    if (rank == 0) sleep(2);
    MPI_Bcast_init(in, 1, MPI_INT, 0, W, MPI_INFO_NULL, requests);
    MPI_Start(requests);
    if (rank == 1 || rank == 2) MPI_Recv(out, 1, MPI_INT, 3, 0, W, NO_STATUS);
    MPI_Wait(requests, NO_STATUS);
    for (int to = 1; rank == 3 && to < 3; to++) MPI_Send(out, 1, MPI_INT, to, 0, W);
    MPI_Request_free(requests);
}

CASE(receives_interleave, 2, "") {
    MPI_Datatype thirds = strided(500, 3);
    for (int n = 0; n < 3; n++) MPI_Irecv(in + n, 1, thirds, other, n, W, &requests[n]);
    MPI_Type_free(&thirds);
    for (int n = 0; n < 3; n++) out[499] = n + 1, MPI_Send(out, 500, MPI_INT, other, n, W);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    CHECK_EQ(in[1497] * 100 + in[1498] * 10 + in[1499], 123);
}

CASE(signatures_match_in_other_shapes, 2, "") {
    int position = 0;
    MPI_Sendrecv(out, 1, strided(6, 2), other, 0, in, 50, MPI_INT, other, 0, W, NO_STATUS);
    MPI_Sendrecv(out, 3, MPI_2INT, other, 0, in, 6, MPI_INT, other, 0, W, NO_STATUS);
    MPI_Sendrecv(out, 1, MPI_FLOAT, other, 0, in, 2, pair_of(MPI_FLOAT, MPI_INT), other, 0, W, NO_STATUS);
    MPI_Sendrecv(out, 2, MPI_FLOAT_INT, other, 0, in, 2, pair_of(MPI_FLOAT, MPI_INT), other, 0, W, NO_STATUS);
    MPI_Sendrecv(out, 0, MPI_DOUBLE, other, 0, in, 1, MPI_CHAR, other, 0, W, NO_STATUS);
    MPI_Sendrecv(out, 2, MPI_DOUBLE, other, 0, in, 16, MPI_PACKED, other, 0, W, NO_STATUS);
    MPI_Sendrecv(out, 2, MPI_C_BOOL, other, 0, in, 2, MPI_UINT8_T, other, 0, W, NO_STATUS);
    MPI_Pack(in, 2, MPI_INT, out, 8, &position, W);
    MPI_Sendrecv(out, position, MPI_PACKED, other, 0, in, 2, MPI_INT, other, 0, W, NO_STATUS);
    MPI_Bcast(in, rank ? 4 : 1, rank ? MPI_INT : strided(4, 2), 0, W);
}

CASE(a_buffer_is_reused_once_its_status_is_known, 2, "") {
    int done = 0;
    MPI_Isend(out, 1, MPI_INT, other, 0, W, requests);
    MPI_Recv(in, 1, MPI_INT, other, 0, W, NO_STATUS);
    while (!done) MPI_Request_get_status(requests[0], &done, NO_STATUS);
    out[0]++;
    MPI_Wait(requests, NO_STATUS);
}

CASE(requests_are_freed_or_cancelled, 2, "") {
    MPI_Irecv(in, 1, MPI_INT, other, 5, W, requests);
    MPI_Cancel(requests);
    MPI_Wait(requests, NO_STATUS);
    MPI_Irecv(in, 1, MPI_INT, other, 5, W, requests);
    MPI_Cancel(requests);
    MPI_Request_free(requests);
    MPI_Isend(out, 1, MPI_INT, other, 0, W, requests);
    MPI_Request_free(requests);
    MPI_Recv(in, 1, MPI_INT, other, 0, W, NO_STATUS);
}

CASE(an_empty_broadcast_waits_for_nobody, 3, "") {
    if (rank == 0) MPI_Send(out, 0, MPI_BYTE, 1, 0, W);
    MPI_Bcast(in, 0, MPI_BYTE, 2, W);
    if (rank == 1) MPI_Recv(in, 0, MPI_BYTE, 0, 0, W, NO_STATUS);
}

CASE(a_ready_send_follows_its_receive, 2, "") {
    MPI_Irecv(in, 1, MPI_INT, other, 0, W, requests);
    MPI_Barrier(W);
    MPI_Rsend(out, 1, MPI_INT, other, 0, W);
    MPI_Wait(requests, NO_STATUS);
}

CASE(a_sum_has_the_same_bits_everywhere, 7, "") {
    double parts[2000], sum[2000], of_root[2000];
    for (int n = 0; n < 2000; n++) parts[n] = (rank & 1 ? 3e14 : -3e14) / (n + 2) + 0.1 * rank;
    for (int count = 2; count <= 2000; count *= 10) {
        MPI_Allreduce(parts, sum, count, MPI_DOUBLE, MPI_SUM, W);
        memcpy(of_root, sum, count * sizeof *sum);
        MPI_Bcast(of_root, count, MPI_DOUBLE, 3, W);
        CHECK(!memcmp(of_root, sum, count * sizeof *sum));
    }
}
