/* Short puts between fences are seen by whatever comes next, whichever way they travel. */
#include "check.h"

enum { SLOTS = 12, ROUNDS = 150 };
static int rank, size, next, previous;

static long value(int from, int round, int slot) { return from * 1000000L + round * 100 + slot; }

static void put_some(int count, int round, MPI_Win win) {
    static long values[SLOTS];
    for (int slot = 0; slot < count; slot++) {
        values[slot] = value(rank, round, slot);
        MPI_Put(&values[slot], 1, MPI_LONG, next, round % 2 * SLOTS + slot, 1, MPI_LONG, win);
    }
    MPI_Win_fence(0, win);
}

/* Each window meets one sequel early, and again once short puts have been the rule for a while. */
static void use(MPI_Win win, long *own, int sequel) {
    MPI_Win_fence(0, win);
    for (int round = 0; round < ROUNDS; round++) {
        int is_special = round % 70 == 3, count = is_special && sequel == 0 ? SLOTS : 1 + round % 3, unit;
        long got = -1, *theirs;
        MPI_Aint bytes, place = round % 2 * SLOTS;
        put_some(count, round, win);
        if (is_special && sequel == 1) {
            MPI_Get(&got, 1, MPI_LONG, previous, place, 1, MPI_LONG, win), MPI_Win_fence(0, win);
        } else if (is_special && sequel == 2) {
            MPI_Win_lock(MPI_LOCK_SHARED, previous, 0, win);
            MPI_Fetch_and_op(NULL, &got, MPI_LONG, previous, place, MPI_NO_OP, win);
            MPI_Win_unlock(previous, win), MPI_Win_fence(0, win);
        } else if (sequel == 3 && round >= 3) {
            MPI_Win_shared_query(win, previous, &bytes, &unit, &theirs);
            if (bytes > 0) got = theirs[place];
            long *first, *any;
            MPI_Win_shared_query(win, 0, &bytes, &unit, &first), MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &any);
            CHECK(any == first);
        }
        if (got != -1) CHECK_EQ(got, value((previous + size - 1) % size, round, 0));
        for (int slot = 0; slot < count; slot++) CHECK_EQ(own[place + slot], value(previous, round, slot));
    }
    CHECK_EQ(MPI_Put(NULL, 0, MPI_LONG, next, 0, 0, MPI_LONG, win), MPI_SUCCESS);
    CHECK_FAILS(MPI_Put(own, 1, MPI_LONG, next, 2 * SLOTS, 1, MPI_LONG, win), MPI_ERR_RMA_RANGE);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK_FAILS(MPI_Put(own, 1, MPI_LONG, next, 0, 1, MPI_LONG, win), MPI_ERR_RMA_SYNC);
    MPI_Win_free(&win);
}

/* The parts of a shared window adjoin, so a rank finds the next one's with no query. */
static void load_from_next(void) {
    MPI_Win win;
    long *own;
    MPI_Win_allocate_shared(2 * SLOTS * sizeof *own, sizeof *own, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &win);
    MPI_Win_fence(0, win);
    for (int round = 0; round < 10; round++) {
        put_some(1, round, win);
        CHECK_EQ(own[(next - rank) * 2 * SLOTS + round % 2 * SLOTS], value(rank, round, 0));
    }
    MPI_Win_free(&win);
}

int main(void) {
    static long given[2 * SLOTS];
    MPI_Init(NULL, NULL);
    rank = world_rank(), size = world_size(), next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int sequel = 0; sequel < 4; sequel++) {
        MPI_Win win;
        long *own = given;
        if (sequel < 2 && size % 2 == 0) MPI_Win_create(given, sizeof given, sizeof *own, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        else MPI_Win_allocate(sizeof given, sizeof *own, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &win);
        MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
        use(win, own, sequel);
    }
    MPI_Comm host;
    int neighbors;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &neighbors), MPI_Comm_free(&host);
    if (neighbors == size) load_from_next();
    return MPI_Finalize();
}
