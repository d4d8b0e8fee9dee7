/* The races on windows that --check finds, with the lines on both sides.
 * ranks: 2
 * slow: yes
 * flags: --check
 */
#include "races.h"

CASE(put_origin_changed, 2, "MPI_Put, origin buffer of 10 MPI_INT was changed") {
    open_fence();
    MPI_Put(out, 10, MPI_INT, other, 0, 10, MPI_INT, win); /* HERE */
    out[5] = 1;
    MPI_Win_fence(0, win); /* HERE */
}

CASE(operand_changed_before_the_wait, 2, "MPI_Raccumulate, origin buffer") {
    open_lock_all();
    MPI_Raccumulate(out, 4, MPI_INT, other, 0, 4, MPI_INT, MPI_SUM, win, requests); /* HERE */
    out[3] = 1;
    MPI_Wait(requests, NO_STATUS); /* HERE */
}

CASE(compared_value_changed, 2, "MPI_Compare_and_swap, origin buffer") {
    open_lock_all();
    MPI_Compare_and_swap(out, out + 1, out + 2, MPI_INT, other, 0, win); /* HERE */
    out[1] = 1;
    MPI_Win_flush_local(other, win); /* HERE */
}

CASE(gets_into_one_buffer, 2, "overlaps the result buffer of MPI_Get") {
    open_fence();
    MPI_Get(out, 1, strided(4, 2), other, 0, 4, MPI_INT, win); /* HERE */
    MPI_Get(out + 6, 1, MPI_INT, other, 8, 1, MPI_INT, win); /* HERE */
}

CASE(send_of_a_pending_get, 2, "MPI_Isend, overlaps the result buffer") {
    open_fence();
    MPI_Get(out, 4, MPI_INT, other, 0, 4, MPI_INT, win); /* HERE */
    MPI_Isend(out, 4, MPI_INT, other, 0, W, requests); /* HERE */
}

CASE(load_from_a_pending_get, 2, "in the result buffer of MPI_Get, still pending") {
    open_fence();
    MPI_Get(out, MANY / 2, MPI_INT, other, 0, MANY / 2, MPI_INT, win); /* HERE */
    CHECK(out[MANY / 4] == 0); /* HERE */
    MPI_Win_fence(0, win);
}

CASE(puts_conflict, 3, "bytes 12 to 16, rank 1: MPI_Put, rank 2: MPI_Put") {
    open_fence();
    if (rank == 1) MPI_Put(out, 4, MPI_INT, 0, 0, 4, MPI_INT, win); /* HERE */
    if (rank == 2) MPI_Put(out, 4, MPI_INT, 0, 3, 4, MPI_INT, win); /* HERE */
    close_fence();
}

CASE(accumulates_of_two_types, 2, "updates each MPI_INT, updates each MPI_FLOAT") {
    open_fence();
    if (rank == 0) MPI_Accumulate(out, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, win); /* HERE */
    if (rank == 1) MPI_Accumulate(out, 1, MPI_FLOAT, 0, 0, 1, MPI_FLOAT, MPI_SUM, win); /* HERE */
    close_fence();
}

CASE(get_after_only_a_local_flush, 2, "a race, MPI_Put, MPI_Get") {
    open_lock_all();
    MPI_Put(out, 1, MPI_INT, other, 0, 1, MPI_INT, win); /* HERE */
    MPI_Win_flush_local(other, win);
    MPI_Get(out, 1, MPI_INT, other, 0, 1, MPI_INT, win); /* HERE */
    close_lock_all();
}

CASE(message_ahead_of_the_flush, 3, "a race, rank 0: MPI_Put, rank 1: MPI_Get") {
    open_lock_all();
    if (rank == 0) MPI_Put(out, 1, MPI_INT, 2, 0, 1, MPI_INT, win); /* HERE */
    notify(0, 1);
    if (rank == 1) MPI_Get(out, 1, MPI_INT, 2, 0, 1, MPI_INT, win); /* HERE */
    close_lock_all();
}

CASE(broadcast_in_the_wrong_direction, 2, "a race, rank 0: MPI_Put, rank 1: MPI_Put") {
    open_lock_all();
    if (rank == 0) MPI_Put(out, 4, MPI_INT, 0, 0, 4, MPI_INT, win); /* HERE */
    MPI_Win_flush_all(win);
    MPI_Bcast(out + 8, 1, MPI_INT, 1, W);
    if (rank == 1) MPI_Put(out, 4, MPI_INT, 0, 0, 4, MPI_INT, win); /* HERE */
    close_lock_all();
}

CASE(store_during_a_get, 2, "a race on the part of rank 1, MPI_Get, rank 1: a store") {
    open_fence();
    if (rank == 0) MPI_Get(out, 100, MPI_INT, 1, 0, 100, MPI_INT, win); /* HERE */
    if (rank == 1) in[70] = 1;
    MPI_Win_fence(0, win); /* HERE */
}

CASE(store_during_an_accumulate, 2, "MPI_Accumulate, rank 1: a store") {
    open_fence();
    out[70] = 2;
    if (rank == 0) MPI_Accumulate(out, 100, MPI_INT, 1, 0, 100, MPI_INT, MPI_SUM, win); /* HERE */
    if (rank == 1) in[70] = 5;
    close_fence();
}

CASE(store_that_a_put_overwrites, 2, "MPI_Put, rank 1: a store") {
    create_window();
    MPI_Barrier(W);
    if (rank == 1) in[70] = 5;
    else MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
    if (rank == 0) MPI_Put(out, 100, MPI_INT, 1, 0, 100, MPI_INT, win); /* HERE */
    if (rank == 0) MPI_Win_unlock(1, win);
    MPI_Barrier(W);
}

CASE(store_between_post_and_wait, 2, "MPI_Get, rank 1: a store") {
    create_window();
    if (rank == 1) MPI_Win_post(group_of(0), 0, win), in[9] = 1, MPI_Win_wait(win);
    if (rank == 0) MPI_Win_start(group_of(1), 0, win);
    if (rank == 0) MPI_Get(out, 10, MPI_INT, 1, 0, 10, MPI_INT, win); /* HERE */
    if (rank == 0) MPI_Win_complete(win);
    MPI_Win_free(&win);
}

CASE(put_into_the_origin_of_another, 2, "has its origin buffer, rank 1: MPI_Put") {
    open_fence();
    if (rank == 0) MPI_Put(in, 4, MPI_INT, 1, 0, 4, MPI_INT, win); /* HERE */
    if (rank == 1) MPI_Put(out, 4, MPI_INT, 0, 0, 4, MPI_INT, win); /* HERE */
    close_fence();
}

CASE(no_closing_fence, 2, "MPI_Win_free, an epoch is still open") {
    open_fence();
    MPI_Put(out, 1, MPI_INT, other, 0, 1, MPI_INT, win); /* HERE */
    MPI_Win_free(&win); /* HERE */
}

CASE(lock_at_the_end, 1, "still open at MPI_Finalize, with no MPI_Win_unlock") {
    create_window();
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win); /* HERE */
}
