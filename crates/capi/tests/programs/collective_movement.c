/* The collectives that only move data, in every form, inside a group and between two, plain, strided and in place.
 * Arguments that the standard ignores on a rank are rubbish. */
#include "forms.h"

enum { LONGEST = 3000, SLOT = LONGEST + 8, ROOM = 2 * SLOT * MOST_BLOCKS, UNTOUCHED = -1 };
#define IGNORED NULL, -7, MPI_DATATYPE_NULL
#define IGNORED_LIST NULL, NULL, NULL, MPI_DATATYPE_NULL

static int out[ROOM], in[ROOM];
static MPI_Comm comm;
static MPI_Datatype type;
static int rank, peers, is_inter, count, stride, in_place;

static int value(int from, int to, int index) { return (from * MOST_BLOCKS + to) * SLOT + index; }
/* Blocks of the v forms differ in length, and lie in reverse order with gaps. */
static int length(int one, int other) { return (one + other) % 3 ? count + (one + other) % 3 : 0; }
static int place(int peer) { return (peers - 1 - peer) * (count + 4); }

static void clear(void) { memset(in, 0xff, sizeof(int) * stride * (peers + 1) * (count + 4)); }

static void fill(int *buffer, int start, int elements, int to) {
    for (int i = 0; i < elements; i++) buffer[(start + i) * stride] = value(rank, to, i);
}

static void expect(int start, int elements, int from, int to) {
    for (int i = 0; i < elements; i++) {
        CHECK_EQ(in[(start + i) * stride], value(from, to, i));
        if (stride > 1) CHECK_EQ(in[(start + i) * stride + 1], UNTOUCHED);
    }
}

static void lay_out(Integers *counts, Integers *displacements, int other, int unit) {
    for (int p = 0; p < peers; p++) put(counts, p, length(p, other)), put(displacements, p, place(p) * unit);
}

/* `root` is the argument, and `source` the root's rank in its own group. */
static void rooted(int root, int source) {
    int is_root = is_inter ? root == MPI_ROOT : root == rank, is_member = root >= 0;
    Integers counts, displacements;
    lay_out(&counts, &displacements, 1, 1);
    if (root == MPI_PROC_NULL) {
        COLLECTIVE(Bcast, Ibcast, IGNORED, root, comm);
        COLLECTIVE(Gather, Igather, IGNORED, IGNORED, root, comm);
        COLLECTIVE(Gatherv, Igatherv, IGNORED, IGNORED_LIST, root, comm);
        COLLECTIVE(Scatter, Iscatter, IGNORED, IGNORED, root, comm);
        COLLECTIVE(Scatterv, Iscatterv, IGNORED_LIST, IGNORED, root, comm);
        return;
    }
    int own_moves = is_member && !(is_root && in_place), own = length(rank, 1);
    void *from = own_moves ? out : MPI_IN_PLACE, *into = own_moves ? in : MPI_IN_PLACE;
    MPI_Datatype own_type = own_moves ? type : MPI_DATATYPE_NULL;

    clear();
    if (is_root) fill(in, 0, count, 0);
    COLLECTIVE(Bcast, Ibcast, in, count, type, root, comm);
    expect(0, count, source, 0);

    clear(), own_moves ? fill(out, 0, count, 0) : is_member ? fill(in, rank * count, count, 0) : (void)0;
    if (is_root) COLLECTIVE(Gather, Igather, from, count, own_type, in, count, type, root, comm);
    else COLLECTIVE(Gather, Igather, out, count, type, IGNORED, root, comm);
    for (int p = 0; is_root && p < peers; p++) expect(p * count, count, p, 0);

    clear(), own_moves ? fill(out, 0, own, 0) : is_member ? fill(in, place(rank), own, 0) : (void)0;
    if (!is_root) COLLECTIVE(Gatherv, Igatherv, out, own, type, IGNORED_LIST, root, comm);
    else COLLECTIVE(Gatherv, Igatherv, from, own, own_type, in, ARRAY(counts), ARRAY(displacements), type, root, comm);
    for (int p = 0; is_root && p < peers; p++) expect(place(p), length(p, 1), p, 0);

    clear();
    for (int p = 0; p < peers; p++) fill(out, p * count, count, p);
    if (is_root) COLLECTIVE(Scatter, Iscatter, out, count, type, into, count, own_type, root, comm);
    else COLLECTIVE(Scatter, Iscatter, IGNORED, in, count, type, root, comm);
    if (own_moves) expect(0, count, source, rank);

    clear();
    for (int p = 0; p < peers; p++) fill(out, place(p), length(p, 1), p);
    if (!is_root) COLLECTIVE(Scatterv, Iscatterv, IGNORED_LIST, in, own, type, root, comm);
    else
        COLLECTIVE(Scatterv, Iscatterv, out, ARRAY(counts), ARRAY(displacements), type, into, own, own_type, root, comm);
    if (own_moves) expect(0, own, source, rank);
}

