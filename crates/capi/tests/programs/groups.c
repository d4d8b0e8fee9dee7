/* Group operations, against the members that plain loops pick. */
#include "check.h"

static MPI_Group world;

/* Checks that a group holds these ranks of the world in this order, and frees it. */
static void expect(MPI_Group group, int count, const int members[]) {
    int size, rank, expected_rank = MPI_UNDEFINED;
    MPI_Group_size(group, &size);
    CHECK_EQ(size, count);
    CHECK_EQ(group == MPI_GROUP_EMPTY, count == 0);
    for (int i = 0; i < count; i++) {
        int member;
        MPI_Group_translate_ranks(group, 1, &i, world, &member);
        CHECK_EQ(member, members[i]);
        if (member == world_rank()) expected_rank = i;
    }
    MPI_Group_rank(group, &rank);
    CHECK_EQ(rank, expected_rank);
    CHECK_EQ(MPI_Group_free(&group), MPI_SUCCESS);
    CHECK(group == MPI_GROUP_NULL);
}

static int compare(MPI_Group first, MPI_Group second) {
    int result;
    MPI_Group_compare(first, second, &result);
    return result;
}

static void bad_arguments_are_refused(int size) {
    MPI_Group made, stale;
    int out;
    return_errors();
    CHECK_FAILS(MPI_Group_incl(world, 1, &size, &made), MPI_ERR_RANK);
    CHECK_FAILS(MPI_Group_incl(world, 2, (int[]){0, 0}, &made), MPI_ERR_RANK);
    CHECK_FAILS(MPI_Group_excl(world, 1, (int[]){-1}, &made), MPI_ERR_RANK);
    CHECK_FAILS(MPI_Group_excl(world, -1, &size, &made), MPI_ERR_ARG);
    CHECK_FAILS(MPI_Group_range_incl(world, 1, (int[][3]){{0, 0, 0}}, &made), MPI_ERR_ARG);
    CHECK_FAILS(MPI_Group_range_excl(world, 1, (int[][3]){{0, 2147483647, 1}}, &made), MPI_ERR_RANK);
    CHECK_FAILS(MPI_Group_translate_ranks(world, 1, &size, world, &out), MPI_ERR_RANK);
    CHECK_FAILS(MPI_Group_size(MPI_GROUP_NULL, &out), MPI_ERR_GROUP);
    MPI_Comm_group(MPI_COMM_SELF, &made);
    stale = made;
    MPI_Group_free(&made);
    CHECK_FAILS(MPI_Group_free(&stale), MPI_ERR_GROUP);
}

int main(void) {
    MPI_Init(NULL, NULL);
    int size = world_size(), evens = 0, odds = 0, even[size], odd[size], falling[size], even_then_odd[size];
    for (int rank = 0; rank < size; rank++) {
        if (rank % 2) odd[odds++] = rank;
        else even[evens++] = rank;
        falling[rank] = size - 1 - rank;
        even_then_odd[rank / 2 + rank % 2 * ((size + 1) / 2)] = rank;
    }
    MPI_Group made, even_group, falling_group;
    int every_other[1][3] = {{0, size - 1, 2}};
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_range_incl(world, 1, every_other, &even_group);
    MPI_Group_incl(world, size, falling, &falling_group);

    MPI_Group_range_incl(world, 1, (int[][3]){{size - 1, 0, -1}}, &made);
    CHECK_EQ(compare(made, falling_group), MPI_IDENT);
    expect(made, size, falling);
    MPI_Group_range_excl(world, 1, every_other, &made);
    expect(made, odds, odd);
    MPI_Group_excl(world, odds, odd, &made);
    expect(made, evens, even);
    MPI_Group_incl(world, 0, NULL, &made);
    expect(made, 0, NULL);
    MPI_Group_union(even_group, world, &made);
    expect(made, size, even_then_odd);
    MPI_Group_intersection(even_group, falling_group, &made);
    expect(made, evens, even);
    MPI_Group_difference(world, even_group, &made);
    expect(made, odds, odd);
    CHECK_EQ(compare(world, falling_group), size > 1 ? MPI_SIMILAR : MPI_IDENT);
    CHECK_EQ(compare(world, MPI_GROUP_EMPTY), MPI_UNEQUAL);

    int translated[2];
    MPI_Group_translate_ranks(world, 2, (int[]){MPI_PROC_NULL, size - 1}, even_group, translated);
    CHECK_EQ(translated[0], MPI_PROC_NULL);
    CHECK_EQ(translated[1], size % 2 ? size / 2 : MPI_UNDEFINED);

    bad_arguments_are_refused(size);
    return MPI_Finalize();
}
