/* Every way to make an intracommunicator: who is in it, and what it inherits. */
#include "check.h"

static int rank, size, copies, deletions, refusal;

static int compare(MPI_Comm first, MPI_Comm second) {
    int result;
    MPI_Comm_compare(first, second, &result);
    return result;
}

/* Checks that member i is rank first + i * step of the world, by asking it, and frees the communicator. */
static void expect(MPI_Comm comm, int count, int first, int step) {
    int own, members[size], actual;
    MPI_Errhandler handler;
    MPI_Comm_size(comm, &actual);
    CHECK_EQ(actual, count);
    MPI_Comm_rank(comm, &own);
    CHECK_EQ(first + own * step, rank);
    CHECK_EQ(MPI_Allgather(&rank, 1, MPI_INT, members, 1, MPI_INT, comm), MPI_SUCCESS);
    for (int i = 0; i < count; i++) CHECK_EQ(members[i], first + i * step);
    MPI_Comm_get_errhandler(comm, &handler);
    CHECK(handler == MPI_ERRORS_RETURN);
    CHECK_EQ(MPI_Comm_free(&comm), MPI_SUCCESS);
    CHECK(comm == MPI_COMM_NULL);
}

static void splits_order_by_key_and_then_by_rank(void) {
    MPI_Comm made;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2 * 2147483647, 0, &made);
    expect(made, (size + 1 - rank % 2) / 2, rank % 2, 2);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &made);
    CHECK_EQ(compare(made, MPI_COMM_WORLD), size > 1 ? MPI_SIMILAR : MPI_CONGRUENT);
    expect(made, size, size - 1, -1);
    MPI_Comm_split(MPI_COMM_WORLD, rank ? 0 : MPI_UNDEFINED, 0, &made);
    if (rank) expect(made, size - 1, 1, 1);
    else CHECK(made == MPI_COMM_NULL);
}

static void shared_memory_splits_by_host(void) {
    MPI_Comm made;
    MPI_Info info;
    MPI_Comm_split_type(MPI_COMM_WORLD, rank ? MPI_COMM_TYPE_SHARED : MPI_UNDEFINED, -rank, MPI_INFO_NULL, &made);
    if (rank) expect(made, size - 1, size - 1, -1);
    else CHECK(made == MPI_COMM_NULL);
    MPI_Info_create(&info);
    for (int i = 0; i < 2; i++) {
        int kind = i ? MPI_COMM_TYPE_HW_GUIDED : MPI_COMM_TYPE_RESOURCE_GUIDED;
        MPI_Info_set(info, "mpi_hw_resource_type", "mpi_shared_memory");
        MPI_Comm_split_type(MPI_COMM_WORLD, kind, 0, info, &made);
        expect(made, size, 0, 1);
        MPI_Info_set(info, "mpi_hw_resource_type", "abacus");
        CHECK_EQ(MPI_Comm_split_type(MPI_COMM_WORLD, kind, 0, info, &made), MPI_SUCCESS);
        CHECK(made == MPI_COMM_NULL);
    }
    MPI_Info_free(&info);
}

static void disjoint_groups_get_a_communicator_each(void) {
    MPI_Group world, half;
    MPI_Comm made;
    int count = (size + 1 - rank % 2) / 2, last = rank % 2 + 2 * (count - 1);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_range_incl(world, 1, (int[][3]){{last, 0, -2}}, &half);
    MPI_Comm_create(MPI_COMM_WORLD, half, &made);
    expect(made, count, last, -2);
    if (rank % 2) {
        MPI_Comm_create_group(MPI_COMM_WORLD, half, 5, &made);
        expect(made, count, last, -2);
    }
    MPI_Comm_create_from_group(half, "halves", MPI_INFO_NULL, MPI_ERRORS_RETURN, &made);
    expect(made, count, last, -2);
    MPI_Comm_create_group(MPI_COMM_WORLD, MPI_GROUP_EMPTY, 5, &made);
    CHECK(made == MPI_COMM_NULL);
    if (size > 1) CHECK_FAILS(MPI_Comm_create(MPI_COMM_SELF, world, &made), MPI_ERR_GROUP);
    CHECK_FAILS(MPI_Comm_create_group(MPI_COMM_WORLD, world, -1, &made), MPI_ERR_TAG);
}

/* The callbacks call MPI, which must not find the library locked. */
static int copy(MPI_Comm comm, int key, void *state, void *in, void *out, int *flag) {
    (void)key, (void)state;
    CHECK_EQ(compare(comm, comm), MPI_IDENT);
    copies++;
    *(void **)out = in;
    *flag = 1;
    return refusal;
}

static int delete(MPI_Comm comm, int key, void *value, void *state) {
    (void)key, (void)value, (void)state;
    CHECK_EQ(compare(comm, comm), MPI_IDENT);
    deletions++;
    return refusal;
}