static void unrooted(void) {
    void *from = in_place ? MPI_IN_PLACE : out;
    int *data = in_place ? in : out, own = length(rank, 1);
    MPI_Datatype own_type = in_place ? MPI_DATATYPE_NULL : type, types[MOST_BLOCKS];
    Integers counts, displacements;

    clear(), fill(data, in_place * rank * count, count, 0);
    COLLECTIVE(Allgather, Iallgather, from, count, own_type, in, count, type, comm);
    for (int p = 0; p < peers; p++) expect(p * count, count, p, 0);

    clear(), fill(data, in_place ? place(rank) : 0, own, 0), lay_out(&counts, &displacements, 1, 1);
    COLLECTIVE(Allgatherv, Iallgatherv, from, own, own_type, in, ARRAY(counts), ARRAY(displacements), type, comm);
    for (int p = 0; p < peers; p++) expect(place(p), length(p, 1), p, 0);

    clear();
    for (int p = 0; p < peers; p++) fill(data, p * count, count, p);
    COLLECTIVE(Alltoall, Ialltoall, from, count, own_type, in, count, type, comm);
    for (int p = 0; p < peers; p++) expect(p * count, count, p, rank);

    void *lengths = ARRAY(counts), *places = ARRAY(displacements);
    void *own_lengths = in_place ? NULL : lengths, *own_places = in_place ? NULL : places;
    for (int is_w = 0; is_w < 2; is_w++) {
        clear(), lay_out(&counts, &displacements, rank, is_w ? stride * sizeof(int) : 1);
        for (int p = 0; p < peers; p++) {
            fill(data, place(p), length(p, rank), p);
            types[p] = length(p, rank) ? type : MPI_DATATYPE_NULL;
        }
        if (is_w)
            COLLECTIVE(Alltoallw, Ialltoallw, from, own_lengths, own_places, types, in, lengths, places, types, comm);
        else
            COLLECTIVE(Alltoallv, Ialltoallv, from, own_lengths, own_places, own_type, in, lengths, places, type, comm);
        for (int p = 0; p < peers; p++) expect(place(p), length(p, rank), p, rank);
    }

    COLLECTIVE(Allgather, Iallgather, NULL, 0, type, NULL, 0, type, comm);
    IN_WIDTH(, Barrier, Ibarrier, comm);
}

static void run_on(MPI_Comm chosen, MPI_Datatype spaced) {
    const int counts[] = {0, 1, 37, LONGEST};
    comm = chosen;
    MPI_Comm_rank(comm, &rank), MPI_Comm_test_inter(comm, &is_inter);
    is_inter ? MPI_Comm_remote_size(comm, &peers) : MPI_Comm_size(comm, &peers);
    for (int round = 0; round < FORMS * 4; round++) {
        form = round % FORMS, count = counts[round / FORMS], stride = 1 + round % 2;
        type = stride == 1 ? MPI_INT : spaced;
        for (in_place = 0; in_place <= !is_inter; in_place++) {
            int root = round % world_size();
            if (!is_inter) rooted(root, root);
            else if (root % 2 != world_rank() % 2) rooted(root / 2, root / 2);
            else rooted(root == world_rank() ? MPI_ROOT : MPI_PROC_NULL, root / 2);
            unrooted();
        }
    }
}

int main(void) {
    MPI_Datatype spaced;
    MPI_Init(NULL, NULL);
    CHECK(world_size() < MOST_BLOCKS);
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced), MPI_Type_commit(&spaced);
    run_on(MPI_COMM_WORLD, spaced);
    if (world_size() > 1) run_on(evens_and_odds(), spaced);
    return MPI_Finalize();
}
