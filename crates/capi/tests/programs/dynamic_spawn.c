/* Spawning, and what must work across jobs afterwards. */
#include "check.h"
#include <dirent.h>

enum { CHILDREN = 2, LONG = 100000 };

static int descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

static void use_as_one(MPI_Comm all) {
    static int data[LONG];
    int rank, size, sum, cell = -1;
    MPI_Comm_rank(all, &rank);
    MPI_Comm_size(all, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, all);
    CHECK_EQ(sum, size * (size - 1) / 2);
    data[LONG - 1] = rank;
    MPI_Bcast(data, LONG, MPI_INT, size - 1, all);
    CHECK_EQ(data[LONG - 1], size - 1);

    MPI_Win window;
    MPI_Group group;
    MPI_Comm_group(all, &group);
    MPI_Win_create(&cell, sizeof cell, sizeof cell, MPI_INFO_NULL, all, &window);
    MPI_Win_post(group, 0, window);
    MPI_Win_start(group, 0, window);
    MPI_Put(&rank, 1, MPI_INT, (rank + 1) % size, 0, 1, MPI_INT, window);
    MPI_Win_complete(window);
    MPI_Win_wait(window);
    CHECK_EQ(cell, (rank + size - 1) % size);
    MPI_Win_free(&window);
    MPI_Group_free(&group);
}

/* Only the first parent knows the children, and the others meet them through it. */
static void meet_through(MPI_Comm bridge, int is_child) {
    MPI_Comm inter, all;
    MPI_Intercomm_create(MPI_COMM_WORLD, 0, bridge, 0, 7, &inter);
    if (bridge != MPI_COMM_NULL) {
        MPI_Group first, second;
        int zero = 0, found;
        MPI_Comm_remote_group(bridge, &first);
        MPI_Comm_remote_group(inter, &second);
        MPI_Group_translate_ranks(first, 1, &zero, second, &found);
        CHECK_EQ(found, 0);
        MPI_Group_free(&first);
        MPI_Group_free(&second);
        MPI_Comm_disconnect(&bridge);
    }
    MPI_Intercomm_merge(inter, is_child, &all);
    use_as_one(all);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&inter);
}

int main(int argc, char **argv) {
    MPI_Comm other = MPI_COMM_NULL;
    int codes[CHILDREN], *application, found;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) {
        MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &application, &found);
        CHECK(found && *application == world_rank() && argc == 2);
        CHECK(!strcmp(argv[1], *application ? ":" : "a b"));
        meet_through(other, 1);
        MPI_Comm_get_parent(&other);
        CHECK(other == MPI_COMM_NULL);
        return MPI_Finalize();
    }

    return_errors();
    char *failing[] = {"./no such program", "true", "false"};
    for (int index = 0; index < 3; index++) {
        codes[1] = MPI_SUCCESS;
        CHECK_FAILS(MPI_Comm_spawn(failing[index], MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, codes),
                    MPI_ERR_SPAWN);
        CHECK(other == MPI_COMM_NULL && codes[1] == MPI_ERR_SPAWN);
    }

    /* A network connects this job's ranks as they are used. */
    int before = descriptors() + 2 * world_size();
    for (int round = 0; round < 2; round++) {
        char *commands[] = {argv[0], argv[0]}, *first[] = {"a b", NULL}, *second[] = {":", NULL};
        char **arguments[] = {first, second};
        int counts[] = {1, 1};
        MPI_Info hints[] = {MPI_INFO_NULL, MPI_INFO_NULL};
        if (world_rank() == 0) {
            CHECK_EQ(MPI_Comm_spawn_multiple(2, commands, arguments, counts, hints, 0, MPI_COMM_SELF, &other, codes), 0);
            CHECK(codes[0] == MPI_SUCCESS && codes[1] == MPI_SUCCESS);
        }
        meet_through(other, 0);
    }
    /* With no launcher, each of the two jobs has a socket until it has ended. */
    CHECK(descriptors() <= before);
    return MPI_Finalize();
}
