/* Correct programs that look like races, which --check must not accuse.
 * ranks: 2
 * slow: yes
 * flags: --check
 */
#include "races.h"

static const int one = 1;

static void put_and_flush(int value, int target) {
    for (int i = 0; i < 8; i++) out[i] = value;
    MPI_Put(out, 8, MPI_INT, target, 8, 8, MPI_INT, win);
    MPI_Win_flush(target, win);
}

CASE(one_ranks_accumulates_of_two_types, 2, "") {
    double sums[2] = {1, 2};
    open_fence();
    if (rank == 0) MPI_Accumulate(sums, sizeof sums, MPI_BYTE, 1, 0, sizeof sums, MPI_BYTE, MPI_REPLACE, win);
    if (rank == 0) MPI_Accumulate(sums, 2, MPI_DOUBLE, 1, 0, 2, MPI_DOUBLE, MPI_SUM, win);
    close_fence();
    if (rank == 1) CHECK(!memcmp(in, (double[]){2, 4}, sizeof sums));
}

CASE(halos_in_turn, 2, "") {
    open_fence();
    for (int step = 1; step < 70; step++) {
        MPI_Put(in + 1, 1, MPI_INT, other, 0, 1, MPI_INT, win);
        MPI_Get(in + 3, 1, MPI_INT, other, 1, 1, MPI_INT, win);
        in[2] = in[1];
        MPI_Win_fence(0, win);
        in[0] = in[1] = in[0] + in[3] % 7 + step, in[0] %= 100, in[1] %= 100;
        MPI_Win_fence(0, win);
    }
    MPI_Win_free(&win);
}

CASE(interleaved_and_atomic, 3, "") {
    open_fence();
    out[0] = rank + 1;
    MPI_Put(out, 4, MPI_INT, 0, rank, 1, strided(4, 3), win);
    MPI_Accumulate(out, 4, MPI_INT, 0, 20 + rank, 4, MPI_INT, MPI_SUM, win);
    MPI_Get(out + 8, 1, strided(4, 2), 0, 40, 4, MPI_INT, win);
    MPI_Get(out + 9, 1, strided(4, 2), 0, 40, 4, MPI_INT, win);
    close_fence();
}

CASE(data_beside_a_pending_get, 2, "") {
    open_fence();
    MPI_Get(out + 1, MANY / 2, MPI_INT, other, 0, MANY / 2, MPI_INT, win);
    CHECK_EQ(getcwd((char *)(out + 1 + MANY / 2), 4096) != NULL, 1);
    out[0]++;
    close_fence();
    CHECK_EQ(out[MANY / 4], 0);
}

CASE(ordered_by_each_kind_of_message, 3, "") {
    open_lock_all();
    if (rank == 0) put_and_flush(1, 2);
    notify(0, 1);
    if (rank == 1) put_and_flush(2, 2), MPI_Send(&one, 1, MPI_INT, 2, 0, W);
    if (rank == 2) MPI_Probe(1, 0, W, NO_STATUS), in[8] = 3, MPI_Recv(in + 9, 1, MPI_INT, 1, 0, W, NO_STATUS);
    MPI_Ibcast(out + 20, 1, MPI_INT, 2, W, requests), MPI_Wait(requests, NO_STATUS);
    if (rank == 0) put_and_flush(4, 2), MPI_Recv(NULL, 0, MPI_INT, 1, 0, W, NO_STATUS);
    if (rank == 1) MPI_Ssend(NULL, 0, MPI_INT, 0, 0, W), put_and_flush(5, 2);
    close_lock_all();
}

CASE(ordered_by_locks, 3, "") {
    create_window();
    for (int turn = 0; turn < 5; turn++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        if (rank == 0) in[0]++, in[8]++;
        else MPI_Get(out + 8, 8, MPI_INT, 0, 8, 8, MPI_INT, win), MPI_Win_flush(0, win), put_and_flush(out[8] + 1, 0);
        MPI_Win_unlock(0, win);
        MPI_Win_lock_all(0, win);
        MPI_Get(out, 16, MPI_INT, 0, 0, 16, MPI_INT, win);
        MPI_Win_unlock_all(win);
    }
    MPI_Win_free(&win);
}

CASE(ordered_by_a_lock_of_atomics, 3, "") {
    const int zero = 0;
    open_lock_all();
    for (int turn = 0; turn < 5; turn++) {
        for (int old = 1; old;) MPI_Compare_and_swap(&one, &zero, &old, MPI_INT, 0, 0, win), MPI_Win_flush(0, win);
        put_and_flush(rank + turn, 1);
        MPI_Accumulate(&zero, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_REPLACE, win), MPI_Win_flush(0, win);
    }
    close_lock_all();
}

CASE(ordered_by_polled_flags, 2, "") {
    volatile int *flag = in;
    open_lock_all();
    for (int turn = 0; turn < 6; turn++) {
        if (turn % 2 == rank) {
            put_and_flush(turn + 1, other);
            MPI_Put(&one, 1, MPI_INT, other, 0, 1, MPI_INT, win), MPI_Win_flush(other, win);
        } else {
            while (!*flag) rank ? MPI_Win_sync(win) : usleep(100);
            *flag = in[8] = 0;
        }
    }
    close_lock_all();
}

CASE(ordered_by_a_stored_flag, 2, "") {
    open_lock_all();
    if (rank == 1) in[8] = 7, MPI_Win_sync(win), in[0] = 1, MPI_Win_sync(win);
    while (rank == 0 && !out[0]) MPI_Fetch_and_op(NULL, out, MPI_INT, 1, 0, MPI_NO_OP, win), MPI_Win_flush(1, win);
    if (rank == 0) put_and_flush(1, 1);
    close_lock_all();
}

CASE(ordered_by_posts, 3, "") {
    create_window();
    for (int origin = 1; origin < 3; origin++) {
        if (rank == 0) in[0]++, MPI_Win_post(group_of(origin), 0, win), MPI_Win_wait(win), in[0] += 5;
        if (rank != origin) continue;
        MPI_Win_start(group_of(0), 0, win), MPI_Put(&rank, 1, MPI_INT, 0, 0, 1, MPI_INT, win), MPI_Win_complete(win);
    }
    MPI_Win_free(&win);
}

CASE(two_windows_on_one_memory, 2, "") {
    MPI_Win first;
    create_window(), first = win, open_lock_all();
    MPI_Win_fence(0, first);
    MPI_Get(out + 8, 1, MPI_INT, other, 0, 1, MPI_INT, first);
    put_and_flush(1, other);
    MPI_Win_fence(0, first);
    close_lock_all(), MPI_Win_free(&first);
}

CASE(count_that_takes_in_other_variables, 2, "") {
    MPI_Irecv(in, 100, MPI_INT, other, 0, W, requests);
    in[50] = 7;
    MPI_Send(&one, 1, MPI_INT, other, 0, W);
    MPI_Wait(requests, NO_STATUS);
}
