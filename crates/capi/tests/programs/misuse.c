/* What --check finds, with the lines on both sides.
 * ranks: 2
 * slow: yes
 * flags: --check
 */
#include "cases.h"

CASE(int_as_float, 2, "sends 4 MPI_INT, receives 4 MPI_FLOAT") {
    if (rank == 0) MPI_Send(out, 4, MPI_INT, 1, 0, W); /* HERE */
    else MPI_Recv(in, 4, MPI_FLOAT, 0, 0, W, NO_STATUS); /* HERE */
}

CASE(int_as_bytes_after_a_probe, 2, "MPI_INT is received as MPI_BYTE, MPI_Mrecv") {
    MPI_Message message;
    if (rank == 0) MPI_Send(out, MANY, MPI_INT, 1, 0, W); /* HERE */
    if (rank == 1) MPI_Mprobe(MPI_ANY_SOURCE, 0, W, &message, NO_STATUS);
    if (rank == 1) MPI_Mrecv(in, sizeof in, MPI_BYTE, &message, NO_STATUS); /* HERE */
}

CASE(fields_swapped, 2, "at byte 4, MPI_FLOAT is received as MPI_INT, MPI_Send_init, MPI_Start") {
    if (rank == 0) MPI_Send_init(out, 3, pair_of(MPI_INT, MPI_FLOAT), 1, 0, W, requests); /* HERE */
    else MPI_Recv_init(in, 1, strided(6, 2), 0, 0, W, requests); /* HERE */
    MPI_Start(requests); /* HERE */
    MPI_Wait(requests, NO_STATUS);
}

CASE(types_of_a_replacement, 2, "MPI_Sendrecv_replace, MPI_UNSIGNED, MPI_INT") {
    MPI_Sendrecv_replace(in, 2, rank ? MPI_INT : MPI_UNSIGNED, other, 0, other, 0, W, NO_STATUS); /* HERE */
}

CASE(types_of_a_buffered_send_to_oneself, 1, "MPI_Bsend, MPI_DOUBLE, MPI_LONG") {
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Bsend(out, 1, MPI_DOUBLE, 0, 0, W); /* HERE */
    MPI_Recv(in, 1, MPI_LONG, 0, 0, W, NO_STATUS); /* HERE */
}

CASE(types_of_partitions, 2, "MPI_INT is received as MPI_FLOAT") {
    if (rank == 0) MPI_Psend_init(out, 2, 4, MPI_INT, 1, 0, W, MPI_INFO_NULL, requests); /* HERE */
    else MPI_Precv_init(in, 2, 4, MPI_FLOAT, 0, 0, W, MPI_INFO_NULL, requests); /* HERE */
    MPI_Barrier(W);
}

CASE(truncation_names_the_sender, 2, "does not fit, sent by MPI_Send") {
    if (rank == 0) MPI_Send(out, 4, MPI_INT, 1, 0, W); /* HERE */
    else MPI_Recv(in, 2, MPI_INT, 0, 0, W, NO_STATUS); /* HERE */
}

CASE(truncation_names_a_nonblocking_receive, 2, "does not fit, begun by MPI_Irecv, sent by MPI_Send") {
    if (rank == 0) MPI_Send(out, 4, MPI_INT, 1, 0, W); /* HERE */
    if (rank == 1) MPI_Irecv(in, 2, MPI_INT, 0, 0, W, requests); /* HERE */
    if (rank == 1) MPI_Wait(requests, NO_STATUS); /* HERE */
}

CASE(truncation_names_a_persistent_receive, 1, "does not fit, begun by MPI_Recv_init, MPI_Start") {
    MPI_Recv_init(in, 2, MPI_INT, 0, 0, W, requests); /* HERE */
    MPI_Start(requests); /* HERE */
    MPI_Send(out, 4, MPI_INT, 0, 0, W); /* HERE */
    MPI_Wait(requests, NO_STATUS);
}

CASE(freed_datatype_after_a_new_one, 1, "MPI_Type_size, has been freed") {
    MPI_Datatype made = strided(2, 2), copy = made;
    MPI_Type_free(&made), strided(3, 2);
    MPI_Type_size(copy, in); /* HERE */
}

CASE(neighbors_blocks_crossed, 2, "the datatype, MPI_Neighbor_alltoallw") {
    MPI_Comm ring;
    MPI_Datatype types[] = {MPI_INT, MPI_FLOAT};
    int ones[] = {1, 1};
    MPI_Aint places[] = {0, 4};
    MPI_Cart_create(W, 1, &size, ones, 0, &ring);
    MPI_Neighbor_alltoallw(out, ones, places, types, in, ones, places, types, ring); /* HERE */
}

CASE(broadcast_meets_reduce, 2, "which collective, MPI_Bcast, MPI_Reduce") {
    if (rank == 0) MPI_Bcast(in, 1, MPI_INT, 0, W); /* HERE */
    else MPI_Reduce(out, in, 1, MPI_INT, MPI_SUM, 0, W); /* HERE */
}

