/* Views, pointers, sizes and data representations, against offsets and bytes worked out by hand. */
#include "scratch.h"

#define CHECK_OFFSET(query, expected, ...) \
    do { \
        MPI_Offset answer; \
        OK(query(__VA_ARGS__, &answer)); \
        CHECK_EQ(answer, expected); \
    } while (0)

static unsigned char bytes[4096];

static void pointers_count_etypes(void) {
    int values[8], combiner, unused;
    char name[MPI_MAX_DATAREP_STRING];
    MPI_Datatype two_of_three, empty, etype, filetype;
    MPI_Offset displacement;
    MPI_Status status;
    MPI_Type_vector(2, 1, 2, MPI_INT, &two_of_three);
    MPI_Type_commit(&two_of_three);
    MPI_File file = open_scratch("cb_nodes", "1");
    CHECK(MPI_File_f2c(MPI_File_c2f(file)) == file);
    OK(MPI_File_preallocate(file, 100));
    OK(MPI_File_preallocate(file, 10));
    CHECK_OFFSET(MPI_File_get_size, 100, file);
    OK(MPI_File_set_size(file, 30));
    OK(MPI_File_sync(file));

    /* The ints are at 2, 10, 14, 22, 26 and 34. */
    OK(MPI_File_set_view(file, 2, MPI_INT, two_of_three, "native", MPI_INFO_NULL));
    MPI_Type_free(&two_of_three);
    CHECK_OFFSET(MPI_File_get_byte_offset, 22, file, 3);
    OK(MPI_File_seek(file, -3, MPI_SEEK_END));
    CHECK_OFFSET(MPI_File_get_position, 2, file);
    OK(MPI_File_read_all(file, values, 8, MPI_INT, &status));
    CHECK_EQ(count_of(&status, MPI_INT), 3);
    CHECK_OFFSET(MPI_File_get_position, 5, file);
    OK(MPI_File_get_view(file, &displacement, &etype, &filetype, name));
    MPI_Type_get_envelope(filetype, &unused, &unused, &unused, &combiner);
    CHECK(displacement == 2 && etype == MPI_INT && combiner == MPI_COMBINER_VECTOR && !strcmp(name, "native"));
    MPI_Type_free(&filetype);

    MPI_Type_contiguous(0, MPI_INT, &empty);
    MPI_Type_commit(&empty);
    OK(MPI_File_set_view(file, 0, MPI_INT, empty, "native", MPI_INFO_NULL));
    OK(MPI_File_write_all(file, values, 8, MPI_INT, &status));
    CHECK_EQ(count_of(&status, MPI_INT), 0);
    OK(MPI_File_write(file, values, 8, empty, &status));
    MPI_Type_free(&empty);

    char prefixed[700];
    MPI_File again;
    snprintf(prefixed, sizeof prefixed, "ufs:%s", path);
    OK(MPI_File_open(MPI_COMM_WORLD, prefixed, MPI_MODE_WRONLY | MPI_MODE_APPEND, MPI_INFO_NULL, &again));
    CHECK_OFFSET(MPI_File_get_position, 30, again);
    CHECK_OFFSET(MPI_File_get_position_shared, 30, again);
    OK(MPI_File_close(&again));
    OK(MPI_File_close(&file));
}

static void external32_narrows_longs_and_scales_the_view(void) {
    int rank = world_rank(), size = world_size();
    long values[] = {0x01020300 + rank, -2}, back[3] = {0, 0, 7}, wide = 1L << 40;
    MPI_Aint extent;
    MPI_Status status;
    MPI_File file = open_scratch("cb_nodes", "1");
    view_in_turn(file, MPI_LONG, 1, 0, "external32");
    OK(MPI_File_get_type_extent(file, MPI_LONG, &extent));
    CHECK_EQ(extent, 4);
    OK(MPI_File_write_all(file, values, 2, MPI_LONG, &status));
    CHECK_EQ(count_of(&status, MPI_LONG), 2);
    CHECK_EQ(read_plainly(bytes, sizeof bytes), 8 * size);
    CHECK(!memcmp(bytes + 4 * rank, (unsigned char[]){1, 2, 3, rank}, 4));
    CHECK(!memcmp(bytes + 4 * (size + rank), "\xff\xff\xff\xfe", 4));
    OK(MPI_File_read_at_all(file, 0, back, 3, MPI_LONG, &status));
    CHECK(count_of(&status, MPI_LONG) == 2 && back[0] == values[0] && back[1] == -2 && back[2] == 7);
    CHECK_FAILS(MPI_File_write_all(file, &wide, rank == 0, MPI_LONG, &status), MPI_ERR_CONVERSION);
    OK(MPI_File_close(&file));
}

/* A representation in which an int is one byte. */
static int extent_of(MPI_Datatype datatype, MPI_Aint *extent, void *state) {
    *extent = 1;
    return datatype == MPI_INT && state == bytes ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int narrow(void *memory, MPI_Datatype datatype, int count, void *file, MPI_Offset first, void *state) {
    for (int i = 0; i < count; i++) ((char *)file)[i] = ((int *)memory)[first + i];
    return datatype == MPI_INT && state == bytes ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int widen(void *memory, MPI_Datatype datatype, int count, void *file, MPI_Offset first, void *state) {
    for (int i = 0; i < count; i++) ((int *)memory)[first + i] = ((char *)file)[i];
    return datatype == MPI_INT && state == bytes ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static void a_registered_representation_converts(void) {
    int rank = world_rank(), values[] = {rank, 50 + rank}, back[3] = {0, 0, 7};
    MPI_Request request;
    MPI_Status status;
    OK(MPI_Register_datarep("tiny", widen, narrow, extent_of, bytes));
    CHECK_FAILS(MPI_Register_datarep("tiny", widen, narrow, extent_of, bytes), MPI_ERR_DUP_DATAREP);
    MPI_File file = open_scratch("cb_nodes", "1");
    view_in_turn(file, MPI_INT, 1, 0, "tiny");
    OK(MPI_File_write_all(file, values, 2, MPI_INT, &status));
    CHECK_EQ(read_plainly(bytes, sizeof bytes), 2 * world_size());
    CHECK(bytes[rank] == rank && bytes[world_size() + rank] == 50 + rank);
    OK(MPI_File_iread_at_all(file, 0, back, 3, MPI_INT, &request));
    OK(MPI_Wait(&request, &status));
    CHECK(count_of(&status, MPI_INT) == 2 && back[0] == rank && back[1] == 50 + rank && back[2] == 7);
    CHECK_FAILS(MPI_File_write(file, values, 1, MPI_FLOAT, &status), MPI_ERR_CONVERSION);
    OK(MPI_File_close(&file));
}

int main(void) {
    MPI_Init(NULL, NULL);
    make_scratch();
    pointers_count_etypes();
    external32_narrows_longs_and_scales_the_view();
    a_registered_representation_converts();
    remove_scratch();
    return MPI_Finalize();
}
