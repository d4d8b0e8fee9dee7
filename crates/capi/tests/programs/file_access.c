/* Every form of read and write puts the same bytes in the same places, and touches no others. */
#include "scratch.h"

enum { COUNT = 3000, FORMS = 10, MOST_RANKS = 16, UNTOUCHED = -1 };

static int mine[2 * COUNT], back[2 * COUNT + 20], whole[2 * COUNT * MOST_RANKS];

#define IN_EVERY_FORM(verb) \
    static int verb##_in(int form, MPI_File file, int *buffer, int count, MPI_Datatype type) { \
        MPI_Request request = MPI_REQUEST_NULL; \
        MPI_Status status; \
        OK(MPI_File_seek(file, 0, MPI_SEEK_SET)); \
        if (form == 0) OK(MPI_File_##verb(file, buffer, count, type, &status)); \
        if (form == 1) OK(MPI_File_##verb##_at_c(file, 0, buffer, count, type, &status)); \
        if (form == 2) OK(MPI_File_##verb##_all_c(file, buffer, count, type, &status)); \
        if (form == 3) OK(MPI_File_##verb##_at_all(file, 0, buffer, count, type, &status)); \
        if (form == 4) OK(MPI_File_i##verb(file, buffer, count, type, &request)); \
        if (form == 5) OK(MPI_File_i##verb##_at(file, 0, buffer, count, type, &request)); \
        if (form == 6) OK(MPI_File_i##verb##_all(file, buffer, count, type, &request)); \
        if (form == 7) OK(MPI_File_i##verb##_at_all_c(file, 0, buffer, count, type, &request)); \
        if (form == 8) OK(MPI_File_##verb##_all_begin(file, buffer, count, type)); \
        if (form == 8) OK(MPI_File_##verb##_all_end(file, buffer, &status)); \
        if (form == 9) OK(MPI_File_##verb##_at_all_begin(file, 0, buffer, count, type)); \
        if (form == 9) OK(MPI_File_##verb##_at_all_end(file, buffer, &status)); \
        if (request != MPI_REQUEST_NULL) OK(MPI_Wait(&request, &status)); \
        return count_of(&status, type); \
    }

IN_EVERY_FORM(read)
IN_EVERY_FORM(write)

/* Memory holds every other int; the file holds blocks of `length` in turn. */
static void all_forms_agree(int length, int gap) {
    int rank = world_rank(), size = world_size(), row = length + gap, total = COUNT / length * row * size;
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_File file = open_scratch("cb_buffer_size", "5001");
    memset(whole, 0xff, sizeof whole);
    OK(MPI_File_write_all(file, whole, rank == 0 ? total : 0, MPI_INT, MPI_STATUS_IGNORE));
    view_in_turn(file, MPI_INT, length, gap, "native");
    for (int form = 0; form < FORMS; form++) {
        for (int i = 0; i < COUNT; i++) mine[2 * i] = form << 24 | rank << 16 | i;
        CHECK_EQ(write_in(form, file, mine, COUNT, spaced), COUNT);
        MPI_Barrier(MPI_COMM_WORLD);
        CHECK_EQ(read_plainly(whole, sizeof whole), total * sizeof(int));
        for (int i = 0; i < total; i++) {
            int value = form << 24 | i / row % size << 16 | (i / row / size * length + i % row);
            CHECK_EQ(whole[i], i % row < length ? value : UNTOUCHED);
        }
        memset(back, 0xff, sizeof back);
        CHECK_EQ(read_in(form, file, back, COUNT + 10, spaced), COUNT);
        for (int i = 0; i < 2 * COUNT + 20; i++) CHECK_EQ(back[i], i % 2 || i >= 2 * COUNT ? UNTOUCHED : mine[i]);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Type_free(&spaced);
    OK(MPI_File_close(&file));
}

/* Each rank starts two writes before it lets the next rank start any, and then waits outside the file's calls. */
static void nonblocking_collectives_start_alone(void) {
    int rank = world_rank(), size = world_size(), values[] = {rank, 100 + rank};
    MPI_Request requests[2];
    MPI_File file = open_scratch("cb_nodes", "2");
    view_in_turn(file, MPI_SHORT, 1, 0, "native");
    MPI_Recv(NULL, 0, MPI_INT, rank > 0 ? rank - 1 : MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < 2; i++) OK(MPI_File_iwrite_all(file, &values[i], 2, MPI_SHORT, &requests[i]));
    MPI_Send(NULL, 0, MPI_INT, rank + 1 < size ? rank + 1 : MPI_PROC_NULL, 0, MPI_COMM_WORLD);
    if (rank == 0) MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 1; i >= 0; i--) OK(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
    if (rank != 0) MPI_Barrier(MPI_COMM_WORLD);
    OK(MPI_File_read_at(file, 0, back, 4, MPI_SHORT, MPI_STATUS_IGNORE));
    CHECK(back[0] == rank && back[1] == 100 + rank);
    OK(MPI_File_close(&file));
}

static void the_shared_pointer_gives_each_write_its_own_place(const char *in_memory) {
    int rank = world_rank(), size = world_size(), values[20], next[MOST_RANKS] = {0};
    MPI_Request requests[10];
    MPI_Offset place;
    MPI_File file = open_scratch("shared_pointer_in_memory", in_memory);
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    for (int i = 0; i < 20; i++) values[i] = rank * 100 + i;
    for (int i = 0; i < 10; i++) OK(MPI_File_write_shared(file, &values[i], 1, MPI_INT, MPI_STATUS_IGNORE));
    for (int i = 0; i < 10; i++) OK(MPI_File_iwrite_shared(file, &values[10 + i], 1, MPI_INT, &requests[i]));
    OK(MPI_Waitall(10, requests, MPI_STATUSES_IGNORE));
    OK(MPI_File_write_ordered_begin(file, &rank, 1, MPI_INT));
    OK(MPI_File_write_ordered_end(file, &rank, MPI_STATUS_IGNORE));
    OK(MPI_File_get_position_shared(file, &place));
    CHECK_EQ(place, 21 * size);
    CHECK_EQ(read_plainly(whole, sizeof whole), 21 * size * sizeof(int));
    for (int i = 0; i < 20 * size; i++) CHECK_EQ(whole[i] % 100, next[whole[i] / 100]++);
    OK(MPI_File_seek_shared(file, -size, MPI_SEEK_END));
    OK(MPI_File_read_ordered(file, back, 1, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_EQ(back[0], rank);
    OK(MPI_File_close(&file));
}

static void atomic_accesses_never_mix(void) {
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_File file = open_scratch("unknown", "ignored");
    OK(MPI_File_set_view(file, 0, MPI_INT, spaced, "native", MPI_INFO_NULL));
    OK(MPI_File_set_atomicity(file, 1));
    for (int i = 0; i < 200; i++) mine[i] = world_rank();
    for (int round = 0; round < 10; round++) {
        OK(MPI_File_write_at(file, 0, mine, 200, MPI_INT, MPI_STATUS_IGNORE));
        OK(MPI_File_read_at(file, 0, back, 200, MPI_INT, MPI_STATUS_IGNORE));
        for (int i = 0; i < 200; i++) CHECK_EQ(back[i], back[0]);
    }
    MPI_Type_free(&spaced);
    OK(MPI_File_close(&file));
}

int main(void) {
    MPI_Init(NULL, NULL);
    CHECK(world_size() <= MOST_RANKS);
    make_scratch();
    all_forms_agree(15, 0);
    all_forms_agree(100, 3);
    nonblocking_collectives_start_alone();
    the_shared_pointer_gives_each_write_its_own_place("true");
    the_shared_pointer_gives_each_write_its_own_place("false");
    atomic_accesses_never_mix();
    remove_scratch();
    return MPI_Finalize();
}