CASE(blocking_meets_nonblocking, 2, "which collective, MPI_Ibarrier") {
    if (rank == 0) MPI_Barrier(W); /* HERE */
    else MPI_Ibarrier(W, requests), MPI_Wait(requests, NO_STATUS); /* HERE */
}

CASE(roots_differ, 3, "MPI_Bcast, root 0, root 1") {
    MPI_Bcast(in, 1, MPI_INT, rank / 2, W); /* HERE */
}

CASE(operations_differ_in_a_part, 4, "the operation, rank 2, MPI_SUM, rank 3, MPI_MAX") {
    MPI_Comm half;
    MPI_Comm_split(W, rank / 2, 0, &half);
    MPI_Iallreduce(out, in, 1, MPI_INT, rank == 3 ? MPI_MAX : MPI_SUM, half, requests); /* HERE */
    MPI_Wait(requests, NO_STATUS);
}

static void keep_left(void *from, void *into, int *count, MPI_Datatype *type) { *(int *)into = *(int *)from; }
static void add(void *from, void *into, int *count, MPI_Datatype *type) { *(int *)into += *(int *)from; }

CASE(functions_differ, 2, "the operation, keep_left, add") {
    MPI_Op op;
    MPI_Op_create(rank ? add : keep_left, 1, &op);
    MPI_Scan(out, in, 1, MPI_INT, op, W); /* HERE */
}

CASE(counts_differ, 2, "MPI_Allreduce, the count, 6 MPI_INT, 7 MPI_INT") {
    MPI_Allreduce(out, in, 6 + rank, MPI_INT, MPI_SUM, W); /* HERE */
}

CASE(one_count_of_many_differs, 3, "the count, gives rank 1 2 MPI_INT, expects 1 MPI_INT of rank 2") {
    int ones[] = {1, 1, 1}, given[] = {1, rank == 2 ? 2 : 1, 1}, places[] = {0, 2, 4};
    MPI_Alltoallv(out, given, places, MPI_INT, in, ones, places, MPI_INT, W); /* HERE */
}

CASE(types_of_a_persistent_gather, 2, "the datatype, MPI_FLOAT is received as MPI_INT") {
    MPI_Gather_init(out, 1, rank ? MPI_FLOAT : MPI_INT, in, 1, MPI_INT, 0, W, MPI_INFO_NULL, requests); /* HERE */
    MPI_Start(requests);
    MPI_Wait(requests, NO_STATUS);
}

CASE(both_send_little, 2, "deadlock, MPI_Send, buffering") {
    MPI_Send(out, 1, MPI_INT, other, 0, W); /* HERE */
    MPI_Recv(in, 1, MPI_INT, other, 0, W, NO_STATUS);
}

CASE(broadcast_taken_for_local, 2, "deadlock, MPI_Bcast, MPI_Recv, buffering") {
    if (rank == 1) MPI_Recv(in, 1, MPI_INT, 0, 0, W, NO_STATUS); /* HERE */
    MPI_Bcast(in, 1, MPI_INT, 0, W); /* HERE */
    if (rank == 0) MPI_Send(out, 1, MPI_INT, 1, 0, W);
}

CASE(send_buffer_changed, 2, "MPI_Isend, send buffer, changed") {
    MPI_Isend(out, 1, strided(50, 2), other, 0, W, requests); /* HERE */
    out[98]++;
    MPI_Recv(in, 50, MPI_INT, other, 0, W, NO_STATUS);
    MPI_Waitall(1, requests, MPI_STATUSES_IGNORE); /* HERE */
}

CASE(buffer_of_an_exchange_changed, 1, "MPI_Isendrecv, send buffer, changed") {
    MPI_Isendrecv(out, 1, MPI_INT, 0, 0, in, 1, MPI_INT, 0, 0, W, requests); /* HERE */
    MPI_Iprobe(0, 1, W, in + 1, NO_STATUS);
    out[0]++;
    MPI_Wait(requests, NO_STATUS); /* HERE */
}

