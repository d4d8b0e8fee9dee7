/* Every flavour of window moves typed data, keeps updates atomic, and serves origins while its owner computes. */
#include "container.h"

#include <sched.h>

enum { ITEMS = 17000, ROUNDS = 10 };
static int rank, size, next, previous;
static MPI_Win win;
static long *own, origin[ITEMS], back[ITEMS], due[ITEMS];
/* Of the parts of rank 0 and of the next rank, in bytes. */
static MPI_Aint first, ahead;

static long item(int from, int index) { return from * 100000L + index + 1; }

static void reset(void) {
    MPI_Win_fence(0, win);
    memset(own, 0, sizeof due), memset(due, 0, sizeof due), memset(back, 0, sizeof back);
    MPI_Win_fence(0, win);
}

/* The oracle is a message to oneself with the same two types. */
static void moves(MPI_Datatype here, int here_count, MPI_Datatype there) {
    MPI_Type_commit(&there), reset();
    for (int i = 0; i < ITEMS; i++) origin[i] = item(previous, i);
    MPI_Sendrecv(origin, here_count, here, 0, 0, due, 1, there, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    for (int i = 0; i < ITEMS; i++) origin[i] = item(rank, i);
    MPI_Put(origin, here_count, here, next, ahead, 1, there, win);
    MPI_Win_fence(0, win);
    for (int i = 0; i < ITEMS; i++) CHECK_EQ(own[i], due[i]);
    MPI_Win_fence(0, win);
    MPI_Get_accumulate(origin, here_count, here, back, here_count, here, next, ahead, 1, there, MPI_SUM, win);
    MPI_Win_fence(0, win);
    for (int i = 0; i < ITEMS; i++) CHECK_EQ(own[i], 2 * due[i]);
    memset(due, 0, sizeof due);
    MPI_Sendrecv(origin, here_count, here, 0, 0, due, here_count, here, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    for (int i = 0; i < ITEMS; i++) CHECK_EQ(back[i], due[i]);
    MPI_Get(back, here_count, here, next, ahead, 1, there, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    for (int i = 0; i < ITEMS; i++) CHECK_EQ(back[i], 2 * due[i]);
    MPI_Type_free(&there);
}

static void typed_data_move(void) {
    MPI_Datatype sparse, column, there;
    int lengths[100], starts[100], total = 0;
    MPI_Type_vector(3000, 1, 3, MPI_LONG, &sparse), MPI_Type_commit(&sparse);
    MPI_Type_contiguous(ITEMS, MPI_LONG, &there), moves(MPI_LONG, ITEMS, there);
    MPI_Type_vector(1500, 2, 5, MPI_LONG, &there), moves(sparse, 1, there);
    MPI_Type_vector(3, 1000, 2000, MPI_LONG, &there), moves(sparse, 1, there);
    MPI_Type_vector(50, 1, 60, MPI_LONG, &column);
    MPI_Type_create_hvector(60, 1, sizeof(long), column, &there), moves(sparse, 1, there), MPI_Type_free(&column);
    for (int i = 0; i < 100; i++) total += lengths[i] = 1 + i * i % 37, starts[i] = i * 71 % 100 * 50;
    MPI_Type_indexed(100, lengths, starts, MPI_LONG, &there), moves(MPI_LONG, total, there);
    MPI_Type_free(&sparse);
}

/* Single and bulk updates meet on the same elements. */
static void updates_are_atomic(void) {
    long ones[] = {1, 1, 1}, old, seen, last = -1;
    MPI_Request request;
    reset();
    MPI_Win_lock_all(0, win);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Accumulate(ones, 3, MPI_LONG, 0, first, 3, MPI_LONG, MPI_SUM, win);
        MPI_Rget_accumulate(ones, 1, MPI_LONG, &old, 1, MPI_LONG, 0, first + 8, 1, MPI_LONG, MPI_SUM, win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(old > last + 1);
        last = old;
        for (old = 0, seen = -1; old != seen; MPI_Win_flush(0, win)) {
            long raised = (seen = old) + 1;
            MPI_Compare_and_swap(&raised, &seen, &old, MPI_LONG, 0, first + 24, win), MPI_Win_flush_local(0, win);
        }
    }
    MPI_Win_unlock_all(win), MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; rank == 0 && i < 4; i++) CHECK_EQ(own[i], (i == 1 ? 2 : 1) * ROUNDS * size);
}

/* Rank 0 makes no call until all the others have counted themselves, each under the lock. */
static void a_computing_target_is_served(void) {
    long count;
    reset();
    while (rank == 0 && *(volatile long *)own < size - 1) sched_yield();
    if (rank == 0) return;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Get(&count, 1, MPI_LONG, 0, first, 1, MPI_LONG, win), MPI_Win_flush(0, win);
    count++;
    MPI_Put(&count, 1, MPI_LONG, 0, first, 1, MPI_LONG, win);
    MPI_Win_unlock(0, win);
}

static void use_and_free(void) {
    typed_data_move(), updates_are_atomic(), a_computing_target_is_served();
    MPI_Win_free(&win);
}

/* Between hosts it travels in pieces, the last of one element here. */
static void a_long_update_arrives_whole(void) {
    enum { LONG = 2 * 65536 + 1 };
    static long added[LONG], old[LONG];
    MPI_Win_allocate(sizeof added + sizeof *added, sizeof *added, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &win);
    memset(own, 0, sizeof added + sizeof *added);
    for (int i = 0; i < LONG; i++) added[i] = item(rank, i);
    MPI_Win_fence(0, win);
    MPI_Accumulate(added, LONG, MPI_LONG, next, 1, LONG, MPI_LONG, MPI_SUM, win);
    MPI_Get_accumulate(added, LONG, MPI_LONG, old, LONG, MPI_LONG, next, 1, LONG, MPI_LONG, MPI_SUM, win);
    MPI_Win_fence(0, win);
    MPI_Get_accumulate(NULL, 0, MPI_LONG, added, LONG, MPI_LONG, next, 1, LONG, MPI_LONG, MPI_NO_OP, win);
    MPI_Win_fence(0, win);
    for (int i = 0; i < LONG; i++) CHECK(old[i] == item(rank, i) && added[i] == 2 * old[i]);
    CHECK(own[0] == 0 && own[LONG] == 2 * item(previous, LONG - 1));
    MPI_Win_free(&win);
}

/* As far as the host and the transport go. All ranks call it. */
static int can_load_from_rank_0(void) {
    MPI_Win allocated;
    MPI_Aint bytes;
    void *base;
    int unit;
    MPI_Win_allocate(1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &allocated);
    MPI_Win_shared_query(allocated, 0, &bytes, &unit, &base), MPI_Win_free(&allocated);
    return bytes > 0;
}

int main(void) {
    static long given[ITEMS];
    MPI_Aint address, bytes;
    long *heap, *seen;
    int unit;
    MPI_Init(NULL, NULL);
    rank = world_rank(), size = world_size(), next = (rank + 1) % size, previous = (rank + size - 1) % size;
    a_long_update_arrives_whole();
    MPI_Win_allocate(sizeof given, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &win), use_and_free();
    MPI_Win_create(own = given, sizeof given, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win), use_and_free();

    /* Memory from MPI is mapped where shared memory carries the traffic. Rank 1 gives some of its own beside it. */
    MPI_Alloc_mem(sizeof given + 5000 * sizeof *heap, MPI_INFO_NULL, &heap);
    MPI_Win_create(own = rank == 1 ? given : heap + 5000, sizeof given, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    *own = 42 + rank, MPI_Win_fence(0, win);
    MPI_Win_shared_query(win, 0, &bytes, &unit, &seen);
    if (can_load_from_rank_0()) CHECK(bytes == sizeof given && *seen == 42);
    use_and_free(), MPI_Free_mem(heap);

    /* From here on, odd ranks reach their neighbours by messages, while even ones do not need to. */
    if (rank % 2) forbid(SYS_process_vm_readv);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_attach(win, own = given, sizeof given), MPI_Get_address(given, &address), first = address;
    MPI_Bcast(&first, 1, MPI_AINT, 0, MPI_COMM_WORLD);
    MPI_Sendrecv(&address, 1, MPI_AINT, previous, 0, &ahead, 1, MPI_AINT, next, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    use_and_free();
    return MPI_Finalize();
}
