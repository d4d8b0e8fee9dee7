/* An intercommunicator between the even and the odd ranks, and what can be made from it. */
#include "check.h"

static int rank, size, side;

/* Checks that the remote group is `count` ranks of the world from `first`, `step` apart, and that they answer. */
static void expect_remote(MPI_Comm comm, int count, int first, int step) {
    MPI_Group world, remote;
    int inter, actual, heard[size];
    MPI_Comm_test_inter(comm, &inter);
    CHECK(inter);
    MPI_Comm_remote_size(comm, &actual);
    CHECK_EQ(actual, count);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Comm_remote_group(comm, &remote);
    MPI_Allgather(&rank, 1, MPI_INT, heard, 1, MPI_INT, comm);
    for (int i = 0; i < count; i++) {
        MPI_Group_translate_ranks(remote, 1, &i, world, &actual);
        CHECK_EQ(actual, first + i * step);
        CHECK_EQ(heard[i], actual);
    }
    MPI_Group_free(&world);
    MPI_Group_free(&remote);
}

static int compare(MPI_Comm first, MPI_Comm second) {
    int result;
    MPI_Comm_compare(first, second, &result);
    return result;
}

static void join_the_halves(MPI_Comm half) {
    MPI_Comm inter, made;
    MPI_Group local, remote, first;
    int other = 1 - side, others = (size + side) / 2, merged_rank;
    /* Only the leaders' bridge counts. */
    MPI_Intercomm_create(half, 0, rank < 2 ? MPI_COMM_WORLD : MPI_COMM_NULL, other, 7, &inter);
    expect_remote(inter, others, other, 2);
    CHECK_EQ(compare(inter, half), MPI_UNEQUAL);

    MPI_Comm_dup(inter, &made);
    expect_remote(made, others, other, 2);
    CHECK_EQ(compare(inter, made), MPI_CONGRUENT);

    MPI_Comm_split(inter, 0, -rank, &made);
    expect_remote(made, others, other + 2 * (others - 1), -2);
    CHECK_EQ(compare(inter, made), size > 2 ? MPI_SIMILAR : MPI_CONGRUENT);
    MPI_Comm_split(inter, side, 0, &made);
    CHECK(made == MPI_COMM_NULL);

    MPI_Comm_group(inter, &local);
    MPI_Comm_remote_group(inter, &remote);
    MPI_Intercomm_create_from_groups(local, size - others - 1, remote, others - 1, "halves", MPI_INFO_NULL,
                                     MPI_ERRORS_ARE_FATAL, &made);
    expect_remote(made, others, other, 2);

    MPI_Group_incl(local, 1, (int[]){0}, &first);
    MPI_Comm_create(inter, first, &made);
    if (rank < 2) expect_remote(made, 1, other, 0);
    else CHECK(made == MPI_COMM_NULL);

    for (int high_side = 0; high_side < 2; high_side++) {
        MPI_Intercomm_merge(inter, side == high_side, &made);
        MPI_Comm_rank(made, &merged_rank);
        CHECK_EQ(merged_rank, rank / 2 + (side == high_side ? others : 0));
    }

    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    CHECK_FAILS(MPI_Cart_create(inter, 0, NULL, NULL, 0, &made), MPI_ERR_COMM);
    CHECK_FAILS(MPI_Comm_create_group(inter, local, 0, &made), MPI_ERR_COMM);
}

int main(void) {
    MPI_Comm half, made;
    MPI_Init(NULL, NULL);
    rank = world_rank(), size = world_size(), side = rank % 2;
    MPI_Comm_split(MPI_COMM_WORLD, side, 0, &half);
    if (size > 1) join_the_halves(half);

    return_errors();
    CHECK_FAILS(MPI_Intercomm_create(MPI_COMM_WORLD, size, MPI_COMM_WORLD, 0, 0, &made), MPI_ERR_RANK);
    CHECK_FAILS(MPI_Intercomm_create(MPI_COMM_WORLD, 0, MPI_COMM_WORLD, 0, 0, &made), MPI_ERR_COMM);
    CHECK_FAILS(MPI_Intercomm_create(MPI_COMM_WORLD, 0, MPI_COMM_NULL, 0, 0, &made), MPI_ERR_COMM);
    return MPI_Finalize();
}
