/* Reductions in every form equal a serial fold in rank order: a predefined operation on a plain and on a derived type,
 * and a user's operation that does not commute, inside a group and between two. */
#include "forms.h"

enum { LONGEST = 2000, ROOM = 2 * (LONGEST + 2) * MOST_BLOCKS };

static unsigned out[ROOM], in[ROOM];
static MPI_Comm comm;
static MPI_Datatype type;
static MPI_Op op;
static int rank, size, peers, is_inter, count, stride, in_place;

/* Each value is the map x -> high * x + low, modulo 2^16. */
static unsigned compose(unsigned f, unsigned g) {
    return ((f >> 16) * (g >> 16)) << 16 | (((f >> 16) * (g & 0xffff) + f) & 0xffff);
}

static void compose_all(void *input, void *inout, int *length, MPI_Datatype *given) {
    unsigned *left = input, *right = inout;
    CHECK(*given == type);
    for (int i = 0; i < *length; i++) right[i * stride] = compose(left[i * stride], right[i * stride]);
}

static unsigned value(int of, int index) { return (of * 40503u + index + 1) * 2654435761u | 1 << 16; }

static const void *prepare(int elements, int here) {
    for (int i = 0; i < elements; i++) in[i * stride] = 0, (here ? in : out)[i * stride] = value(rank, i);
    return here ? MPI_IN_PLACE : out;
}

static void expect(int first, int elements, int ranks) {
    for (int i = 0; i < elements; i++) {
        unsigned fold = value(0, first + i);
        for (int r = 1; r < ranks; r++) {
            fold = op == MPI_SUM ? fold + value(r, first + i) : compose(fold, value(r, first + i));
        }
        CHECK_EQ(in[i * stride], fold);
    }
}

static void reduce_to(int world_root) {
    int is_root = world_root == world_rank(), root = is_inter ? world_root / 2 : world_root;
    const void *from = prepare(count, is_root && in_place);
    if (is_inter && is_root) COLLECTIVE(Reduce, Ireduce, NULL, in, count, type, op, MPI_ROOT, comm);
    else if (is_inter && world_root % 2 == world_rank() % 2)
        COLLECTIVE(Reduce, Ireduce, NULL, NULL, -1, MPI_DATATYPE_NULL, MPI_OP_NULL, MPI_PROC_NULL, comm);
    else COLLECTIVE(Reduce, Ireduce, from, is_root ? in : NULL, count, type, op, root, comm);
    if (is_root) expect(0, count, peers);
}

static void reduce_and_scatter(void) {
    int block = is_inter ? count / 8 * peers : count, total = block * size;
    const void *from = prepare(total, in_place);
    COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, from, in, block, type, op, comm);
    expect(rank * block, block, peers);

    /* Rank 0 gives its share to the last rank. */
    Integers counts;
    for (int r = 0; r < size; r++) put(&counts, r, block * ((r > 0) + (r == size - 1)));
    int own = block * ((rank > 0) + (rank == size - 1));
    from = prepare(total, in_place);
    COLLECTIVE(Reduce_scatter, Ireduce_scatter, from, own || in_place ? in : NULL, ARRAY(counts), type, op, comm);
    expect(rank ? (rank - 1) * block : 0, own, peers);
}

static void reduce_for_all(void) {
    const void *from = prepare(count, in_place);
    COLLECTIVE(Allreduce, Iallreduce, from, in, count, type, op, comm);
    expect(0, count, peers);
    COLLECTIVE(Allreduce, Iallreduce, NULL, NULL, 0, type, op, comm);
    if (is_inter) return;
    from = prepare(count, in_place);
    COLLECTIVE(Scan, Iscan, from, in, count, type, op, comm);
    expect(0, count, rank + 1);
    from = prepare(count, in_place);
    COLLECTIVE(Exscan, Iexscan, from, rank || in_place ? in : NULL, count, type, op, comm);
    if (rank) expect(0, count, rank);
}

static void run_on(MPI_Comm chosen, MPI_Datatype spaced, MPI_Op composition) {
    const int counts[] = {1, 37, LONGEST};
    comm = chosen;
    MPI_Comm_rank(comm, &rank), MPI_Comm_size(comm, &size), MPI_Comm_test_inter(comm, &is_inter);
    is_inter ? MPI_Comm_remote_size(comm, &peers) : MPI_Comm_size(comm, &peers);
    for (int round = 0; round < FORMS * 6; round++) {
        form = round % FORMS, count = counts[round / FORMS % 3], stride = 1 + round % 2;
        type = stride == 1 ? MPI_UNSIGNED : spaced, op = round < FORMS * 3 ? MPI_SUM : composition;
        for (in_place = 0; in_place <= !is_inter; in_place++) {
            reduce_to(round % world_size()), reduce_and_scatter(), reduce_for_all();
        }
    }
}

int main(void) {
    MPI_Datatype spaced;
    MPI_Op composition;
    MPI_Init(NULL, NULL);
    CHECK(world_size() < MOST_BLOCKS);
    MPI_Type_create_resized(MPI_UNSIGNED, 0, 2 * sizeof(unsigned), &spaced), MPI_Type_commit(&spaced);
    MPI_Op_create(compose_all, 0, &composition);
    run_on(MPI_COMM_WORLD, spaced, composition);
    if (world_size() > 1) run_on(evens_and_odds(), spaced, composition);
    return MPI_Finalize();
}
