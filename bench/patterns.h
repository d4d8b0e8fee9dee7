/* The group "patterns": what applications do, on any number of ranks. A rank writes all that it sends, and reads all that
 * it gets. */
#include "trial.h"

enum { MOST_RANKS = 1024 };

static int after(int steps) { return (me + ranks + steps) % ranks; }

static int is_filled(const unsigned char *data, size_t length, long value) {
    unsigned char differs = 0;
    for (size_t index = 0; index < length; index += 64) differs |= data[index] ^ (unsigned char)value;
    return !differs && is_stamped(data, length, value);
}

/* From half of `most` to all of it, and hardly ever the same twice. */
static int varying(int most, long seed) { return most - (int)((unsigned long)seed * 40503 % (most / 2 + 1)); }

/* The faces of a slab of a grid. */
static void stencil(const struct trial *trial) {
    int length = trial->manner == VARYING ? varying(trial->count, tick) : trial->count;
    memset(outbox, (unsigned char)tick, 2 * length);
    if (trial->manner == PERSISTENT) MPI_Startall(4, pending);
    for (int side = 0; side < 2 && trial->manner != PERSISTENT; side++) {
        MPI_Irecv(inbox + side * length, length, MPI_BYTE, after(1 - 2 * side), side, MPI_COMM_WORLD, pending + side);
        MPI_Isend(outbox + side * length, length, MPI_BYTE, after(2 * side - 1), side, MPI_COMM_WORLD, pending + 2 + side);
    }
    MPI_Waitall(4, pending, MPI_STATUSES_IGNORE);
    expect(trial, is_filled(inbox, 2 * length, tick));
}

/* As in NumPy, where each result has new memory. */
static void new_arrays(const struct trial *trial) {
    unsigned char *sent = malloc(trial->count), *got = malloc(trial->count);
    memset(sent, (unsigned char)tick, trial->count);
    MPI_Sendrecv(sent, trial->count, MPI_BYTE, after(1), 0, got, trial->count, MPI_BYTE, after(-1), 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    expect(trial, is_filled(got, trial->count, tick));
    free(sent), free(got);
}

/* GMRES orthogonalizes against one more vector in each iteration, until it restarts. */
static void dot_products(const struct trial *trial) {
    double *products = (double *)outbox;
    int count = 1 + tick % trial->count;
    for (int index = 0; index < count; index++) products[index] = tick + index;
    MPI_Allreduce(MPI_IN_PLACE, products, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    expect(trial, products[count - 1] == (double)ranks * (tick + count - 1));
}

/* In a factorization the root moves on after each block of columns. */
static void pivots(const struct trial *trial) {
    int root = tick / 64 % ranks;
    if (me == root) memset(outbox, (unsigned char)tick, trial->count);
    MPI_Bcast(outbox, trial->count, MPI_BYTE, root, MPI_COMM_WORLD);
    expect(trial, is_filled(outbox, trial->count, tick));
}

static void statistics(const struct trial *trial) {
    long own[] = {tick, me, -me}, highest[3] = {0};
    MPI_Reduce(own, highest, trial->count, MPI_LONG, MPI_MAX, 0, MPI_COMM_WORLD);
    expect(trial, me != 0 || (highest[0] == tick && highest[1] == ranks - 1));
}

static int counts[MOST_RANKS], places[MOST_RANKS];

/* Blocks of uneven lengths, which are the same for both directions between two ranks. Returns their sum. */
static int cut_blocks(int most, long seed) {
    int total = 0;
    for (int rank = 0; rank < ranks; total += counts[rank++]) places[rank] = total, counts[rank] = varying(most, seed + rank);
    return total;
}

static void output(const struct trial *trial) {
    int total = cut_blocks(trial->count, 0);
    memset(outbox, (unsigned char)tick, counts[me]);
    MPI_Gatherv(outbox, counts[me], MPI_BYTE, inbox, counts, places, MPI_BYTE, 0, MPI_COMM_WORLD);
    expect(trial, me != 0 || is_filled(inbox, total, tick));
}

static void transpose(const struct trial *trial) {
    int total = cut_blocks(trial->count, me + (trial->manner == VARYING ? tick * tick / 3 : 0));
    memset(outbox, (unsigned char)tick, total);
    MPI_Alltoallv(outbox, counts, places, MPI_BYTE, inbox, counts, places, MPI_BYTE, MPI_COMM_WORLD);
    expect(trial, is_filled(inbox, total, tick));
}

/* Adds to a patch of the next rank's ordinary memory, and fetches it. */
static void global_array(const struct trial *trial) {
    long *ones = (long *)outbox, *sums = ones + trial->count;
    for (int index = 0; index < trial->count; index++) ones[index] = 1;
    MPI_Accumulate(ones, trial->count, MPI_LONG, after(1), 0, trial->count, MPI_LONG, MPI_SUM, window);
    MPI_Win_flush(after(1), window);
    MPI_Get(sums, trial->count, MPI_LONG, after(1), 0, trial->count, MPI_LONG, window);
    MPI_Win_flush(after(1), window);
    expect(trial, sums[0] == tick && sums[trial->count - 1] == tick);
}

static void prepare_pattern(const struct trial *trial) {
    int length = trial->count;
    expect(trial, ranks <= MOST_RANKS || strcmp(trial->group, "patterns"));
    for (int side = 0; side < 2 && trial->manner == PERSISTENT; side++) {
        MPI_Recv_init(inbox + side * length, length, MPI_BYTE, after(1 - 2 * side), side, MPI_COMM_WORLD, pending + side);
        MPI_Send_init(outbox + side * length, length, MPI_BYTE, after(2 * side - 1), side, MPI_COMM_WORLD, pending + 2 + side);
    }
    if (trial->step == global_array) {
        memset(inbox, 0, length * sizeof(long));
        MPI_Win_create(inbox, length * sizeof(long), sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
        MPI_Win_lock_all(0, window);
    }
}

static void end_pattern(const struct trial *trial) {
    for (int index = 0; index < 4 && trial->manner == PERSISTENT; index++) MPI_Request_free(pending + index);
    if (trial->step == global_array) MPI_Win_unlock_all(window), MPI_Win_free(&window);
}
