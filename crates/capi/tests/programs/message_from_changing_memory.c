/* Long messages between buffers that are freed, remapped, emptied and forked in between. A transport that kept a
 * registration for too long would move the old pages.
 * ranks: 2 */
#define _GNU_SOURCE
#include "check.h"

#include <malloc.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BYTES = 128 << 10, WORDS = BYTES / sizeof(uint32_t), ROUNDS = 100 };

static void *map(void *place, size_t bytes) {
    void *start = mmap(place, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0), -1, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

static void exchange(uint32_t *buffer, int rank, int round) {
    int sends = rank == round / 3 % 2;
    for (size_t index = 0; index < WORDS; index++) buffer[index] = sends ? index * ROUNDS + round : 0;
    if (sends) {
        MPI_Send(buffer, BYTES, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
        return;
    }
    MPI_Recv(buffer, BYTES, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (size_t index = 0; index < WORDS; index++) CHECK_EQ(buffer[index], index * ROUNDS + round);
}

int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    unsigned seed = 1 + rank;
    char *mapped = map(NULL, BYTES);
    /* So the heap serves these, and gives them back with brk. */
    mallopt(M_MMAP_THRESHOLD, 2 * BYTES);
    for (int round = 0; round < ROUNDS; round++) {
        char *allocated = NULL;
        pid_t child = 0;
        switch (rand_r(&seed) % 8) {
        case 0:
            CHECK(munmap(mapped, BYTES) == 0);
            mapped = map(NULL, BYTES);
            break;
        case 1: map(mapped + BYTES / 2, BYTES / 2); break;
        case 2: CHECK(mremap(map(NULL, BYTES), BYTES, BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, mapped) == mapped); break;
        case 3: CHECK(madvise(mapped, BYTES / 2, MADV_DONTNEED) == 0); break;
        case 4:
        case 5: allocated = malloc(BYTES); break;
        case 6:
            child = fork();
            while (child == 0) pause();
            CHECK(child > 0);
        }
        exchange((uint32_t *)(allocated ? allocated : mapped), rank, round);
        free(allocated);
        malloc_trim(0);
        if (child) CHECK(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
    }
    MPI_Finalize();
}
