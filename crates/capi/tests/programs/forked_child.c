/* A forked child has its own copy of the memory that MPI has allocated, and the rank's is still its window. */
#include "check.h"

#include <sys/wait.h>
#include <unistd.h>

enum { COUNT = 3000, LAST = COUNT - 1 };

static void await_success(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* The child looks only once its parent has changed the memory. */
static void fork_and_change(volatile int *memory, int generations) {
    int changed[2];
    char byte;
    memory[0] = memory[LAST] = 1;
    CHECK(!pipe(changed));
    pid_t child = fork();
    if (child == 0) {
        if (read(changed[0], &byte, 1) != 1 || memory[0] != 1 || memory[LAST] != 1) _exit(1);
        if (generations > 1) fork_and_change(memory, generations - 1);
        memory[LAST] = 3;
        _exit(0);
    }
    memory[0] = 2;
    CHECK_EQ(write(changed[1], "", 1), 1);
    await_success(child);
    CHECK(memory[0] == 2 && memory[LAST] == 1);
}

static void fork_and_use(MPI_Win window, int *memory) {
    int rank = world_rank(), size = world_size(), sent[COUNT] = {[LAST] = 10 + rank};
    fork_and_change(memory, 2);
    MPI_Win_fence(0, window);
    MPI_Put(sent, COUNT, MPI_INT, (rank + 1) % size, 0, COUNT, MPI_INT, window);
    MPI_Win_fence(0, window);
    CHECK_EQ(memory[LAST], 10 + (rank + size - 1) % size);
    MPI_Win_free(&window);
}

int main(void) {
    int *small, *large, *part;
    MPI_Win window;
    MPI_Init(NULL, NULL);
    MPI_Alloc_mem(COUNT * sizeof(int), MPI_INFO_NULL, &small);
    MPI_Alloc_mem(5 << 20, MPI_INFO_NULL, &large);
    fork_and_change(small, 2);
    fork_and_change(large + (1 << 20), 2);
    MPI_Free_mem(large);

    MPI_Win_create(small, COUNT * sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    fork_and_use(window, small);
    MPI_Win_allocate(COUNT * sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &part, &window);
    fork_and_use(window, part);
    fork_and_change(small, 1);
    MPI_Free_mem(small);
    return MPI_Finalize();
}