CASE(halves_of_an_exchange_overlap, 1, "MPI_Sendrecv, send buffer, changed") {
    int row[12] = {1, 2, 3, 4, 5, 6, 7, 8};
    MPI_Sendrecv(row, 8, MPI_INT, 0, 0, row + 4, 8, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* HERE */
}

CASE(an_exchange_has_one_buffer, 1, "MPI_Sendrecv, same memory") {
    MPI_Sendrecv(in, 1, MPI_INT, 0, 0, in, 1, MPI_INT, 0, 0, W, NO_STATUS); /* HERE */
}

CASE(sides_of_a_collective_overlap, 1, "MPI_Allreduce, buffers overlap") {
    MPI_Allreduce(in, in + 1, 2, MPI_INT, MPI_SUM, W); /* HERE */
}

CASE(a_scatter_leaves_room, 2, "MPI_Scatterv") {
    MPI_Scatterv(out, (int[]){1, 1}, (int[]){0, 1}, MPI_INT, in, 1 + rank, MPI_INT, 0, W); /* HERE */
}

CASE(buffer_of_a_collective_changed, 2, "MPI_Ibcast, send buffer, changed") {
    MPI_Ibcast(out, 9, MPI_INT, 0, W, requests); /* HERE */
    out[8] += rank == 0;
    MPI_Wait(requests, NO_STATUS);
}

CASE(receives_overlap, 1, "overlapping receives, MPI_Irecv, MPI_Recv") {
    MPI_Irecv(in, 1, strided(1000, 2), 0, 0, W, requests); /* HERE */
    MPI_Recv(in + 1997, 2, MPI_INT, 0, 1, W, NO_STATUS); /* HERE */
}

CASE(a_long_receive_overlaps_itself, 1, "overlapping receives, its own buffer") {
    MPI_Datatype type;
    MPI_Type_indexed(3, (int[]){300, 300, 1}, (int[]){0, 299, 5000}, MPI_INT, &type);
    MPI_Irecv(in, 1, committed(type), 0, 0, W, requests); /* HERE */
}

CASE(blocks_overlap, 2, "overlapping receives, MPI_Gatherv") {
    MPI_Gatherv(out, 2, MPI_INT, in, (int[]){2, 2}, (int[]){0, 1}, MPI_INT, 0, W); /* HERE */
}

CASE(ready_too_soon, 2, "ready send, MPI_Rsend") {
    if (rank == 0) MPI_Rsend(out, 1, MPI_INT, 1, 0, W); /* HERE */
    MPI_Barrier(W);
    if (rank == 1) MPI_Recv(in, 1, MPI_INT, 0, 0, W, NO_STATUS);
}

CASE(receive_never_waited_for, 2, "MPI_Irecv, MPI_Finalize, pending") {
    if (rank == 0) MPI_Send(out, 1, MPI_INT, 1, 0, W);
    else MPI_Irecv(in, 1, MPI_INT, 0, 0, W, requests); /* HERE */
}

CASE(pending_on_a_name_with_brackets, 1, "pending, row[2]") {
    MPI_Comm_set_name(W, "row[2]");
    MPI_Irecv(in, 1, MPI_INT, 0, 0, W, requests); /* HERE */
}

CASE(collective_never_waited_for, 2, "MPI_Ibarrier, MPI_Finalize, pending") {
    MPI_Ibarrier(W, requests); /* HERE */
}

CASE(never_received, 2, "never received, tag 63") {
    if (rank == 0) MPI_Send(out, 1, MPI_INT, 1, 63, W); /* HERE */
}

CASE(freed_and_never_received, 2, "MPI_Finalize, unreceived, tag 64") {
    if (rank == 1) MPI_Isend(out, 1, MPI_INT, 0, 64, W, requests), MPI_Request_free(requests); /* HERE */
}

CASE(receive_buffer_changed, 1, "MPI_Irecv, byte 200 of its receive buffer was changed") {
    MPI_Irecv(in, 100, MPI_INT, 0, 0, W, requests); /* HERE */
    in[50] = 0x07070707;
    MPI_Send(out, 100, MPI_INT, 0, 0, W); /* HERE */
}

CASE(receive_buffer_changed_after_the_message, 1, "MPI_Irecv, receive buffer of 100 MPI_INT was changed") {
    MPI_Irecv(in, 100, MPI_INT, 0, 0, W, requests); /* HERE */
    MPI_Send(out, 100, MPI_INT, 0, 0, W);
    in[50] = 7;
    MPI_Wait(requests, NO_STATUS); /* HERE */
}

CASE(collective_receive_buffer_changed, 2, "MPI_Iallreduce, receive buffer was changed") {
    if (rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, 0, W, NO_STATUS);
    MPI_Iallreduce(out, in, 100, MPI_INT, MPI_SUM, W, requests); /* HERE */
    if (rank == 0) in[50] = 0x07070707, MPI_Send(NULL, 0, MPI_INT, 1, 0, W);
    MPI_Wait(requests, NO_STATUS);
}

CASE(collective_receive_buffer_changed_after_the_data, 1, "MPI_Iallreduce, receive buffer of 100 MPI_INT was changed") {
    MPI_Iallreduce(out, in, 100, MPI_INT, MPI_SUM, W, requests); /* HERE */
    for (int turn = 0, found; turn < 10; turn++) MPI_Iprobe(0, 0, W, &found, NO_STATUS);
    in[50] = 0x07070707;
    MPI_Wait(requests, NO_STATUS); /* HERE */
}

CASE(count_that_runs_into_the_other_buffer, 2, "disagree on the count") {
    MPI_Allreduce(in, in + 1, 1 + rank, MPI_INT, MPI_SUM, W); /* HERE */
}

CASE(count_that_makes_blocks_overlap, 2, "disagree on the count") {
    MPI_Gatherv(out, 1, MPI_INT, in, (int[]){2, 1}, (int[]){0, 1}, MPI_INT, 0, W); /* HERE */
}
