/* MPI_Comm_split_type and MPI_Get_hw_resource_info, on a described machine. */
#include "check.h"

/* Two sockets of twelve caches, each of two cores with two threads: core N has the processors N and N + 48. The ranks
 * take these places in turn. The fifth spans two caches, and the sixth both sockets. */
#define PLACES 6
static const char *const PROCESSORS = "0 48 1,49 24 2-5 0-95";
static const struct {
    const char *name, *other_name;
    int part[PLACES]; /* or -1 for several */
} LEVELS[] = {
    {"mpi_shared_memory", "machine", {0, 0, 0, 0, 0, 0}},  {"hwloc://Package", "socket", {0, 0, 0, 1, 0, -1}},
    {"hwloc://NUMANode", "numanode", {0, 0, 0, 1, 0, -1}}, {"hwloc://L3Cache", "L3Cache", {0, 0, 0, 1, -1, -1}},
    {"hwloc://L2Cache", "l2cache", {0, 0, 1, 2, -1, -1}},  {"hwloc://L1Cache", "l1dcache", {0, 0, 1, 2, -1, -1}},
    {"hwloc://Core", "core", {0, 0, 1, 2, -1, -1}},        {"hwloc://PU", "hwthread", {0, 1, -1, 2, -1, -1}},
};
#define LEVEL_COUNT 8

static int rank;

/* Checks `made` against a plain split of this host's members of `parent` by `color`. */
static void expect(MPI_Comm made, MPI_Comm parent, int color, int key) {
    MPI_Comm host, expected;
    int likeness;
    MPI_Comm_split_type(parent, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_split(host, color < 0 ? MPI_UNDEFINED : color, key, &expected);
    MPI_Comm_free(&host);
    CHECK_EQ(made == MPI_COMM_NULL, color < 0);
    if (color < 0) return;
    MPI_Comm_compare(made, expected, &likeness);
    CHECK_EQ(likeness, MPI_CONGRUENT);
    CHECK_EQ(MPI_Barrier(made), MPI_SUCCESS);
    MPI_Comm_free(&expected);
}

static void guided_splits_gather_the_ranks_of_one_part(void) {
    MPI_Info info;
    MPI_Info_create(&info);
    for (int level = 0; level < LEVEL_COUNT; level++) {
        for (int other = 0; other < 2; other++) {
            MPI_Comm made;
            int abstains = other && rank == 1;
            int kind = abstains ? MPI_UNDEFINED : other ? MPI_COMM_TYPE_RESOURCE_GUIDED : MPI_COMM_TYPE_HW_GUIDED;
            MPI_Info_set(info, "mpi_hw_resource_type", other ? LEVELS[level].other_name : LEVELS[level].name);
            CHECK_EQ(MPI_Comm_split_type(MPI_COMM_WORLD, kind, -rank, info, &made), MPI_SUCCESS);
            expect(made, MPI_COMM_WORLD, abstains ? -1 : LEVELS[level].part[rank % PLACES], -rank);
            if (made != MPI_COMM_NULL) MPI_Comm_free(&made);
        }
    }
    MPI_Info_free(&info);
}

/* The library for Open MPI's ABI passes these on, from crates/abi/src/extensions.rs. */
static void open_mpis_own_types_leave_a_rank_that_spans_parts_alone(void) {
    const int kinds[LEVEL_COUNT] = {MPI_COMM_TYPE_SHARED, -226, -227, -225, -224, -223, -222, -221};
    for (int level = 0; level < LEVEL_COUNT; level++) {
        MPI_Comm made;
        int part = LEVELS[level].part[rank % PLACES];
        MPI_Comm_split_type(MPI_COMM_WORLD, kinds[level], 0, MPI_INFO_NULL, &made);
        expect(made, MPI_COMM_WORLD, part < 0 ? PLACES + rank : part, 0);
        MPI_Comm_free(&made);
    }
}

static void unguided_splits_descend_and_name_their_resource(void) {
    MPI_Comm parent, made;
    MPI_Comm_dup(MPI_COMM_WORLD, &parent);
    for (int depth = 0; parent != MPI_COMM_NULL; depth++, parent = made) {
        MPI_Info info;
        char name[64] = "";
        int length = sizeof name, is_set, before, after, color = -1;
        MPI_Info_create(&info);
        CHECK_EQ(MPI_Comm_split_type(parent, MPI_COMM_TYPE_HW_UNGUIDED, 0, info, &made), MPI_SUCCESS);
        MPI_Info_get_string(info, "mpi_hw_resource_type", &length, name, &is_set);
        MPI_Info_free(&info);
        for (int level = 0; level < LEVEL_COUNT; level++)
            if (!strcmp(name, LEVELS[level].name)) color = LEVELS[level].part[rank % PLACES];
        expect(made, parent, color, 0);
        MPI_Comm_size(parent, &before);
        if (is_set) {
            MPI_Comm_size(made, &after);
            CHECK(after < before);
        }
        /* Rank 0 has one thread, so something sets it apart from rank 1. */
        CHECK(is_set || rank > 0 || depth > 0 || before == 1);
        MPI_Comm_free(&parent);
    }
}

static void the_resource_info_says_where_a_rank_keeps_to_one_part(void) {
    MPI_Info info;
    MPI_Get_hw_resource_info(&info);
    for (int level = 0; level < LEVEL_COUNT; level++) {
        char value[8] = "";
        int length = sizeof value, is_set;
        MPI_Info_get_string(info, LEVELS[level].name, &length, value, &is_set);
        CHECK(!strcmp(value, LEVELS[level].part[rank % PLACES] < 0 ? "false" : "true"));
    }
    MPI_Info_free(&info);
}

int main(int argc, char **argv) {
    setenv("RANKWIRE_TEST_MACHINE", "2x1x12x2x2", 1);
    setenv("RANKWIRE_TEST_PROCESSORS", PROCESSORS, 1);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    guided_splits_gather_the_ranks_of_one_part();
    open_mpis_own_types_leave_a_rank_that_spans_parts_alone();
    unguided_splits_descend_and_name_their_resource();
    the_resource_info_says_where_a_rank_keeps_to_one_part();
    MPI_Finalize();
    return 0;
}
