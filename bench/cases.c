/* The benchmark, in standard C, for any MPI.
 *
 *     mpiexec -n 2 cases SECONDS [GROUP]
 *
 * Each line of output is a case and the microseconds that one operation takes: the median of several batches, each of
 * about SECONDS. Every step stamps its data and checks the stamps that it gets, and what a rank sends it has just
 * written or received, as in a real program. With no group it only starts and ends. */
#include <stddef.h>

#include "overlap.h"
#include "patterns.h"
#include "trial.h"

/* Holds the other rank until `first` has come this far. */
static void go_after(int first) {
    if (me == first) MPI_Send(outbox, 0, MPI_BYTE, other, GO, MPI_COMM_WORLD);
    else MPI_Recv(inbox, 0, MPI_BYTE, other, GO, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void pingpong(const struct trial *trial) {
    unsigned char *data = outbox + (trial->manner == UNALIGNED ? 3 + 2 * me : 0);
    int from = trial->manner == WILDCARD ? MPI_ANY_SOURCE : other;
    for (int sender = 0; sender < 2; sender++) {
        if (sender == me) {
            stamp(data, span, 2 * tick + sender);
            (trial->manner == SYNCHRONOUS ? MPI_Ssend : MPI_Send)(data, trial->count, type, other, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(data, trial->count, type, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            expect(trial, is_stamped(data, span, 2 * tick + sender));
        }
    }
}

static void stream(const struct trial *trial) {
    size_t length = trial->count;
    for (int index = 0; index < BURST; index++) {
        unsigned char *data = outbox + index * length;
        if (me == 1) {
            MPI_Irecv(data, trial->count, MPI_BYTE, other, 0, MPI_COMM_WORLD, pending + index);
        } else {
            stamp(data, length, tick + index);
            MPI_Isend(data, trial->count, MPI_BYTE, other, 0, MPI_COMM_WORLD, pending + index);
        }
    }
    MPI_Waitall(BURST, pending, MPI_STATUSES_IGNORE);
    for (int index = 0; index < BURST; index++) expect(trial, is_stamped(outbox + index * length, length, tick + index));
    go_after(1);
}

/* Rank 0 sends the tags downwards and rank 1 asks for them upwards, so a list is walked to its end each time. The rank
 * `count` goes first, and so its side is the one that queues. */
static void deep_queue(const struct trial *trial) {
    int *values = (int *)outbox, first = trial->count, from = trial->manner == WILDCARD ? MPI_ANY_SOURCE : other;
    if (me != first) go_after(first);
    for (int index = 0; index < QUEUE; index++) {
        int tag = me == 0 ? QUEUE - 1 - index : index;
        values[tag] = me == 0 ? tag : -1;
        if (me == 0) MPI_Isend(values + tag, 1, MPI_INT, other, tag, MPI_COMM_WORLD, pending + index);
        else MPI_Irecv(values + tag, 1, MPI_INT, from, tag, MPI_COMM_WORLD, pending + index);
    }
    if (me == first) go_after(first);
    MPI_Waitall(QUEUE, pending, MPI_STATUSES_IGNORE);
    for (int tag = 0; me == 1 && tag < QUEUE; tag++) expect(trial, values[tag] == tag);
    go_after(1);
}

static MPI_Datatype matrix_column(void) {
    MPI_Datatype column;
    MPI_Type_vector(2048, 1, 2048, MPI_DOUBLE, &column);
    return column;
}

static MPI_Datatype cube_face(void) {
    int cube[] = {128, 128, 128}, two_layers[] = {128, 128, 2}, corner[3] = {0};
    MPI_Datatype face;
    MPI_Type_create_subarray(3, cube, two_layers, corner, MPI_ORDER_C, MPI_DOUBLE, &face);
    return face;
}

static MPI_Datatype struct_array(void) {
    struct body {
        int id;
        double position[3], unsent[3];
        char kind;
    };
    int lengths[] = {1, 3, 1};
    MPI_Aint places[] = {offsetof(struct body, id), offsetof(struct body, position), offsetof(struct body, kind)};
    MPI_Datatype members[] = {MPI_INT, MPI_DOUBLE, MPI_CHAR}, sent, body, bodies;
    MPI_Type_create_struct(3, lengths, places, members, &sent);
    MPI_Type_create_resized(sent, 0, sizeof(struct body), &body);
    MPI_Type_contiguous(10000, body, &bodies);
    MPI_Type_free(&sent);
    MPI_Type_free(&body);
    return bodies;
}

static void ring(const struct trial *trial) {
    int length = trial->count, next = (me + 1) % ranks, previous = (me + ranks - 1) % ranks;
    memset(outbox, (unsigned char)(tick + me), length);
    MPI_Sendrecv(outbox, length, MPI_BYTE, next, 0, inbox, length, MPI_BYTE, previous, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    expect(trial, is_stamped(inbox, length, tick + previous));
}

static void barrier(const struct trial *trial) { expect(trial, MPI_Barrier(MPI_COMM_WORLD) == MPI_SUCCESS); }

static void allreduce(const struct trial *trial) {
    double *terms = (double *)outbox, *sums = (double *)inbox;
    int last = trial->count - 1;
    terms[0] = terms[last] = (double)tick * (me + 1);
    if (trial->manner == NONBLOCKING) {
        MPI_Iallreduce(terms, sums, trial->count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, pending);
        MPI_Wait(pending, MPI_STATUS_IGNORE);
    } else {
        MPI_Allreduce(terms, sums, trial->count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    expect(trial, sums[0] == (double)tick * ranks * (ranks + 1) / 2 && sums[last] == sums[0]);
}

static void bcast(const struct trial *trial) {
    int root = tick % ranks;
    if (me == root) stamp(outbox, trial->count, tick);
    MPI_Bcast(outbox, trial->count, MPI_BYTE, root, MPI_COMM_WORLD);
    expect(trial, is_stamped(outbox, trial->count, tick));
}

static void alltoall(const struct trial *trial) {
    size_t length = trial->count;
    memset(outbox, (unsigned char)(tick + me), length * ranks);
    MPI_Alltoall(outbox, trial->count, MPI_BYTE, inbox, trial->count, MPI_BYTE, MPI_COMM_WORLD);
    for (int from = 0; from < ranks; from++) expect(trial, is_stamped(inbox + from * length, length, tick + from));
}

/* Two cells take turns, so that the next put does not land on the one that is being read. */
static void put_fence(const struct trial *trial) {
    MPI_Put(&tick, 1, MPI_LONG, other, tick & 1, 1, MPI_LONG, window);
    MPI_Win_fence(0, window);
    expect(trial, cells[tick & 1] == tick);
}

static void lock_fetch_add(const struct trial *trial) {
    long before;
    MPI_Win_lock(MPI_LOCK_SHARED, other, 0, window);
    MPI_Fetch_and_op(&(long){1}, &before, MPI_LONG, other, 0, MPI_SUM, window);
    MPI_Win_unlock(other, window);
    expect(trial, before == tick - 1);
}

static const struct trial TRIALS[] = {
    {"p2p", "pingpong-1B", pingpong, 2, 1},
    {"p2p", "pingpong-1KiB", pingpong, 2, KIB},
    {"p2p", "pingpong-32KiB", pingpong, 2, 32 * KIB},
    {"p2p", "pingpong-1MiB", pingpong, 2, MIB},
    {"p2p", "pingpong-10MiB", pingpong, 2, 10 * MIB},
    {"p2p", "ssend-1B", pingpong, 2, 1, SYNCHRONOUS},
    {"p2p", "stream-8B", stream, BURST, 8},
    {"p2p", "stream-1MiB", stream, BURST, MIB},
    {"match", "any-source-1B", pingpong, 2, 1, WILDCARD},
    {"match", "deep-posted", deep_queue, QUEUE, 1},
    {"match", "deep-unexpected", deep_queue, QUEUE, 0},
    {"match", "deep-any-source", deep_queue, QUEUE, 0, WILDCARD},
    {"type", "type-matrix-column", pingpong, 2, 1, PLAIN, matrix_column},
    {"type", "type-cube-face", pingpong, 2, 1, PLAIN, cube_face},
    {"type", "type-struct-array", pingpong, 2, 1, PLAIN, struct_array},
    {"coll", "ring-8KiB", ring, 1, 8 * KIB},
    {"coll", "barrier", barrier, 1},
    {"coll", "allreduce-8B", allreduce, 1, 1},
    {"coll", "iallreduce-8B", allreduce, 1, 1, NONBLOCKING},
    {"coll", "allreduce-64KiB", allreduce, 1, 64 * KIB / sizeof(double)},
    {"coll", "allreduce-8MiB", allreduce, 1, 8 * MIB / sizeof(double)},
    {"coll", "bcast-1MiB", bcast, 1, MIB},
    {"coll", "alltoall-4KiB", alltoall, 1, 4 * KIB},
    {"rma", "put-fence-8B", put_fence, 1},
    {"rma", "lock-fetch-add", lock_fetch_add, 1},
    {"thread", "thread-multiple-1B", pingpong, 2, 1},
    {"patterns", "stencil-96B", stencil, 1, 96},
    {"patterns", "stencil-12KiB", stencil, 1, 12 * KIB},
    {"patterns", "stencil-300KiB", stencil, 1, 300 * KIB},
    {"patterns", "stencil-persistent-1KiB", stencil, 1, KIB, PERSISTENT},
    {"patterns", "stencil-varying-50KiB", stencil, 1, 50 * KIB, VARYING},
    {"patterns", "new-arrays-2MiB", new_arrays, 1, 2 * MIB},
    {"patterns", "dot-products", dot_products, 1, 30},
    {"patterns", "pivots-40B", pivots, 1, 40},
    {"patterns", "statistics", statistics, 1, 3},
    {"patterns", "output-500B", output, 1, 500},
    {"patterns", "transpose-200B", transpose, 1, 200},
    {"patterns", "transpose-varying-200B", transpose, 1, 200, VARYING},
    {"patterns", "transpose-40KiB", transpose, 1, 40 * KIB},
    {"patterns", "global-array-8B", global_array, 1, 1},
    {"patterns", "global-array-16KiB", global_array, 1, 2 * KIB},
    {"overlap", "sender-computes", one_computes, 1, 16 * MIB},
    {"overlap", "receiver-computes", one_computes, 1, 16 * MIB, RECEIVING},
    {"overlap", "iallreduce-computes", one_computes, 1, 16 * MIB, NONBLOCKING},
};

static double time_batch(const void *context, long steps) {
    const struct trial *trial = context;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime(), slowest;
    while (steps--) {
        tick++;
        trial->step(trial);
    }
    double mine = MPI_Wtime() - start;
    MPI_Allreduce(&mine, &slowest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return slowest;
}

static void run(const struct trial *trial, double seconds) {
    int has_window = !strcmp(trial->group, "rma");
    tick = 0, type = MPI_BYTE, span = trial->count;
    if (trial->make_type) {
        MPI_Aint start;
        type = trial->make_type();
        MPI_Type_commit(&type);
        MPI_Type_get_true_extent(type, &start, &span);
    }
    if (has_window) {
        MPI_Win_allocate(2 * sizeof *cells, sizeof *cells, MPI_INFO_NULL, MPI_COMM_WORLD, &cells, &window);
        cells[0] = cells[1] = 0;
        MPI_Win_fence(trial->step == put_fence ? 0 : MPI_MODE_NOSUCCEED, window);
    }
    prepare_pattern(trial);
    double step = seconds_a_step(time_batch, trial, seconds);
    if (me == 0) report(trial->name, step / trial->operations);
    end_pattern(trial);
    if (has_window) MPI_Win_free(&window);
    if (trial->make_type) MPI_Type_free(&type);
}

/* Nothing, each power of two, and one byte more than each in buffers that are not aligned. */
static void sweep(double seconds) {
    char name[40];
    for (int power = 0; power <= LONGEST; power = power ? 2 * power : 1)
        for (int odd = 0; odd <= (power > 1 && power < LONGEST); odd++) {
            snprintf(name, sizeof name, "sweep-%dB%s", power + odd, odd ? "-unaligned" : "");
            run(&(struct trial){"sweep", name, pingpong, 2, power + odd, odd ? UNALIGNED : PLAIN}, seconds);
        }
}

static unsigned char *touched_memory(void) {
    unsigned char *memory = aligned_alloc(PAGE, LONGEST);
    if (!memory) MPI_Abort(MPI_COMM_WORLD, 1);
    return memset(memory, 0, LONGEST);
}

int main(int argc, char **argv) {
    const char *group = argc > 2 ? argv[2] : "";
    int level = strcmp(group, "thread") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, granted;
    MPI_Init_thread(&argc, &argv, level, &granted);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    if (!*group) return MPI_Finalize();
    if (granted < level || (ranks != 2 && strcmp(group, "coll") && strcmp(group, "patterns"))) {
        fprintf(stderr, "the group %s needs two ranks and thread level %d\n", group, level);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    other = !me, outbox = touched_memory(), inbox = touched_memory();
    for (size_t index = 0; index < COUNT_OF(TRIALS); index++)
        if (!strcmp(TRIALS[index].group, group)) run(TRIALS + index, atof(argv[1]));
    if (!strcmp(group, "sweep")) sweep(atof(argv[1]));
    return MPI_Finalize();
}