static void only_duplicates_copy_attributes(void) {
    MPI_Comm made;
    MPI_Request request;
    int key, found, *value;
    MPI_Comm_create_keyval(copy, delete, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &made);
    expect(made, size, 0, 1);
    CHECK_EQ(copies + deletions, 0);

    refusal = MPI_ERR_OTHER;
    CHECK_FAILS(MPI_Comm_dup(MPI_COMM_WORLD, &made), MPI_ERR_OTHER);
    CHECK(made == MPI_COMM_NULL);
    CHECK_FAILS(MPI_Comm_idup(MPI_COMM_WORLD, &made, &request), MPI_ERR_OTHER);
    CHECK(made == MPI_COMM_NULL && request == MPI_REQUEST_NULL);
    refusal = MPI_SUCCESS;

    MPI_Comm_dup(MPI_COMM_WORLD, &made);
    CHECK_EQ(compare(made, MPI_COMM_WORLD), MPI_CONGRUENT);
    refusal = MPI_ERR_OTHER;
    CHECK_FAILS(MPI_Comm_free(&made), MPI_ERR_OTHER);
    refusal = MPI_SUCCESS;
    expect(made, size, 0, 1);

    MPI_Comm_idup(MPI_COMM_WORLD, &made, &request);
    MPI_Comm_delete_attr(MPI_COMM_WORLD, key);
    CHECK_EQ(MPI_Comm_set_errhandler(made, MPI_ERRORS_RETURN), MPI_SUCCESS);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_get_attr(made, key, &value, &found);
    CHECK(found && value == &rank);
    expect(made, size, 0, 1);
    CHECK_EQ(copies, 4);
    CHECK_EQ(deletions, 4);
}

static void expect_hint(MPI_Comm comm, const char *expected) {
    MPI_Info info;
    char value[8];
    int found;
    MPI_Comm_get_info(comm, &info);
    MPI_Info_get_string(info, "mpi_assert_no_any_tag", &(int){sizeof value}, value, &found);
    CHECK(found && strcmp(value, expected) == 0);
    /* Programs built for Open MPI have 36 bytes for a key. */
    MPI_Info_get_nkeys(info, &found);
    for (char key[MPI_MAX_INFO_KEY]; found-- > 0;) {
        MPI_Info_get_nthkey(info, found, key);
        CHECK(strlen(key) < 36);
    }
    MPI_Info_free(&info);
}

static void hints_are_given_and_not_inherited(void) {
    MPI_Comm hinted, made;
    MPI_Request request;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &hinted);
    expect_hint(hinted, "true");
    MPI_Comm_dup(hinted, &made);
    expect_hint(made, "false");
    expect(made, size, 0, 1);
    MPI_Comm_idup_with_info(hinted, info, &made, &request);
    MPI_Info_free(&info);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_hint(made, "true");
    expect(made, size, 0, 1);
    expect(hinted, size, 0, 1);
}

static void bad_arguments_are_refused(void) {
    MPI_Comm made = MPI_COMM_WORLD, stale;
    int out;
    CHECK_FAILS(MPI_Comm_free(&made), MPI_ERR_COMM);
    CHECK_FAILS(MPI_Comm_dup(MPI_COMM_NULL, &made), MPI_ERR_COMM);
    CHECK_FAILS(MPI_Comm_split(MPI_COMM_WORLD, -1, 0, &made), MPI_ERR_ARG);
    CHECK_FAILS(MPI_Comm_split_type(MPI_COMM_WORLD, 0, 0, MPI_INFO_NULL, &made), MPI_ERR_ARG);
    CHECK_FAILS(MPI_Comm_remote_size(MPI_COMM_WORLD, &out), MPI_ERR_COMM);
    CHECK_FAILS(MPI_Intercomm_merge(MPI_COMM_WORLD, 0, &made), MPI_ERR_COMM);
    MPI_Comm_dup(MPI_COMM_SELF, &made);
    stale = made;
    MPI_Comm_free(&made);
    MPI_Comm_dup(MPI_COMM_SELF, &made);
    CHECK_FAILS(MPI_Comm_rank(stale, &out), MPI_ERR_COMM);
    CHECK_FAILS(MPI_Comm_free(&stale), MPI_ERR_COMM);
}

int main(void) {
    MPI_Comm parent;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    rank = world_rank(), size = world_size();
    return_errors();
    MPI_Comm_get_parent(&parent);
    CHECK(parent == MPI_COMM_NULL);
    splits_order_by_key_and_then_by_rank();
    shared_memory_splits_by_host();
    disjoint_groups_get_a_communicator_each();
    only_duplicates_copy_attributes();
    hints_are_given_and_not_inherited();
    bad_arguments_are_refused();
    return MPI_Finalize();
}
