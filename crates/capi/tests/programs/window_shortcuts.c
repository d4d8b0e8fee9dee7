/* Seeded accesses give the same by their shortcuts, on one window, as by the general path, on another. A derived type
 * at the target forces the general path. Each origin has a lane of its own in every part, so the order cannot matter. */
#include "check.h"

enum { SHORTCUT, GENERAL, LANE = 8, ROUNDS = 140 };
static int rank, size;
static MPI_Win wins[2];
static MPI_Datatype types[2];
static long *own[2];
static unsigned long long seed;

static long below(long bound) {
    seed = seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return (long)(seed >> 33) % bound;
}

/* A part has two halves, so that one can be read while the next epoch writes the other. */
static MPI_Aint lane(int half, int origin) { return (half * size + origin) * LANE; }

/* All ranks draw every rank's puts, so each knows what it is due. Most fit a fence's note, and some overflow it. */
static void puts_between_fences(void) {
    long *due = calloc(lane(2, 0), sizeof *due), values[LANE];
    seed = 1;
    for (int path = 0; path < 2; path++) MPI_Win_fence(0, wins[path]);
    for (int round = 0; round < ROUNDS; round++) {
        for (int origin = 0; origin < size; origin++) {
            for (int slot = 0, count = round % 70 == 66 ? LANE : (int)below(4); slot < count; slot++) {
                int target = (int)below(size);
                long value = below(1 << 30);
                MPI_Aint at = lane(round % 2, origin) + (slot + round / 2) % LANE;
                if (target == rank) due[at] = value;
                if (origin != rank) continue;
                values[slot] = value;
                for (int path = 0; path < 2; path++) MPI_Put(&values[slot], 1, MPI_LONG, target, at, 1, types[path], wins[path]);
            }
        }
        for (int path = 0; path < 2; path++) {
            MPI_Win_fence(round + 1 < ROUNDS ? 0 : MPI_MODE_NOSUCCEED, wins[path]);
            for (MPI_Aint at = lane(round % 2, 0); at < lane(round % 2, size); at++) CHECK_EQ(own[path][at], due[at]);
        }
    }
    free(due);
}

/* Gives what the access has read. A swap cannot have a derived type, so the general path reads and then writes. */
static long access_locked(int path, int kind, int target, MPI_Aint at, long value, MPI_Op op) {
    MPI_Win win = wins[path];
    long old = 0, expected = value % 4;
    MPI_Win_lock(MPI_LOCK_SHARED, target, path == GENERAL ? MPI_MODE_NOCHECK : 0, win);
    if (kind == 0) MPI_Put(&expected, 1, MPI_LONG, target, at, 1, types[path], win);
    else if (kind == 1) MPI_Get(&old, 1, MPI_LONG, target, at, 1, types[path], win);
    else if (kind == 2) MPI_Accumulate(&value, 1, MPI_LONG, target, at, 1, types[path], MPI_SUM, win);
    else if (kind == 3) MPI_Get_accumulate(&value, 1, MPI_LONG, &old, 1, MPI_LONG, target, at, 1, types[path], op, win);
    else if (path == SHORTCUT) MPI_Compare_and_swap(&value, &expected, &old, MPI_LONG, target, at, win);
    else {
        MPI_Get(&old, 1, MPI_LONG, target, at, 1, types[path], win), MPI_Win_flush(target, win);
        if (old == expected) MPI_Put(&value, 1, MPI_LONG, target, at, 1, types[path], win);
    }
    MPI_Win_unlock(target, win);
    return old;
}

static void accesses_under_locks(void) {
    MPI_Op ops[] = {MPI_SUM, MPI_REPLACE, MPI_NO_OP, MPI_BXOR, MPI_MIN};
    seed = 2 + rank;
    for (int round = 0; round < ROUNDS; round++) {
        int kind = (int)below(5), target = (int)below(size);
        MPI_Aint at = lane(0, rank) + below(2);
        long value = below(1 << 30);
        MPI_Op op = ops[below(5)];
        CHECK_EQ(access_locked(SHORTCUT, kind, target, at, value, op), access_locked(GENERAL, kind, target, at, value, op));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int path = 0; path < 2; path++) MPI_Win_fence(MPI_MODE_NOSUCCEED, wins[path]);
    for (MPI_Aint at = 0; at < lane(2, 0); at++) CHECK_EQ(own[SHORTCUT][at], own[GENERAL][at]);
}

int main(void) {
    MPI_Init(NULL, NULL);
    rank = world_rank(), size = world_size(), types[SHORTCUT] = MPI_LONG;
    MPI_Type_contiguous(1, MPI_LONG, &types[GENERAL]), MPI_Type_commit(&types[GENERAL]);
    MPI_Aint bytes = lane(2, 0) * sizeof(long);
    for (int is_given = 0; is_given < 2; is_given++) {
        for (int path = 0; path < 2; path++) {
            if (is_given) MPI_Win_create(own[path] = malloc(bytes), bytes, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &wins[path]);
            else MPI_Win_allocate(bytes, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &own[path], &wins[path]);
            memset(own[path], 0, bytes);
        }
        puts_between_fences(), MPI_Barrier(MPI_COMM_WORLD), accesses_under_locks();
        for (int path = 0; path < 2; path++) {
            MPI_Win_free(&wins[path]);
            if (is_given) free(own[path]);
        }
    }
    MPI_Type_free(&types[GENERAL]);
    return MPI_Finalize();
}
