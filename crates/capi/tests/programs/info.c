/* Info objects, which work before MPI_Init, and the hints and names of communicators. */
#include "check.h"

int main(int argc, char **argv) {
    char text[MPI_MAX_INFO_VAL + 2];
    int count, flag, room = 4;
    MPI_Info info, copy;

    MPI_Info_create(&info);
    MPI_Info_set(info, "colour", "red");
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
    MPI_Info_set(info, "colour", "purple");
    MPI_Info_dup(info, &copy);
    MPI_Info_delete(info, "colour");
    MPI_Info_get_nkeys(copy, &count);
    CHECK_EQ(count, 2);
    MPI_Info_get_nthkey(copy, 0, text);
    CHECK(strcmp(text, "colour") == 0);
    MPI_Info_get_string(copy, "colour", &room, text, &flag);
    CHECK(flag && room == 7 && strcmp(text, "pur") == 0);
    MPI_Info_get(copy, "colour", 4, text, &flag);
    CHECK(flag && strcmp(text, "purp") == 0);
    MPI_Info_get_valuelen(info, "colour", &count, &flag);
    CHECK(!flag);

    MPI_Init(&argc, &argv);
    return_errors();
    CHECK_FAILS(MPI_Info_delete(info, "colour"), MPI_ERR_INFO_NOKEY);
    CHECK_FAILS(MPI_Info_set(info, "", "value"), MPI_ERR_INFO_KEY);
    CHECK_FAILS(MPI_Info_get_nthkey(info, 1, text), MPI_ERR_ARG);
    memset(text, 'x', sizeof text - 1);
    text[sizeof text - 1] = 0;
    CHECK_FAILS(MPI_Info_set(info, "key", text), MPI_ERR_INFO_VALUE);
    MPI_Info_get(MPI_INFO_ENV, "command", MPI_MAX_INFO_VAL, text, &flag);
    CHECK(flag && strcmp(text, argv[0]) == 0);

    MPI_Info_get(MPI_INFO_ENV, "maxprocs", 9, text, &flag);
    CHECK(flag && atoi(text) == world_size());
    MPI_Info_create_env(argc, argv, &info);
    MPI_Info_get(info, "maxprocs", 9, text, &flag);
    CHECK(!flag); /* It is as it would have been before MPI_Init. */

    MPI_Comm_set_info(MPI_COMM_SELF, copy);
    MPI_Info_free(&copy);
    CHECK(copy == MPI_INFO_NULL);
    MPI_Comm_get_info(MPI_COMM_SELF, &copy);
    MPI_Info_get(copy, "mpi_assert_no_any_tag", 9, text, &flag);
    CHECK(flag && strcmp(text, "true") == 0);
    MPI_Info_get(copy, "colour", 9, text, &flag);
    CHECK(!flag);

    MPI_Comm_get_name(MPI_COMM_NULL, text, &count);
    CHECK(count == 13 && strcmp(text, "MPI_COMM_NULL") == 0);
    MPI_Win_get_name(MPI_WIN_NULL, text, &count);
    CHECK(count == 12 && strcmp(text, "MPI_WIN_NULL") == 0);
    MPI_Comm_get_name(MPI_COMM_WORLD, text, &count);
    CHECK(strcmp(text, "MPI_COMM_WORLD") == 0);
    MPI_Comm_set_name(MPI_COMM_WORLD, " all  ");
    MPI_Comm_get_name(MPI_COMM_WORLD, text, &count);
    CHECK(count == 4 && strcmp(text, " all") == 0);
    return MPI_Finalize();
}
